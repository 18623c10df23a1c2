"""While a child process is dead nothing passes unjudged or unswapped, and the sandbox lives on."""

import os
import signal
import subprocess

import pytest

from lab import CHILDREN, HOST, OTHER_HOST, processes, wait_for

# Fetches each URL that it reads, and prints the status and keyhole's reason.
FETCHER = """while read -r url; do
    curl -sm15 -o /dev/null -w '%{http_code} %header{keyhole-reason}\\n' -H "X-Api-Key: $KEY" $url
done"""

# An OpenSSL configuration under which no child process can start.
NO_ALGORITHMS = """openssl_conf = main
[main]
alg_section = algorithms
[algorithms]
default_properties = provider=absent
"""


@pytest.mark.parametrize("child", CHILDREN)
def test_a_sandbox_still_trusts_its_ca_after_a_restart(keyhole, policy, origin, child):
    secret = policy.secret(to=[HOST, OTHER_HOST])
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    run = keyhole.start(*keyhole.run_arguments("sh", "-c", FETCHER), text=True, **pipes)

    def fetch(host):
        print(f"https://{host}/", file=run.stdin, flush=True)
        return run.stdout.readline().strip()

    assert fetch(HOST) == "200"
    pid = processes.descendant_named(run.pid, f"keyhole-{child}")
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not processes.is_running(pid), "the child process to die")
    assert fetch("unlisted.example.com") == "403 not-allowed"
    # A new name, so that its leaf is minted after the restart.
    assert fetch(OTHER_HOST) == "200"
    assert f"restarting the {child}" in run.communicate()[1]
    assert [request["X-Api-Key"] for request in origin.requests] == [secret.value] * 2


def test_a_broker_that_keeps_dying_is_retried_ever_more_slowly(keyhole, policy, origin):
    secret = policy.secret()
    policy.allow(OTHER_HOST)
    configuration = keyhole.folder / "openssl.cnf"
    configuration.touch()
    keyhole.environment["OPENSSL_CONF"] = str(configuration)
    server = keyhole.serve()
    bound, direct = server.connect(), server.connect(OTHER_HOST)
    fields = {"X-Api-Key": secret.placeholder}
    configuration.write_text(NO_ALGORITHMS)

    server.kill_child("broker")
    wait_for(lambda: "in 200 ms" in server.output, "the fourth attempt")
    waits = [line.split(": ")[1] for line in server.output.splitlines() if "restarting" in line]
    assert waits[:4] == [
        f"restarting the broker{wait}" for wait in ("", " in 50 ms", " in 100 ms", " in 200 ms")
    ]
    assert bound.get("/", fields).outcome == (503, "broker-down")
    assert direct.get("/", fields).outcome == (403, "secret-not-bound")
    assert origin.requests == []
    assert direct.get().body == b"ok"

    configuration.write_text("")
    wait_for(lambda: bound.get("/", fields).status == 200, "the broker to come back")
    assert origin.requests[-1]["X-Api-Key"] == secret.value
    server.expected_restarts = server.output.count("restarting")
