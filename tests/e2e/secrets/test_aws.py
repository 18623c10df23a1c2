"""The broker signs AWS requests again, for a stand-in that verifies them with code of its own."""

import contextlib
import json
import os

import pytest

from lab import HOST, OTHER_HOST, aws, http1, wait_for

pytestmark = pytest.mark.any_user

HASH = "X-Amz-Content-SHA256"
OK = (200, None)
MALFORMED = (400, "malformed")
NOT_BOUND = (403, "secret-not-bound")
FOREIGN = (403, "foreign-credential")


@pytest.fixture
def key(policy):
    return aws.add_secret(policy, temporary=True)


@pytest.fixture
def service(origin, key):
    return aws.Service(origin, key)


def edited(fields, old, new):
    assert any(old in value for _, value in fields)
    return [(name, value.replace(old, new)) for name, value in fields]


@pytest.mark.parametrize("temporary", [False, True])
def test_requests_are_signed_with_the_real_key(keyhole, policy, origin, temporary):
    key = aws.add_secret(policy, temporary=temporary)
    aws.Service(origin, key)
    client = keyhole.serve().connect()
    cases = [
        ("s3", "/bucket//a/../b%20c%2B%C3%A9(1)", []),
        ("s3", "/bucket?prefix=a%2Fb&list-type=2&acl", []),
        ("sts", "/a%20b//c/./d/?b=2&b=1&a-b=&a=x%20y", []),
        ("s3", "/", [("X-Amz-Meta-A", "b   c"), ("x-amz-meta-a", "a"), ("X-Amz-Tagging", "t")]),
        ("s3", "/", [("Accept-Encoding", "gzip"), ("Connection", "keep-alive"), ("Cookie", "a=b")]),
    ]
    for name, target, fields in cases:
        reply = client.get(target, aws.sign(key.placeholder, "GET", target, fields, service=name))
        assert reply.outcome == OK, (target, reply.body)
    assert origin.targets == [target for _, target, _ in cases]
    assert all(record["secrets"] == ["AWS"] for record in keyhole.records(len(cases)))


def test_the_host_is_signed_as_the_origin_gets_it(keyhole, key, service):
    client = keyhole.serve().connect()
    client.host = HOST.upper() + ":443"
    assert client.get("/", aws.sign(key.placeholder)).outcome == OK


def test_a_payload_with_a_stated_hash_streams(keyhole, key, service, origin):
    client = keyhole.serve().connect()
    body = os.urandom(3 << 20)
    for count, mode in enumerate([aws.digest(body), aws.UNSIGNED], 1):
        fields = {HASH: mode, "Content-Length": str(len(body))}
        client.begin("PUT", f"/{count}", aws.sign(key.placeholder, "PUT", f"/{count}", fields))
        wait_for(lambda: len(origin.requests) == count, "the head to arrive before the body")
        client.send(body)
        assert client.read_reply().outcome == OK
        assert service.objects[f"/{count}"] == body


def test_a_payload_with_no_stated_hash_is_held_and_hashed(keyhole, key, service):
    client = keyhole.serve().connect()
    fields = {"Transfer-Encoding": "chunked", "Expect": "100-continue"}
    client.begin("PUT", "/a", aws.sign(key.placeholder, "PUT", "/a", fields, b"onetwo", "sts"))
    assert client.read_reply().status == 100
    client.send(http1.chunk(b"one") + http1.chunk(b"two") + http1.last_chunk())
    assert client.read_reply().outcome == OK
    assert service.objects == {"/a": b"onetwo"}

    client.begin("PUT", "/", aws.sign(key.placeholder, fields={"Content-Length": str(33 << 20)}))
    assert client.read_reply().outcome == (400, "too-large")


@pytest.mark.parametrize("size", [1_500_000, 25_000_000])
def test_a_long_call_with_no_stated_hash_is_signed(keyhole, key, service, size):
    body = os.urandom(size)
    fields = aws.sign(key.placeholder, "PUT", "/a", body=body, service="sts")
    assert keyhole.serve().connect().request("PUT", "/a", fields, body).outcome == OK
    assert service.objects["/a"] == body


@pytest.mark.leakcheck
def test_signed_chunks_are_signed_again(keyhole, key, service):
    server, pieces = keyhole.serve(), [os.urandom(128 << 10) for _ in range(20)]
    fields = aws.sign(key.placeholder, "PUT", "/a", {HASH: aws.CHUNKS})
    body = aws.sign_chunks(dict(fields), key.placeholder, pieces)
    assert server.connect().request("PUT", "/a", fields, body).outcome == OK
    assert service.objects.pop("/a") == b"".join(pieces)
    for bad in [body[:1000], b"not chunks\r\n"]:
        assert server.connect().request("PUT", "/a", fields, bad).outcome == MALFORMED


def test_a_held_chunk_counts_as_memory(keyhole, key, service):
    server = keyhole.serve("--memory", "16MiB")
    fields = aws.sign(key.placeholder, "PUT", "/a", {HASH: aws.CHUNKS})
    body = aws.sign_chunks(dict(fields), key.placeholder, [bytes(1 << 20)])
    with contextlib.ExitStack() as clients:
        for _ in range(8):
            client = clients.enter_context(contextlib.closing(server.connect()))
            with contextlib.suppress(OSError):
                client.begin("PUT", "/a", [*fields, ("Content-Length", str(len(body)))])
                client.send(body[:1_000_000])
        assert keyhole.records(1)[0]["reason"] == "overloaded"
    keyhole.records(8)
    assert server.connect().request("PUT", "/a", fields, body).outcome == OK


def test_what_may_not_be_signed_is_refused_with_a_reason(keyhole, policy, origin):
    # Not exclusive, so that each refusal is the signer's own.
    placeholder = aws.add_secret(policy, exclusive=False).placeholder
    server = keyhole.serve()

    def sign(**options):
        return aws.sign(placeholder, **options)

    good = sign()
    day = good[0][1][:8]
    cases = [
        (sign(service="iam"), NOT_BOUND, "aws.services"),
        (sign(region="us-east-1"), NOT_BOUND, "aws.regions"),
        (sign(ahead=600), MALFORMED, "clock"),
        (sign(ahead=-1200), MALFORMED, "clock"),
        (edited(good, f"/{day}/", "/20990101/"), MALFORMED, "X-Amz-Date"),
        (good[1:], MALFORMED, "X-Amz-Date"),
        ([good[0], *good], MALFORMED, "X-Amz-Date"),
        (edited(good, "=host;", "="), MALFORMED, "must include host"),
        (edited(good, "=host;", "=authorization;host;"), MALFORMED, "not authorization"),
        (edited(good, ", Signature", ", Credential=X, Signature"), MALFORMED, "well-formed"),
        (edited(good, "HMAC", "ECDSA-P256"), MALFORMED, "SigV4a"),
        ([*good, ("Authorization", "Bearer other")], MALFORMED, "one Authorization"),
        (sign(fields={HASH: "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"}), MALFORMED, "no body"),
        (sign(fields={HASH: "STREAMING-AWS4-HMAC-SHA256-EVENTS"}), MALFORMED, "events"),
        (sign(fields=[(HASH, aws.UNSIGNED)] * 2), MALFORMED, "one hex digest"),
        (sign(fields={"X-Amz-Security-Token": "other"}), FOREIGN, "X-Amz-Security-Token"),
    ]
    for fields, outcome, words in cases:
        reply = server.get("/", fields)
        assert (reply.outcome, words in reply.body.decode()) == (outcome, True), (fields, reply)
    reply = server.get(f"/a?X-Amz-Credential={placeholder}%2F{day}&X-Amz-Signature=0")
    assert (reply.outcome, b"presigned" in reply.body) == (NOT_BOUND, True)
    assert origin.requests == []


def test_only_the_placeholder_of_a_bound_aws_secret_signs(keyhole, policy, key, origin):
    bearer = policy.secret()
    policy.allow(OTHER_HOST)
    server = keyhole.serve()
    assert server.get("/", aws.sign(key.placeholder), OTHER_HOST).outcome == NOT_BOUND
    assert server.get("/", aws.sign("AKIASOMEBODYELSE")).outcome == FOREIGN
    assert server.get("/", aws.sign(bearer.placeholder)).outcome == FOREIGN
    elsewhere = {"X-Api-Key": dict(aws.sign(key.placeholder))["Authorization"]}
    assert server.get("/", elsewhere).outcome == FOREIGN
    assert origin.requests == []


def test_the_key_is_never_swapped_in_as_text(keyhole, key, origin):
    value = f"Bearer {key.placeholder}"
    assert keyhole.serve().get("/", {"Authorization": value}).outcome == OK
    assert origin.only_request["Authorization"] == value


def test_an_echoed_key_and_token_are_masked(keyhole, key, service):
    service.key = aws.Key("AKIAANOTHER", "secret")
    text = keyhole.serve().get("/", aws.sign(key.placeholder)).body.decode()
    assert f"Credential={'*' * len(key.identifier)}/" in text
    assert "*" * len(key.token) in text


def test_the_json_of_a_credential_process_is_read(keyhole, policy, key, service):
    names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
    document = {"Version": 1, **dict(zip(names, key.text.split(":")))}
    (policy.folder / "AWS.key").write_text(json.dumps(document, indent=4))
    assert keyhole.serve().get("/", aws.sign(key.placeholder)).outcome == OK


def test_the_aws_cli_works_in_the_sandbox(keyhole, key, service):
    content = os.urandom(1_500_000)
    (keyhole.work / "up").write_bytes(content)
    name = "odd//a b+c%20é&=(~)"
    aws = f"AWS_EC2_METADATA_DISABLED=true /usr/bin/aws --endpoint-url https://{HOST}"
    # The CLI is slow to start, so each command gets a run, and so a deadline, of its own.
    for command in (
        's3 cp --quiet up "s3://bucket/$1"',
        's3 cp --quiet "s3://bucket/$1" down',
        "s3api put-object --bucket bucket --key trailer --body up --checksum-algorithm CRC32",
        "sts get-caller-identity",
    ):
        result = keyhole.run("sh", "-c", f"{aws} {command}", "sh", name)
        assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {"Account": "123456789012"}
    assert service.objects == {f"/bucket/{name}": content, "/bucket/trailer": content}
    assert (keyhole.work / "down").read_bytes() == content
