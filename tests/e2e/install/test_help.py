"""--version, --help on every command, and suggestions for what is mistyped."""

import re

import pytest

pytestmark = pytest.mark.any_user


def help_of(keyhole, *words):
    result = keyhole.command(*words, "--help")
    assert (result.returncode, result.stderr) == (0, ""), words
    return result.stdout


def test_version_is_one_line(keyhole):
    assert re.fullmatch(r"keyhole \d+\.\d+\.\d+\n", keyhole.command("--version").stdout)


def test_every_command_and_subcommand_has_help_with_an_example_of_itself(keyhole):
    listing, _, examples = help_of(keyhole).partition("\nexamples:\n")
    assert "keyhole run" in examples
    pending = [(name,) for name in re.findall(r"^  ([a-z]+) ", listing, re.M)]
    for words in pending:
        text, name = help_of(keyhole, *words), " ".join(["keyhole", *words])
        assert text.startswith(f"usage: keyhole {words[0]}")
        assert name in text.partition("\nexample")[2], f"{name} --help has no example"
        usage = text.partition("\n\n")[0]
        pending += {(*words, verb) for verb in re.findall(rf"{name} ([a-z][a-z-]*)", usage)}
    assert {("run",), ("secret", "rm"), ("gateway", "remove")} <= set(pending)
    assert not keyhole.state.exists()


def test_help_command_is_the_same_as_the_flag(keyhole):
    assert keyhole.command("help", "log").stdout == help_of(keyhole, "log")


@pytest.mark.parametrize(
    "line, meant",
    [
        ("rnu", "run"),
        ("sevre", "serve"),
        ("help chekc", "check"),
        ("version", "--version"),
        ("secret lsit", "list"),
        ("ticket isue", "issue"),
        ("ticket issue --tll 1d", "--ttl"),
        ("gateway remvoe br0", "remove"),
        ("run --presets npm -- true", "--preset"),
        ("run --share-wr x -- true", "--share-rw"),
        ("serve --lisen=127.0.0.1:1", "--listen"),
        ("log -json", "--json"),
        ("log --sum", "--summary"),
        ("check --PRINT", "--print"),
        ("ca --hlep", "--help"),
        ("secret init --pasphrase", "--passphrase"),
        ("frobnicate", None),
        ("internal-proxi", None),
        ("log -x", None),
        ("log --since", None),
        ("secret set", None),
        ("log --" + "s" * 100, None),
    ],
)
def test_mistake_gets_a_suggestion_only_if_one_is_near(keyhole, line, meant):
    result = keyhole.command(*line.split())
    assert (result.returncode, result.stdout) == (125 if line.startswith("run") else 2, "")
    assert re.findall(r"did you mean '(.*)'\?", result.stderr) == ([meant] if meant else [])


def test_suggestion_does_not_repeat_what_may_be_a_secret(keyhole):
    assert "lisst" not in keyhole.command("secret", "lisst").stderr


@pytest.mark.parametrize("period, status", [("1d", 0), ("7d", 0), ("8d", 2), ("0d", 2)])
def test_duration_may_be_in_days(keyhole, policy, period, status):
    policy.document["limits"] = [{"rule": "*", "requests": 1, "per": period}]
    assert keyhole.command("check", "-c", policy.write()).returncode == status
