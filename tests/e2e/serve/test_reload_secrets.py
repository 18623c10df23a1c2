"""What a reload does to AWS scopes, permitted mutations and OAuth tokens."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import CHILDREN, HOST, OTHER_HOST, aws, wait_for
from lab.reloading import begin_reload, reload
from lab.tokens import TokenServer

pytestmark = pytest.mark.any_user

OK, DENIED = (200, None), (403, "denied")


def begin(server, method, target, fields):
    """Returns once keyhole holds the head and waits for the body."""
    client = server.connect()
    client.begin(method, target, fields)
    assert client.read_head().status == 100
    return client


def announce(body):
    return {"Content-Length": str(len(body)), "Expect": "100-continue"}


def test_a_held_request_is_not_signed_once_the_scope_has_narrowed(keyhole, policy, origin):
    key = aws.add_secret(policy)
    aws.Service(origin, key)
    scope = policy.document["secrets"]["AWS"]["aws"]
    server = keyhole.serve()
    fields = aws.sign(key.placeholder, "PUT", "/", announce(b"body"), b"body", "sts")
    widened, narrowed = (begin(server, "PUT", "/", fields) for _ in range(2))

    scope["services"] = ["s3", "sts", "sqs"]
    reload(server)
    widened.send(b"body")
    assert widened.read_reply().outcome == OK

    scope["services"] = ["s3"]
    reload(server)
    assert narrowed.read_reply().outcome == DENIED
    assert server.get("/", aws.sign(key.placeholder, service="sts")).status == 403
    assert len(origin.requests) == 1


def test_a_held_mutation_does_not_leave_once_it_is_dropped(keyhole, policy, path, origin):
    policy.document["graphql_read_only"] = [f"{HOST}/graphql"]
    policy.document["graphql_mutations"] = mutations = {HOST: ["erase"]}
    server = keyhole.serve()
    body = json.dumps({"query": "mutation { erase }"}).encode()
    fields = {"Content-Type": "application/json", **announce(body)}
    kept, dropped = (begin(server, "POST", "/graphql", fields) for _ in range(2))

    mutations[HOST] = ["open", "erase"]
    reload(server)
    kept.send(body)
    assert kept.read_reply().outcome == OK

    mutations[HOST] = ["open"]
    reload(server)
    assert dropped.read_reply().outcome == DENIED
    assert len(origin.requests) == 1


@pytest.mark.parametrize("source", ["file", "store"])
def test_two_policies_take_turns_with_one_refresh_token(keyhole, policy, origin, source):
    tokens = TokenServer(origin, policy)
    tokens.lifetime = 1
    fields = {"Authorization": f"Bearer {tokens.refresh(source=source).placeholder}"}
    server = keyhole.serve()
    arrived, answer = [], threading.Event()
    grant = origin.routes["/token"]

    def stall(stream, request):
        arrived.append(request)
        answer.wait(30)
        grant(stream, request)

    def use_until_renewal():
        wait_for(lambda: server.get("/", fields).outcome == OK and arrived, "a renewal")

    # The old policy is in the middle of spending the token when the new one wants it.
    origin.routes["/token"] = stall
    tokens.lifetime = 3600
    with ThreadPoolExecutor(1) as pool:
        use = pool.submit(use_until_renewal)
        wait_for(lambda: arrived, "the old policy's helper")
        policy.allow(OTHER_HOST)
        reloaded = begin_reload(server)
        wait_for(lambda: count_token_helpers(server) == 2, "the new policy's helper")
        answer.set()
        assert reloaded() == "keyhole: reloaded"
        use.result()

    # A policy that is then thrown away spends one too.
    policy.document["secrets"]["BAD"] = {"to": [OTHER_HOST], "command": ["/bin/false"]}
    assert "not reloaded" in begin_reload(server)()
    del policy.document["secrets"]["BAD"]
    policy.deny(OTHER_HOST)
    reload(server)
    assert server.get("/", fields).outcome == OK
    wait_for(lambda: len(tokens.issued) == 5, "a token for each attempt")


def count_token_helpers(server):
    supervisor = server.pid("supervisor")
    with open(f"/proc/{supervisor}/task/{supervisor}/children") as children:
        return len(children.read().split()) - len(CHILDREN)
