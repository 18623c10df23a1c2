"""`run --learn` and `log --suggest`: what learning opens, and that the printed rules work."""

import json
import re
import subprocess

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, websocket
from lab.job import shell

INTERNAL = "10.2.0.7"
UPGRADE = (
    "--http1.1 -H 'Connection: Upgrade' -H 'Upgrade: websocket' -H 'Sec-WebSocket-Version: 13' "
    "-H 'Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=='"
)
WORK = [
    f"https://{HOST}/issues/1",
    f"https://{HOST}/issues/22",
    f"https://{HOST}/issues/333?token=private",
    f"-d x https://{HOST}/comments",
    f"-X GET -d x https://{HOST}/search",
    f"{UPGRADE} https://{HOST}/live",
    f"'https://{HOST}/files/**'",
    f"http://{OTHER_HOST}/",
]
RULES = [
    f"POST {HOST}/comments",
    f"GET {HOST}/files/%2A%2A",
    f"GET {HOST}/issues/*",
    f"WEBSOCKET {HOST}/live",
    f"GET,OPTIONS {HOST}/search",
    f"GET http://{OTHER_HOST}/?",
]
OTHER_WORK = [
    f"-X DELETE https://{HOST}/issues/1",
    f"https://{HOST}/files/a",
    f"https://{OTHER_HOST}/",
    f"http://{OTHER_HOST}/a",
]


def attempt(keyhole, requests, *flags):
    """Returns each request's refusal code or else "ok", and what keyhole said."""
    script = "".join(f"curl -so /dev/null -D - {request}; echo ===; " for request in requests)
    result = shell(keyhole, f"echo started >&2; {script}", *flags)
    assert result.returncode == 0, result.stderr
    outcomes = []
    for head in result.stdout.split("===")[:-1]:
        assert "HTTP/" in head, result.stderr
        reason = re.search(r"(?i)keyhole-reason: (\S+)", head)
        outcomes.append(reason[1] if reason else "ok")
    return outcomes, result.stderr


def switch_and_close(stream, request):
    stream.send(websocket.switch(request))
    stream.close()


def rules_in(text):
    return re.findall(r'(?m)^  - "(.*)"$', text)


@pytest.mark.slow
def test_learned_rules_allow_the_same_work_and_nothing_else(keyhole, policy, origin):
    origin.routes["/live"] = switch_and_close
    policy.allow(f"{HOST}/known")
    outcomes, said = attempt(keyhole, [*WORK, f"https://{HOST}/known"], "--learn")
    assert set(outcomes) == {"ok"}
    before, after = said.split("started\n")
    assert "EVERY PUBLIC HOST" in before and "LEARNING was on" in after
    assert rules_in(after) == RULES and "warning: cleartext" in after

    start, *records = keyhole.audit_lines()
    assert (start["event"], start["learning"]) == ("start", True)
    assert [record["path"] for record in records if not record.get("learned")] == ["/known"]

    pasted = policy.folder / "pasted.yaml"
    pasted.write_text(f"upstream: {json.dumps(policy.upstream)}\n{after[after.index('allow:'):]}")
    policy.write = lambda: pasted
    outcomes, said = attempt(keyhole, WORK + OTHER_WORK)
    assert outcomes == ["ok"] * len(WORK) + ["not-allowed"] * len(OTHER_WORK)
    assert "LEARNING" not in said


def test_learning_leaves_every_guard_in_force(keyhole, policy, origin, dns):
    secret = policy.secret(to=[f"{HOST}/v1/**"])
    policy.deny("denied.example.com")
    policy.document["graphql_read_only"] = [f"{OTHER_HOST}/graphql"]
    policy.upstream["private"] = {"*.corp.example.com": ["10.2.0.0/16"]}
    origin.listen(INTERNAL, 443)
    dns.zone["db.corp.example.com"] = [INTERNAL]
    key = '-H "X-Api-Key: $KEY"'
    mutation = """-H 'Content-Type: application/json' -d '{"query":"mutation { a }"}'"""
    cases = {
        "https://denied.example.com/": "denied",
        f"{mutation} https://{OTHER_HOST}/graphql": "denied",
        "https://db.corp.example.com/": "address-blocked",
        f"{key} https://{OTHER_HOST}/": "secret-not-bound",
        f"{key} https://{HOST}/v2": "secret-not-bound",
        f"-H 'X-Api-Key: someone-elses' https://{HOST}/v2": "foreign-credential",
        f"https://{HOST}/status": "ok",
        "https://missing.example.org/": "dns-failed",
    }
    outcomes, said = attempt(keyhole, cases, "--learn")
    assert dict(zip(cases, outcomes)) == cases
    assert origin.only_request.target == "/status" and secret.value not in said
    assert rules_in(said) == [f"GET {HOST}/status"]


def test_a_private_host_gets_only_what_its_rules_allow(keyhole, policy, origin, dns):
    policy.upstream["private"] = {HOST: ["10.2.0.0/16"]}
    policy.allow(f"GET {HOST}/page")
    origin.listen(INTERNAL, 443)
    dns.zone[HOST] = [INTERNAL]
    outcomes, said = attempt(keyhole, [f"https://{HOST}/page", f"https://{HOST}/admin"], "--learn")
    assert outcomes == ["ok", "not-allowed"] and "no rules to add" in said


def test_learning_lasts_through_a_reload_and_yields_to_its_rules(keyhole, policy, origin):
    curl = "curl -so /dev/null -w '%header{keyhole-reason},'"
    paths = "{new,denied,asked,limited,limited}"
    script = f"echo ready; read -r _; {curl} 'https://{HOST}/{paths}'"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    arguments = keyhole.run_arguments("sh", "-c", script, flags=["--learn"])
    run = keyhole.start(*arguments, text=True, **pipes)
    assert run.stdout.readline() == "ready\n"

    policy.deny(f"{HOST}/denied")
    policy.document.update(ask=[f"{HOST}/asked"], ask_timeout="1s")
    policy.document["limits"] = [{"rule": f"{HOST}/limited", "requests": 1, "per": "1h"}]
    policy.write()
    assert keyhole.command("reload").returncode == 0
    reasons, said = run.communicate("\n", timeout=DEADLINE)
    assert reasons == ",denied,not-approved,,limit,"
    assert rules_in(said) == [f"GET {HOST}/limited", f"GET {HOST}/new"]


def test_only_the_flag_of_run_turns_learning_on(keyhole, policy):
    assert keyhole.command("serve", "--learn").returncode == 2
    policy.document["learn"] = True
    result = keyhole.run("true")
    assert result.returncode == 125 and "learn" in result.stderr


def test_suggest_writes_the_same_rules_from_refusals_and_opens_nothing(keyhole, policy, origin):
    policy.deny("denied.example.com")
    outcomes, _ = attempt(keyhole, [*WORK, "https://denied.example.com/"])
    assert outcomes == ["not-allowed"] * len(WORK) + ["denied"] and not origin.requests

    result = keyhole.command("log", "--suggest", keyhole.audit)
    assert (result.returncode, result.stderr, rules_in(result.stdout)) == (0, "", RULES)
    filtered = keyhole.command("log", "--suggest", "--host", OTHER_HOST, keyhole.audit)
    assert rules_in(filtered.stdout) == RULES[-1:]


def test_suggest_believes_nothing_in_the_log(keyhole):
    refusal = {"time": "2026-01-02T03:04:05.678Z", "decision": "deny", "reason": "not-allowed"}
    refusal.update(method="GET", scheme="https", host=HOST, port=443, path="/a", suggestion="*")
    changes = [
        {"path": '/\u202e" #*'},
        {"path": '/\n  - "*"'},
        {"method": "\x1b[2J"},
        {"host": "*.example.com"},
        {"port": 65536 + 443},
        {"reason": "address-blocked"},
        {"decision": "allow"},
    ]
    log = "".join(json.dumps({**refusal, **change}) + "\n" for change in changes)
    assert keyhole.command("log", "--suggest", "-", input=log).stdout.splitlines() == [
        "allow:",
        f'  - "GET {HOST}/%E2%80%AE%22%20%23%2A"',
        f'  # Left out: 2 requests that would need all of "{HOST}"',
    ]
