"""`--policies DIR`: what is loaded, and what is turned down."""

import pytest

pytestmark = pytest.mark.any_user

GOOD = "allow: [example.com]\n"


@pytest.fixture
def policies(keyhole):
    folder = keyhole.folder / "policies"
    folder.mkdir()
    (folder / "a.yaml").write_text(GOOD)
    return folder


def test_check_lists_each_policy_and_names_what_it_passes_over(keyhole, policies):
    (policies / "..data").mkdir()
    (policies / "keys").mkdir()
    for name in ("..data/b.yaml", ".hidden.yaml", "a.yaml~"):
        (policies / name).write_text(GOOD)
    (policies / "b.yaml").symlink_to("..data/b.yaml")
    result = keyhole.command("check", "--policies", policies)
    assert result.returncode == 0
    assert [line.split(": ok")[0] for line in result.stdout.splitlines()] == [
        f"{policies}/a.yaml",
        f"{policies}/b.yaml",
    ]
    (warning,) = result.stderr.splitlines()
    assert "a.yaml~ is not loaded" in warning


@pytest.mark.parametrize(
    "files, message",
    [
        ({"b.yaml": "alow: []"}, "b.yaml:1:1: "),
        ({"b.yml": GOOD}, "b.yml: a policy's file must end in .yaml"),
        ({"b.YAML": GOOD}, "b.YAML: a policy's file must end in .yaml"),
        ({"(none).yaml": GOOD}, "cannot name a policy"),
        ({"b\x1b[2J.yaml": GOOD}, "cannot name a policy"),
        ({"b" * 64 + ".yaml": GOOD}, "cannot name a policy"),
        (
            {"b.yaml": "upstream: {dns: [10.0.0.2]}", "c.yaml": "upstream: {dns: [10.0.0.3]}"},
            "c.yaml: upstream.dns must be the same",
        ),
        ({f"p{n}.yaml": "" for n in range(1024)}, "more than 1024 policies"),
    ],
)
def test_one_bad_file_stops_the_start(keyhole, policies, files, message):
    for name, text in files.items():
        (policies / name).write_text(text)
    result = keyhole.command("serve", "--policies", policies, "--gateway", "none0=a")
    assert result.returncode == 2 and message in result.stderr and "\x1b" not in result.stderr


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--policies {}", "needs --tickets or --gateway"),
        ("--policies {0} -c {0}/a.yaml --gateway none0", "does not go with -c"),
        ("--policies {} --allow example.org --gateway none0", "does not go with -c"),
        ("--policies {}/absent --gateway none0", "cannot list the policies"),
        ("--policies {}/../work --gateway none0", "has no policy"),
        ("--policies {} --gateway none0", "the folder has no none0.yaml"),
        ("--policies {} --gateway none0=(none)", "cannot name a policy"),
        ("--policies {} --gateway none0=a --gateway none0=a", "given twice"),
        ("--gateway none0=a", "needs --policies"),
        ("--tenant-connections 5", "needs --policies or --tickets"),
    ],
)
def test_flags_that_cannot_work_are_explained(keyhole, policies, flags, message):
    result = keyhole.command("serve", *flags.format(policies).split())
    assert result.returncode == 2 and message in result.stderr


def test_policies_with_the_same_text_have_different_placeholders(keyhole, policies):
    def placeholder(name):
        (policies / name).write_text("secrets: {KEY: {to: [example.com], file: key}}")
        lines = keyhole.command("env", "-c", policies / name).stdout.splitlines()
        return next(line for line in lines if line.startswith("export KEY="))

    assert placeholder("a.yaml") != placeholder("b.yaml")
