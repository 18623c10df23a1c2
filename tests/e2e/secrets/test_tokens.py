"""A long-lived credential is traded for tokens, and the agent keeps one placeholder."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import CHILDREN, HOST, http1, processes, wait_for
from lab.tokens import ACCOUNT, NARROWING, TOKEN_URL, TokenServer


@pytest.fixture
def tokens(origin, policy):
    return TokenServer(origin, policy)


def use(server, secret):
    return server.get("/", {"Authorization": f"Bearer {secret.placeholder}"}).outcome


def failure_to_start(keyhole):
    result = keyhole.command("serve", "-c", keyhole.policy.write(), "--listen", "127.0.0.1:19999")
    assert result.returncode != 0
    return result.stderr


CLIENT_GRANT = {"grant_type": "client_credentials"}
GOOGLE_CLAIMS = {"iss": ACCOUNT, "aud": TOKEN_URL, "scope": "read write"}


@pytest.mark.parametrize(
    "scheme, keys, asked",
    [
        ("oauth", {"scopes": ["a", "b"]}, {**CLIENT_GRANT, "scope": "a b", "basic": True}),
        ("oauth", {"auth": "post", "audience": "x&y"}, {**CLIENT_GRANT, "audience": "x&y"}),
        ("oauth", {"auth": "post", "resource": "urn:a&b"}, {**CLIENT_GRANT, "resource": "urn:a&b"}),
        ("refresh", {}, {"grant_type": "refresh_token"}),
        ("github_app", {"source": "store"}, {"iss": "7", **NARROWING}),
        ("google", {"source": "command", "subject": "a@b"}, {**GOOGLE_CLAIMS, "sub": "a@b"}),
    ],
)
def test_the_origin_gets_the_token_that_was_asked_for(keyhole, origin, tokens, scheme, keys, asked):
    secret = getattr(tokens, scheme)(**keys)
    assert use(keyhole.serve(), secret) == (200, None)
    assert tokens.asked == [asked]
    assert origin.requests[-1]["Authorization"] == f"Bearer {tokens.issued[0]}"


def test_concurrent_requests_share_one_renewal(keyhole, origin, tokens):
    tokens.lifetime = 1
    secret = tokens.oauth()
    server = keyhole.serve()
    tokens.lifetime = 3600

    def is_renewed():
        with ThreadPoolExecutor(6) as pool:
            assert set(pool.map(use, [server] * 6, [secret] * 6)) == {(200, None)}
        return origin.requests[-1]["Authorization"] in [f"Bearer {t}" for t in tokens.issued[1:]]

    wait_for(is_renewed, "a new token")
    assert len(tokens.issued) == 2


def test_a_failing_endpoint_refuses_requests_until_it_recovers(keyhole, origin, tokens):
    tokens.lifetime = 1
    secret = tokens.oauth()
    server = keyhole.serve()
    tokens.failure = http1.reply(status="500 Oops")
    wait_for(lambda: use(server, secret)[1] == "secret-unavailable", "the token to expire")
    tokens.failure = None
    wait_for(lambda: use(server, secret) == (200, None), "a new token")
    assert secret.placeholder not in repr(origin.requests)


def test_a_401_renews_the_token_but_not_each_time(keyhole, origin, tokens):
    secret = tokens.oauth()
    origin.routes["/no"] = lambda stream, _: stream.send(http1.reply(status="401 No"))
    server = keyhole.serve()
    assert server.get("/no").status == 401
    assert use(server, secret) == (200, None) and len(tokens.issued) == 1
    for _ in range(3):
        assert server.get("/no", {"Authorization": f"Bearer {secret.placeholder}"}).status == 401
        assert use(server, secret) == (200, None)
        assert origin.requests[-1]["Authorization"] == f"Bearer {tokens.issued[1]}"
    assert len(tokens.issued) == 2


def test_a_token_outlives_a_401_if_no_other_can_be_had(keyhole, origin, tokens):
    secret = tokens.oauth()
    origin.routes["/no"] = lambda stream, _: stream.send(http1.reply(status="401 No"))
    server = keyhole.serve()
    tokens.failure = http1.reply(status="500 Oops")
    assert server.get("/no", {"Authorization": f"Bearer {secret.placeholder}"}).status == 401
    assert use(server, secret) == (200, None)
    assert origin.targets.count("/token") == 2


def test_an_endpoint_is_left_alone_for_as_long_as_it_asks(keyhole, origin, tokens):
    tokens.lifetime = 1
    secret = tokens.oauth()
    server = keyhole.serve()
    asked_at, answer = [], origin.routes["/token"]

    def note(stream, request):
        asked_at.append(time.monotonic())
        tokens.failure = None if asked_at[1:] else http1.reply(b"", {"Retry-After": "3"}, "429 No")
        answer(stream, request)

    origin.routes["/token"] = note
    wait_for(lambda: use(server, secret) == (200, None) and asked_at[1:], "a second attempt")
    assert asked_at[1] - asked_at[0] > 2.9


@pytest.mark.parametrize("source", ["file", "store"])
def test_two_keyholes_take_turns_with_one_refresh_token(keyhole, policy, tokens, source):
    (policy.folder / "client").write_text(tokens.client_secret + "\r\n")
    tokens.refresh(source=source, client_secret_file="client")
    arguments = keyhole.run_arguments("true")
    children = [keyhole.start(*arguments) for _ in range(2)]
    assert [child.wait() for child in children] == [0, 0]
    assert tokens.asked == [{"grant_type": "refresh_token", "basic": True}] * 2


def test_saving_a_refresh_token_keeps_the_link_and_the_mode(keyhole, folder, tokens):
    secret = tokens.refresh()
    target = secret.file.rename(folder / "target")
    target.chmod(0o640)
    secret.file.symlink_to(target)
    keyhole.serve()
    assert target.read_text() == tokens.refresh_token + "\n" != secret.value + "\n"
    assert secret.file.is_symlink() and target.stat().st_mode & 0o777 == 0o640


def test_a_refresh_token_that_could_not_be_saved_is_not_spent(keyhole, folder, origin, tokens):
    secret = tokens.refresh()
    # The name leaves room for the lock's suffix, but not for a temporary file's.
    secret.file.symlink_to(secret.file.rename(folder / ("x" * 250)))
    assert "could not be saved" in failure_to_start(keyhole)
    assert origin.requests == []


def test_a_refresh_token_is_saved_even_if_no_access_token_came(keyhole, tokens):
    secret = tokens.refresh()
    tokens.failure = http1.reply(b'{"refresh_token":"next"}')
    assert "no usable token" in failure_to_start(keyhole)
    assert secret.file.read_text() == "next\n"


@pytest.mark.parametrize(
    "status, body, message",
    [
        ("401 No", {"error": "invalid_client"}, "answered 401 (invalid_client)"),
        ("400 No", {"error": "echoed"}, "answered 400 with no usable token"),
        ("307 Moved", {"access_token": "echoed"}, "answered 307"),
        ("200 OK", {"access_token": "echoed\r\nX: y"}, "no usable token"),
        ("200 OK", {"access_token": "echoed", "expires_in": -1}, "no time left"),
        ("200 OK", {"access_token": "echoed", "more": "x" * (8 << 20)}, "larger than"),
    ],
)
def test_a_bad_reply_stops_start_up_and_is_not_quoted(
    keyhole, origin, tokens, status, body, message
):
    tokens.oauth()
    tokens.failure = http1.reply(json.dumps(body).encode(), {"Location": "/elsewhere"}, status)
    errors = failure_to_start(keyhole)
    assert message in errors and "echoed" not in errors
    assert origin.targets == ["/token"]


def test_the_address_guard_covers_the_token_endpoint(keyhole, tokens, decoys):
    tokens.oauth(token_url=f"https://{decoys.PRIVATE[1]}/token")
    assert "address-blocked" in failure_to_start(keyhole)


def test_an_untrusted_endpoint_gets_no_credential(keyhole, policy, origin, tokens):
    tokens.oauth()
    del policy.upstream["ca_file"]
    assert "origin-untrusted" in failure_to_start(keyhole)
    assert origin.requests == []


def test_the_process_that_reads_the_reply_is_confined(keyhole, origin, tokens):
    tokens.oauth()
    answer, seen = origin.routes["/token"], []

    def look(stream, request):
        parent = keyhole.children[0].pid
        while child := processes.descendant_named(parent, "keyhole-token"):
            seen.append(processes.status(child))
            parent = child
        answer(stream, request)

    origin.routes["/token"] = look
    keyhole.serve()
    assert (seen[-1]["Seccomp"], seen[-1]["NoNewPrivs"]) == ("2", "1")
    assert int(seen[-1]["CapEff"], 16) == 0


def test_no_lasting_process_holds_a_long_lived_credential(keyhole, origin, tokens):
    secrets = [tokens.oauth(source="command"), tokens.refresh(source="store"), tokens.github_app()]
    server = keyhole.serve()
    assert {use(server, secret) for secret in secrets} == {(200, None)}
    assert origin.requests[-1]["Host"] == HOST
    if os.getuid() != 0:
        assert os.stat(f"/proc/{server.pid('broker')}/mem").st_uid != os.getuid()
        return
    assert processes.memory_holds(server.pid("broker"), tokens.issued[0])
    canaries = [tokens.client_secret[:40], secrets[1].value, tokens.refresh_token]
    for process in ("supervisor", *CHILDREN):
        for canary in (*canaries, secrets[2].value.splitlines()[9]):
            assert not processes.memory_holds(server.pid(process), canary), process
