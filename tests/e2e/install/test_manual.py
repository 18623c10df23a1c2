"""The man pages as man renders them, and the completions as each shell offers them."""

import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from lab.job import Output

pytestmark = pytest.mark.release

CONFIG = Path(__file__).parents[3] / "config"


@pytest.fixture
def manual(keyhole_binary):
    return keyhole_binary.parents[1] / "manual"


def words_of_page(page):
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "MANWIDTH": "80"}
    command = ["man", "--warnings=w", "--local-file", page]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert not re.search("@[A-Z_]+@", result.stdout)
    return set(re.findall(r"[\w-]+", result.stdout)), result.stdout


def test_man_page_names_every_command_and_flag(keyhole, manual):
    words, text = words_of_page(manual / "keyhole.1")
    commands = re.findall(r"^  ([a-z]+)  ", keyhole.command("--help").stdout, re.M)
    assert "serve" in commands
    assert [name for name in commands if f"\n   keyhole {name}\n" not in text] == []

    # From the source, so that a flag that --help leaves out is noticed too.
    source = "".join(path.read_text() for path in (CONFIG.parent / "cli").rglob("*.c"))
    flags = set(re.findall(r'arguments_(?:switch|value|number)\(\s*\S+,\s*"(-[\w-]+)"', source))
    assert "--share-rw" in flags and flags - words == set()


def test_man_page_keeps_a_row_of_flags_apart_from_its_description(manual):
    _, text = words_of_page(manual / "keyhole.1")
    assert re.search(r"^ +--tls-cert FILE +--tls-key FILE$", text, re.M)
    assert re.search(r"^ +--ticket -$", text, re.M)


def test_policy_page_names_every_key_and_preset(manual):
    words, _ = words_of_page(manual / "keyhole-policy.5")
    files = [path for path in CONFIG.glob("*.c") if not path.name.startswith("preset")]
    source = "".join(path.read_text() for path in files)
    tables = "".join(re.findall(r"struct key \w+\[\] = \{.*?\};", source, re.S))
    keys = set(re.findall(r'\{"([\w-]+)"', tables))
    presets = {path.stem for path in CONFIG.glob("presets/*.yaml")}
    assert {"allow", "token_url", "npm"} <= keys | presets
    assert (keys | presets) - words == set()


def test_policy_pages_example_is_valid(keyhole, manual):
    _, text = words_of_page(manual / "keyhole-policy.5")
    example = keyhole.folder / "example.yaml"
    example.write_text(text.partition("EXAMPLES\n")[2].partition("SEE ALSO")[0])
    assert keyhole.command("check", "-c", example).returncode == 0
    assert "BILLING_KEY" in example.read_text()


COMPLETIONS = {
    "keyhole ser": "keyhole serve",
    "keyhole --ver": "keyhole --version",
    "keyhole secret im": "keyhole secret import",
    "keyhole secret init --pa": "keyhole secret init --passphrase",
    "keyhole ticket revoke --rev": "keyhole ticket revoke --revocations",
    "keyhole log --denied --sum": "keyhole log --denied --summary",
    "keyhole log --lea": "keyhole log --lea",
    "keyhole run --preset anth": "keyhole run --preset anthropic",
    "keyhole run --preset=hug": "keyhole run --preset=huggingface",
    "keyhole logout op": "keyhole logout openai",
    "keyhole check -c poli": "keyhole check -c policy.yaml",
    "keyhole run --learn -- sha256s": "keyhole run --learn -- sha256sum",
    "keyhole exec -- sha256s": "keyhole exec -- sha256sum",
}
# Each shell's command, and the line that loads its completions from $MANUAL.
SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source $MANUAL/keyhole.bash"),
    "zsh": (["zsh", "-f", "-i"], "fpath+=($MANUAL); autoload compinit; compinit -u -D"),
}


@pytest.fixture
def shell_options(keyhole, manual):
    (keyhole.work / "policy.yaml").touch()
    environment = {**keyhole.environment, "MANUAL": manual, "TERM": "dumb", "PS1": "ready>"}
    return {"env": environment, "cwd": keyhole.work}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_presets_and_files(keyhole, shell_options, shell):
    command, load = SHELLS[shell]
    master, slave = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    process = subprocess.Popen(["setsid", "--ctty", *command], **streams, **shell_options)
    keyhole.children.append(process)
    os.close(slave)
    output = Output(master)

    def enter(line):
        output.until("ready>")
        os.write(master, f"{line}\n".encode())
        output.until("BEGIN ")
        return output.until(" END")

    enter(f'{load}; keyhole() {{ echo BEG""IN keyhole "$@" END; }}; keyhole')
    assert {line: enter(f"{line}\t") for line in COMPLETIONS} == COMPLETIONS
    os.close(master)


def test_fish_completes_commands_flags_presets_and_files(shell_options):
    script = "source $MANUAL/keyhole.fish; for line in $argv; echo (complete -C $line)[1]; end"
    command = ["fish", "--no-config", "-c", script, *COMPLETIONS]
    offers = subprocess.check_output(command, text=True, **shell_options).splitlines()
    assert [offer.partition("\t")[0] for offer in offers] == [
        "" if line == whole else whole.split()[-1] for line, whole in COMPLETIONS.items()
    ]
