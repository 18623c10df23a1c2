"""Runs a real client program under `keyhole run`, with a stand-in for the service it expects."""

import os
import re
import select
import shutil
import subprocess
import termios
import time
from pathlib import Path

from lab import DEADLINE, ORIGIN_IPV4, http1, models
from lab.origin import Origin
from lab.policy import Secret, random_value

FETCHED = (Path(__file__).parents[3] / ".cache/clients").resolve()
FOR_HEAVY_TESTS = (
    "gemini",
    "hf",
    "corepack",
    "playwright-core",
    "pnpm",
    "pnpm-10",
    "yarn",
    "yarn-1",
)
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

INVISIBLE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\s")  # ECMA-48, section 5.4
ASK_CURSOR, TELL_CURSOR = b"\x1b[6n", b"\x1b[1;1R"


def installation_of(program):
    """The folder that holds bin/PROGRAM, or None for a program of the system's."""
    if program in ("claude", "codex", "gh", "uv", *FOR_HEAVY_TESTS):
        assert (FETCHED / program / "version").exists(), f"no {program}: run scripts/fetch-clients"
        return FETCHED / program
    if program == "cargo":  # rustup's shim would look for its toolchains in the test's empty home.
        root = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
        return None if root == "/usr" else Path(root)
    assert shutil.which(program, path=SYSTEM_PATH), f"no {program}: run scripts/fetch-clients"
    return None


def flags_and_path(program, presets):
    flags = [word for preset in presets for word in ("--preset", preset)]
    if installation := installation_of(program):
        return [*flags, "--share", installation], f"{installation}/bin{os.pathsep}{SYSTEM_PATH}"
    return flags, SYSTEM_PATH


def read_screen_until(terminal, text):
    """Programs place words with cursor movements, so only what is visible is compared."""
    output, end = b"", time.monotonic() + 3 * DEADLINE
    while INVISIBLE.sub(b"", text.encode()) not in INVISIBLE.sub(b"", output):
        assert select.select([terminal], [], [], max(0, end - time.monotonic()))[0], output
        output += (piece := os.read(terminal, 65536))
        if ASK_CURSOR in piece:
            os.write(terminal, TELL_CURSOR)
    return output.decode(errors="replace")


class Programs:
    def __init__(self, keyhole, authority, dns):
        self.keyhole = keyhole
        self.authority = authority
        self.dns = dns
        self.origin = None

    def stand_in_for(self, *hosts):
        """Starts the test's one Origin, and makes these names lead to it."""
        self.dns.zone.update({host: [ORIGIN_IPV4] for host in hosts})
        self.origin = Origin(self.authority.server_context(hosts))
        if "api.anthropic.com" in hosts:
            # After an "ok", Claude Code would ask again for five seconds before it starts.
            not_found = http1.reply(status="404 Not Found")
            self.origin.routes["/api/claude_code/policy_limits"] = not_found
        self.origin.listen(ORIGIN_IPV4, 443)
        self.origin.listen(ORIGIN_IPV4, 80, tls=False)
        return self.origin

    def store_key(self, name):
        """Puts a made-up key where presets look for it, and returns its value."""
        secret = Secret(name, random_value(), placeholder=None, source="store")
        self.keyhole.policy.save(secret)
        self.keyhole.policy.secrets.append(secret)
        return secret.value

    def write(self, name, text):
        path = self.keyhole.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def launch(self, command, presets):
        flags, path = flags_and_path(command[0], presets)
        # keyhole's summary names refusals too, so the program's errors go to standard output.
        merged = ("sh", "-c", 'exec "$@" 2>&1 </dev/null', "sh", *command)
        result = self.keyhole.run(*merged, flags=flags, env={"PATH": path})
        self.keyhole.check_output(result.stdout)
        assert result.returncode < 125, result.stdout + result.stderr
        return result

    def run(self, *command, preset=None, succeeds=True):
        """Returns all that the program itself printed, which must hold no key."""
        result = self.launch(command, [preset] if preset else [])
        assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
        return result.stdout

    def run_agent(self, model, *presets):
        """Runs the agent through all of `model`'s script. Returns keyhole's standard error."""
        self.store_key(model.KEY)
        self.origin.routes[model.PATH] = model.answer
        result = self.launch(model.COMMAND, [model.PRESET, *presets])
        assert result.returncode == 0 and models.ANSWER in result.stdout, result
        assert len(model.results) == len(model.calls), result
        return result.stderr

    def run_on_terminal(self, *command, presets, until, flags=()):
        """Runs an interactive program, presses no key, and ends it once it shows `until`."""
        more_flags, path = flags_and_path(command[0], presets)
        flags = [*flags, *more_flags]
        terminal, device = os.openpty()
        termios.tcsetwinsize(device, (40, 120))
        child = self.keyhole.start(
            *self.keyhole.run_arguments(*command, flags=flags),
            env={"PATH": path, "TERM": "xterm"},
            preexec_fn=lambda: os.login_tty(device),
        )
        os.close(device)
        try:
            self.keyhole.check_output(read_screen_until(terminal, until))
        finally:
            child.kill()
            child.wait()
            os.close(terminal)

    def stop(self):
        if self.origin:
            self.origin.stop()
