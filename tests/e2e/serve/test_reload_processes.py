"""A reload holds when a child process dies, and when the proxy has been taken over."""

import contextlib
import json
import signal
import time

import pytest

from lab import CHILDREN, HOST, OTHER_HOST, http1, wait_for, wire
from lab.corporate import CorporateProxy
from lab.puppet import Puppet
from lab.reloading import Gate, begin_reload, key, reload

pytestmark = pytest.mark.any_user


@pytest.mark.parametrize("child", CHILDREN)
def test_a_child_comes_back_with_the_policy_in_force(keyhole, policy, origin, child):
    secret = policy.secret(to=[f"{HOST}/0"], source="command")
    gate = Gate(policy, secret)
    server = keyhole.serve()

    def allowed():
        """Waits for the proxy and the broker."""

        def ask():
            with contextlib.suppress(OSError, http1.Truncated):
                client = server.connect()
                statuses = [client.get(f"/{number}", key(secret)).status for number in range(3)]
                return 200 in statuses and set(statuses) == {200, 403} and statuses

        return [number for number, status in enumerate(wait_for(ask, child)) if status == 200]

    policy.document["secrets"]["KEY"]["to"] = [f"{HOST}/1"]
    reload(server)
    server.kill_child(child)
    assert allowed() == [1]

    # The proxy has no say in a reload, and the others have.
    policy.document["secrets"]["KEY"]["to"] = [f"{HOST}/2"]
    gate.close()
    answer = begin_reload(server)
    gate.await_helper()
    server.kill_child(child)
    gate.open()
    failure = (f"keyhole: not reloaded: the {child} stopped meanwhile", [1])
    assert (answer(), allowed()) == (("keyhole: reloaded", [2]) if child == "proxy" else failure)


@pytest.mark.usefixtures("puppet_proxy")
class TestCompromisedProxy:
    @staticmethod
    def order(server, line):
        client = server.dial()
        client.send(f"{line}\n".encode())
        return client

    def test_it_can_use_no_policy_but_the_one_in_force(self, keyhole, policy, origin):
        rejected, latest = policy.secret("REJECTED"), policy.secret("LATEST")
        policy.document["secrets"].clear()
        first = policy.secret()
        entries = policy.document["secrets"]
        server = keyhole.serve()
        link = wire.Wire(self.order(server, "wire"))

        entries["KEY"]["file"] = rejected.file.name
        entries["BAD"] = {"to": [OTHER_HOST], "command": ["/bin/false"]}
        assert "not reloaded" in begin_reload(server)()
        entries["KEY"]["file"] = latest.file.name
        del entries["BAD"]
        reload(server)

        def key_sent_for(generation):
            assert link.request(*key(first).items(), generation=generation)
            return origin.requests[-1]["X-Api-Key"]

        assert key_sent_for(2) == latest.value
        wait_for(lambda: key_sent_for(1) == latest.value, "the first policy to end")

    def test_it_cannot_veto_a_reload(self, keyhole, policy, origin):
        secret = policy.secret()
        server = keyhole.serve()
        self.order(server, "veto").read_to_end()
        policy.deny(f"{HOST}/denied")
        reload(server)
        server.expected_restarts = 1
        link = wire.Wire(self.order(server, "wire"))
        for target, passes in {"/": True, "/denied": False}.items():
            assert link.request(*key(secret).items(), target=target) == passes

    def test_it_gets_no_login_under_a_policy_that_is_not_in_force(self, keyhole, policy, origin):
        corporate = CorporateProxy(policy)
        try:
            corporate.require_login()
            gate = Gate(policy, policy.secret(source="command"))
            server = keyhole.serve()
            policy.allow(OTHER_HOST)
            gate.close()
            answer = begin_reload(server)
            gate.await_helper()
            assert Puppet(server.dial).connect(f"https://{OTHER_HOST}") == "not-allowed"
            gate.open()
            assert answer() == "keyhole: reloaded"
            assert Puppet(server.dial).connect(f"https://{OTHER_HOST}") == "connected"
        finally:
            corporate.stop()


@pytest.mark.release
def test_reload_goes_on_while_the_broker_reports_many_old_policies(keyhole, policy):
    """It does so two seconds after a reload, and neither end can then send all that it has."""
    secret = policy.secret()
    folder = keyhole.folder / "policies"
    folder.mkdir()

    def write_policies(host):
        text = json.dumps({"secrets": {"KEY": {"to": [host], "file": str(secret.file)}}})
        for number in range(1000):
            (folder / f"p{number}.yaml").write_text(text)

    write_policies("a.example.com")
    server = keyhole.serve("--tickets", "--policies", folder)
    write_policies("b.example.com")
    reload(server)
    server.process.send_signal(signal.SIGSTOP)
    write_policies("c.example.com")
    time.sleep(2.5)
    answer = begin_reload(server)
    server.process.send_signal(signal.SIGCONT)
    assert answer() == "keyhole: reloaded"
