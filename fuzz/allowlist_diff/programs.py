"""Asks programs that answer each line of input with one line of output."""

import json
import subprocess
from collections.abc import Sequence

from . import Failure


def ask(command: Sequence[str], lines: Sequence[str], timeout: float) -> list[str]:
    """Starts the program afresh and closes its input, so it may buffer its output as it likes."""
    name = ascii(command[0])
    text = "".join(line + "\n" for line in lines)
    try:
        result = subprocess.run(
            command, input=text.encode(), stdout=subprocess.PIPE, timeout=timeout
        )
    except OSError as error:
        raise Failure(f"cannot run {name}: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise Failure(f"{name} did not finish in {timeout:g} seconds; see --timeout") from error
    # Like grep, a checker may exit with 1 to say that it refused something.
    if result.returncode not in (0, 1):
        raise Failure(f"{name} ended with status {result.returncode}")
    answers = result.stdout.splitlines()
    if len(answers) != len(lines):
        raise Failure(f"{name} printed {len(answers)} lines for {len(lines)} URLs")
    return [answer.decode(errors="replace") for answer in answers]


def is_allow(answer: str) -> bool:
    """Reads a checker's line: its first word, or the `decision` of a JSON object."""
    try:
        word = json.loads(answer)["decision"] if answer.startswith("{") else answer.split()[0]
    except (ValueError, LookupError):
        word = None
    if word not in ("allow", "deny"):
        raise Failure(f"the checker must print allow or deny, not {answer[:80]!a}")
    return bool(word == "allow")
