"""Rules, keys and CA files as people paste them are read as meant, or refused with the cause."""

import json

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from lab import HOST, store
from lab.certificates import PEM, Authority, draft
from lab.tokens import TokenServer


def decisions(keyhole, *urls):
    done = keyhole.command("explain", "-c", keyhole.policy.write(), "--json", *urls)
    return [json.loads(line)["decision"] for line in done.stdout.splitlines()]


def check(keyhole):
    return keyhole.command("check", "-c", keyhole.policy.write())


@pytest.mark.parametrize("effect", ["deny", "ask"])
def test_a_final_slash_and_a_lone_star_cover_all_below(keyhole, policy, effect):
    policy.allow("a.test", "b.test")
    policy.document[effect] = ["a.test/admin/", "b.test/*", "a.test/users/*"]
    paths = ["a.test/admin", "a.test/admin/users", "b.test/v1/keys", "a.test/users/1"]
    others = ["a.test/administer", "a.test/users/1/keys"]
    urls = [f"https://{path}" for path in paths + others]
    assert decisions(keyhole, *urls) == [effect] * 4 + ["allow"] * 2
    (warning,) = check(keyhole).stderr.splitlines()
    assert '"a.test/users/*" matches nothing deeper' in warning


def test_a_rule_that_allows_is_not_widened(keyhole, policy):
    policy.allow("a.test/v1/", "b.test/*")
    assert decisions(keyhole, "https://a.test/v1/x", "https://b.test/v1/x") == ["deny"] * 2
    warnings = check(keyhole).stderr
    assert 'write "a.test/v1/**"' in warnings and 'write "b.test/**"' in warnings


def test_a_word_in_capitals_is_pointed_out(keyhole, policy):
    policy.deny("https://a.test/repos/OWNER/REPO", "a.test/refs/HEAD")
    (warning,) = check(keyhole).stderr.splitlines()
    assert "matches OWNER as plain text" in warning


def test_a_dash_with_no_space_is_an_error(keyhole):
    (keyhole.work / "p.yaml").write_text("deny:\n  -evil.example.com\n")
    done = keyhole.command("check", "-c", "p.yaml")
    assert done.returncode == 2 and "p.yaml:2:3" in done.stderr and "a space" in done.stderr


@pytest.mark.parametrize("base", ["/v1", "/v1/"])
def test_a_base_url_in_to_gets_advice_that_binds_the_key(keyhole, policy, origin, base):
    key = {"X-Api-Key": policy.secret(to=[f"https://{HOST}{base}"]).placeholder}
    assert f'write "{HOST}/v1/**"' in check(keyhole).stderr
    server = keyhole.serve()
    assert f"--allow 'GET {HOST}/v1/chat with KEY'".encode() in server.get("/v1/chat", key).body


MORE_THAN_A_KEY = {
    '"canary"': "quotes",
    "\u201ccanary\u201d": "quotes",
    "<canary>": "brackets",
    "key=canary": "NAME=VALUE",
    "OPENAI_API_KEY = canary": "NAME=VALUE",
    "export x=canary": "NAME=VALUE",
    "Bearer canary": "Bearer",
    "X-Api-Key: canary": "Name: value",
    "${canary}": "not expanded",
    "can\u200bary": "invisible",
    "\x1b[200~canary": "control",
}


def test_set_refuses_more_than_a_key_unless_told(keyhole):
    for value, cause in {**MORE_THAN_A_KEY, "canary\nmore": "several lines"}.items():
        done = keyhole.command("secret", "set", "KEY", input=value)
        assert done.returncode == 1 and cause in done.stderr and "ary" not in done.stderr, value
    assert not (keyhole.state / "store").exists()


def test_a_verbatim_value_is_sent_whole(keyhole, policy, origin):
    secret = policy.secret(source="store")
    keyhole.command("secret", "set", "--verbatim", "KEY", input=f"Bearer {secret.value}")
    keyhole.serve().get("/", {"X-Api-Key": secret.placeholder})
    assert origin.only_request["X-Api-Key"] == f"Bearer {secret.value}"


def test_set_keeps_keys_that_only_look_odd(keyhole):
    plain = ["YWJjZA==", "KEY=", "sv=2024&sig=x", "session=x", "user:p'w\"", '{\n"a": 1}']
    cases = {"sk-x \n": "sk-x", "\ufeff\tsk-x\u00a0\u200b\r\n": "sk-x", **{v: v for v in plain}}
    for number, given in enumerate(cases):
        store.put(keyhole, f"A{number}", given)
    assert list(store.contents(keyhole).values()) == list(cases.values())


def test_space_around_the_key_in_a_file_is_dropped(keyhole, policy, origin):
    secret = policy.secret()
    secret.file.write_text(f"\n {secret.value}\u200b \n")
    keyhole.serve().get("/", {"X-Api-Key": secret.placeholder})
    assert origin.only_request["X-Api-Key"] == secret.value


@pytest.mark.parametrize("value", ['"canary"', "key=canary", "Bearer canary", "can\u200bary"])
def test_a_file_with_more_than_a_key_stops_the_start(keyhole, policy, value):
    policy.secret().file.write_text(value)
    done = keyhole.run("true")
    message = done.stderr.replace(str(keyhole.folder), "")  # Its name has random letters.
    assert done.returncode and MORE_THAN_A_KEY[value] in message and "ary" not in message


def test_import_skips_only_what_is_doubtful(keyhole):
    store.put(keyhole, "URL", "old")
    text = "export A=one;\nURL=http://${canary}\nB='two '\nC=Bearer canary\nD=\u201ccanary\u201d\n"
    output = keyhole.command("secret", "import", "-", input=text).stdout
    assert "skipped URL on line 2: $ and ` are not expanded" in output and "canary" not in output
    assert store.contents(keyhole) == {"A": "one", "B": "two", "URL": "old"}


DAMAGED = "-----BEGIN CERTIFICATE-----\nYWJj\n-----END CERTIFICATE-----\n"


@pytest.mark.parametrize(
    "text, cause", [(None, "No such file"), ("", "empty"), ("x", "no PEM"), (DAMAGED, "damaged")]
)
def test_check_refuses_a_ca_file_that_cannot_be_loaded(keyhole, policy, text, cause):
    policy.upstream["ca_file"] = "other.pem"
    if text is not None:
        (policy.folder / "other.pem").write_text(text)
    done = check(keyhole)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


def intermediate(root, name):
    made = Authority(name)
    certificate = draft(name, root.name, made.key, (-9, 9)).add_extension(
        x509.BasicConstraints(ca=True, path_length=None), critical=True
    )
    made.pem = certificate.sign(root.key, hashes.SHA256()).public_bytes(PEM)
    return made


@pytest.mark.parametrize("issuer, status", [("listed", 200), ("sibling", 502), ("namesake", 502)])
def test_an_intermediate_in_the_ca_file_is_trusted(keyhole, policy, origin, issuer, status):
    root = Authority("Root")
    names = {"listed": "Issuing", "sibling": "Other", "namesake": "Issuing"}
    issuers = {key: intermediate(root, name) for key, name in names.items()}
    (policy.folder / "origin-ca.pem").write_bytes(issuers["listed"].pem)
    origin.context = issuers[issuer].server_context()
    policy.allow(HOST)
    assert keyhole.serve().get().status == status


def test_a_policy_in_a_folder_inherits_the_resolvers(team, red, blue, origin):
    del blue.policy.upstream["dns"]
    blue.policy.allow(HOST)
    team.serve()
    assert blue.connect().get().status == 200


def test_a_client_secret_in_a_file_is_read_in_the_same_way(keyhole, policy, origin):
    secret = TokenServer(origin, policy).oauth()
    secret.file.write_text(f'"{secret.value}"')
    assert "quotes" in keyhole.run("true").stderr
    secret.file.write_text(f" {secret.value} \n")
    assert keyhole.serve().get("/", {"X-Api-Key": secret.placeholder}).status == 200
