"""Several -c files, and presets that the user wrote."""

import json
import subprocess

import pytest

from lab import DEADLINE, HOST, OTHER_HOST
from lab.job import output_of, refusal_to_start, shell
from lab.project import write

KEY = {"secrets": {"KEY": {"to": ["a.example.com/v1/**"], "file": "/keys/one"}}}
MODEL = {"presets": ["anthropic"]}
ELSEWHERE = {"to": ["b.example.com"]}


def flags_for(folder, *documents):
    paths = [folder / f"layer{number}" / "p.yaml" for number in range(len(documents))]
    for path, document in zip(paths, documents):
        write(path, json.dumps(document))
    return [word for path in paths for word in ("-c", path)]


@pytest.mark.any_user
def test_rules_add_up_and_any_deny_wins(keyhole, folder):
    first = {"allow": ["a.example.com", "b.example.com"], "deny": ["c.example.com"], **MODEL}
    second = {"allow": ["c.example.com", "d.example.com"], "deny": ["b.example.com"]}
    second["secrets"] = {"ANTHROPIC_API_KEY": {"command": ["/bin/true"]}}
    first["ask_timeout"] = second["ask_timeout"] = "1m"
    flags = flags_for(folder, first, second)
    urls = [f"https://{name}.example.com/" for name in "abcd"]
    lines = keyhole.command("explain", "--json", *flags, *urls).stdout.splitlines()
    assert [json.loads(line)["decision"] for line in lines] == ["allow", "deny", "deny", "allow"]
    printed = output_of(keyhole.command("check", "--print", *flags))
    assert f"--- # {flags[3]}\n" in printed and f"{flags[1]} + {flags[3]}: ok" in printed


@pytest.mark.any_user
def test_what_a_later_file_may_not_do_is_an_error_that_names_it(keyhole, folder):
    token = {"secrets": {"GITHUB_TOKEN": {"file": "/keys/two"}}, "presets": ["github"]}
    for first, second, cause in [
        (KEY, {"secrets": {"KEY": ELSEWHERE}}, "KEY is already defined at"),
        (KEY, {"secrets": {"NEW": {"file": "/keys/one", **ELSEWHERE}}}, "cannot widen"),
        (MODEL, {"secrets": {"ANTHROPIC_API_KEY": ELSEWHERE}}, "cannot widen"),
        (MODEL, {"secrets": {"NEW": {"store": "ANTHROPIC_API_KEY", **ELSEWHERE}}}, "cannot widen"),
        (MODEL, {"secrets": {"ANTHROPIC_API_KEY": {"exclusive": False}}}, "cannot change"),
        (KEY, {"capture": {"a": {"like": "oauth", "from": "*"}}}, "cannot capture"),
        (token, {"presets": ["github-write=acme/app"]}, "cannot widen"),
        (KEY, {"upstream": {"proxy": "http://b.example.com:80"}}, "could redirect"),
        (MODEL, {"upstream": {"ca_file": "ca.pem"}}, "could redirect"),
        ({"timeouts": {"idle": "1s"}}, {"timeouts": {"idle": "2s"}}, "already set at"),
        ({"sandbox": {"hide": ["*.sql"]}}, {"sandbox": {"reveal": ["a.*"]}}, "could undo"),
        ({}, {"alow": []}, "unknown key"),
    ]:
        flags = flags_for(folder, first, second)
        result = keyhole.command("check", *flags)
        assert result.returncode == 2 and cause in result.stderr, (second, result.stderr)
        assert result.stderr.startswith(f"keyhole: {flags[3]}:")
    assert "more than 16 times" in keyhole.command("check", *["-c", "/dev/null"] * 17).stderr


@pytest.mark.any_user
def test_a_malformed_preset_is_an_error_that_names_it(keyhole):
    for text, cause in [
        ("", "is empty"),
        ("allow: [a\0]", "not text"),
        ("[a]", "expected keys"),
        ("credential:", "a credential needs"),
        ("credential: {names: {A: b}, to: a.example.com}", "expected a value"),
        ("credential: {names: [[A]], to: a.example.com}", "expected one value"),
        ("credential: {names: [A], to: a.example.com, wider: [a]}", "expected one value"),
        ("allow: ['a.example.com/{repository}']", "only a built-in one"),
        ("variables: {'A;b': c}", "cannot name a variable"),
        ("files: {~/../a: b}", "cannot name a client's file"),
        ("files: {/work/a: b}", "cannot name a client's file"),
        ("{host: {hint: a, several: true}, presets: ['own.yaml={host}/a']}", "over 256 presets"),
        ("#" * 70_000, "own.yaml"),
    ]:
        (keyhole.work / "own.yaml").write_text(text)
        host = "=a.example.com" if "hint" in text else ""
        result = keyhole.command("check", "--preset", f"./own.yaml{host}")
        assert result.returncode == 2, (text, result.stderr)
        assert cause in result.stderr and "own.yaml" in result.stderr, result.stderr


def test_a_run_has_every_file_and_preset_and_can_change_none(keyhole, policy, origin, folder):
    secret = policy.secret()
    del policy.document["secrets"]["KEY"]["to"]
    policy.document["limits"] = [{"rule": HOST, "requests": 1, "per": "1h"}]
    policy.document["sandbox"] = {"hide": ["one"]}
    preset = {"credential": {"names": ["KEY"], "to": [HOST], "files": {"~/.rc": "{placeholder}"}}}
    write(keyhole.home / ".config/keyhole/presets/named.yaml", json.dumps(preset))
    later = {
        "presets": ["named", "near.yaml"],
        "limits": [{"rule": HOST, "requests": 9, "per": "1h"}],
        "sandbox": {"hide": ["two"], "share": ["../../shared"]},
    }
    files = {"sub/later.yaml": json.dumps(later), "sub/near.yaml": "variables: {NEAR: near}"}
    for name, text in {**files, "one": "hidden", "two": "hidden", "../shared/a": "shared"}.items():
        write(keyhole.work / name, text)
    script = f"""
        echo $NEAR $(cat one two {folder}/shared/a)
        for file in sub/*; do echo 'allow: "*"' > $file; done
        for _ in 1 2; do
            curl -so /dev/null -w '%{{http_code}} ' -H "X-Api-Key: $(cat ~/.rc)" https://{HOST}/
        done"""
    assert shell(keyhole, script, "-c", "sub/later.yaml").stdout == "near shared\n200 429 "
    assert origin.only_request["X-Api-Key"] == secret.value
    assert {name: (keyhole.work / name).read_text() for name in files} == files
    presets = keyhole.home / ".config/keyhole/presets"
    assert "your presets" in refusal_to_start(keyhole, "--preset", "named", "--share-rw", presets)


def test_a_reload_reads_each_file_unless_the_command_could_write_it(keyhole, origin, folder):
    later, preset = folder / "later.yaml", folder / "own.yaml"
    write(later, "presets: [own.yaml]")
    write(preset, "allow: []")
    write(keyhole.work / "inside.yaml", f"allow: [{OTHER_HOST}]")
    script = f"echo; read _; curl -so /dev/null -w '%{{http_code}}' https://{HOST}/"
    arguments = keyhole.run_arguments("sh", "-c", script, flags=("-c", later))
    run = keyhole.start(*arguments, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    run.stdout.readline()
    write(preset, f"allow: [{HOST}]")
    assert keyhole.command("reload").returncode == 0
    write(later, "presets: [work/inside.yaml]")
    assert "may have written" in keyhole.command("reload").stdout
    later.unlink()
    later.symlink_to("work/inside.yaml")
    assert "may have written" in keyhole.command("reload").stdout
    assert run.communicate("\n", DEADLINE)[0] == "200"
