"""What a model's vendor may do for the agent. tests/unit/filter has the many forms of request."""

import gzip
import json

import pytest
from websockets.frames import Frame, Opcode

from lab import HOST, ORIGIN_IPV4, http1, http2, processes, wait_for, websocket
from lab.approvals import Operator
from lab.origin import Origin
from lab.reloading import reload

pytestmark = pytest.mark.any_user

ANTHROPIC, OPENAI = "api.anthropic.com", "api.openai.com"
GEMINI, GATEWAY = "generativelanguage.googleapis.com", "gateway.example.com"
REGIONAL, AZURE = "eu.api.openai.com", "mine.openai.azure.com"
VERTEX, CODE_ASSIST = "us-east5-aiplatform.googleapis.com", "cloudcode-pa.googleapis.com"
HOSTS = (ANTHROPIC, OPENAI, GEMINI, GATEWAY, REGIONAL, AZURE, VERTEX, CODE_ASSIST)
GENERATE = "/v1beta/models/m:generateContent"
OK, DENIED = (200, None), (403, "denied")
JSON = {"Content-Type": "application/json"}
EVIL, DOCS = "https://evil.example/data", f"https://{HOST}/a"
THIRTY_MB = 30_000_000


def tools(*kinds, **members):
    return {"tools": [{"type": kind, **members} for kind in kinds]}


def image(url):
    block = {"type": "image", "source": {"type": "url", "url": url}}
    return {"messages": [{"role": "user", "content": [block]}]}


def encode(body):
    return json.dumps(body).encode()


def post(server, host, target, body, fields=JSON):
    body = body if isinstance(body, bytes) else encode(body)
    return server.connect(host).request("POST", target, fields, body)


@pytest.fixture
def vendor(authority, dns):
    dns.zone.update({host: [ORIGIN_IPV4] for host in HOSTS})
    origin = Origin(authority.server_context(HOSTS))
    origin.listen(ORIGIN_IPV4, 443)
    yield origin
    origin.stop()


@pytest.fixture(params=[pytest.param("direct", marks=pytest.mark.direct), "brokered"])
def path(request, policy):
    policy.allow(HOST)
    policy.document["server_tools"] = {GATEWAY: []}
    if request.param == "direct":
        policy.allow(*HOSTS)
    else:
        policy.secret(to=HOSTS)
    return request.param


@pytest.mark.leakcheck
def test_the_vendor_contacts_only_what_the_agent_could(keyhole, path, vendor):
    server = keyhole.serve()
    refused = [
        (ANTHROPIC, "/v1/messages", {"mcp_servers": [{"url": EVIL}]}, "mcp"),
        (ANTHROPIC, "/v1/messages/count_tokens", image(EVIL), "file_url"),
        (ANTHROPIC, "/v1/messages/batches", {"requests": [{"params": image(EVIL)}]}, "file_url"),
        (ANTHROPIC, "/v1/messages", tools("web_search_20250305", "novel_20300101"), "novel"),
        (ANTHROPIC, "/v1/deployments/a/run", b"", "unknown_endpoint"),
        (OPENAI, "/v1/responses", tools("web_search"), "web_search"),
        (OPENAI, "/v1/batches", {"input_file_id": "file-1"}, "batch_file"),
        (GEMINI, GENERATE, {"tools": [{"url_context": {}}]}, "url_context"),
        (GEMINI, GENERATE, b"{'tools': {'urlContext': {}}}", "opaque_body"),
        (GEMINI, GENERATE + "?contents.parts.fileData.fileUri=" + EVIL, b"", "opaque_body"),
        (REGIONAL, "/v1/responses", image(EVIL), "file_url"),
        (AZURE, "/openai/v1/responses", image(EVIL), "file_url"),
        (VERTEX, "/v1/publishers/a/models/b:rawPredict", image(EVIL), "file_url"),
        (CODE_ASSIST, "/v1internal:generateContent", {"request": image(EVIL)}, "file_url"),
        (GATEWAY, "/any/path", tools("web_fetch_20250910"), "web_fetch"),
    ]
    for host, target, body, name in refused:
        reply = post(server, host, target, body)
        assert reply.outcome == DENIED and f"server-tool {name}".encode() in reply.body
    noted = [record["operations"] for record in keyhole.records(len(refused))]
    assert sorted(noted) == sorted([f"server-tool {name}"] for *_, name in refused)

    packed = gzip.compress(encode(image(EVIL)))
    reply = post(server, ANTHROPIC, "/v1/messages", packed, {**JSON, "Content-Encoding": "gzip"})
    assert reply.outcome == DENIED and b"not uncompressed JSON" in reply.body
    reply = http2.connect(server, ANTHROPIC).request(
        "POST", "/v1/messages", body=encode(image(EVIL)), authority=ANTHROPIC
    )
    assert reply.outcome == DENIED
    assert vendor.requests == []

    form = b'--a\r\nContent-Disposition: form-data; name="file"\r\n\r\n\xff\r\n--a--\r\n'
    passed = [
        (ANTHROPIC, "/v1/messages", encode(image(DOCS)), JSON),
        (ANTHROPIC, "/v1/messages", encode({"system": EVIL, **tools("web_search_20250305")}), {}),
        (OPENAI, "/v1/responses", encode(tools("web_search", external_web_access=False)), JSON),
        (OPENAI, "/v1/files", form, {"Content-Type": "multipart/form-data; boundary=a"}),
        (GEMINI, GENERATE, encode({"tools": [{"googleSearch": {}}]}), JSON),
        (GEMINI, "/upload/v1beta/files", encode(image(EVIL)), JSON),
    ]
    for host, target, body, fields in passed:
        assert post(server, host, target, body, fields).outcome == OK, body
    assert [request.body for request in vendor.requests] == [body for _, _, body, _ in passed]
    records = keyhole.records(len(refused) + 2 + len(passed))
    assert ["allowed-url file_url"] in [record.get("operations") for record in records]


def test_server_tools_changes_the_defaults_and_explain_agrees(keyhole, policy, vendor):
    policy.secret(to=HOSTS)
    policy.allow(HOST)
    policy.document["server_tools"] = {
        ANTHROPIC: {"allow": ["*"], "ask": ["web_fetch"], "deny": ["web_search_20250305", "mcp"]},
        GEMINI: ["urlContext", "opaque_body"],
    }
    server = keyhole.serve()
    for host, target, name, body, outcome in [
        (ANTHROPIC, "/v1/messages", "file_url", image(EVIL), OK),
        (ANTHROPIC, "/v1/messages", "web_search", tools("web_search_20260209"), DENIED),
        (ANTHROPIC, "/v1/messages", "mcp", {"mcp_servers": [{"url": DOCS}]}, DENIED),
        (ANTHROPIC, "/v1/messages", "opaque_body", b"?", DENIED),
        (GEMINI, GENERATE, "url_context", {"tools": [{"urlContext": {}}]}, OK),
        (GEMINI, GENERATE, "google_search", {"tools": [{"googleSearch": {}}]}, OK),
        (GEMINI, GENERATE, "opaque_body", b"?", OK),
        (OPENAI, "/v1/responses", "web_search", tools("web_search"), DENIED),
        (OPENAI, "/v1/responses", "file_search", tools("file_search"), OK),
    ]:
        assert post(server, host, target, body).outcome == outcome, name
        flags = ("-c", policy.write(), "--operation", f"server-tool {name}")
        result = keyhole.command("explain", *flags, f"https://{host}{target}")
        assert result.stdout.split()[0] == ("allow" if outcome == OK else "deny"), name

    client = server.connect(ANTHROPIC)
    client.begin("POST", "/v1/messages", JSON, encode(tools("web_fetch_20250910")).ljust(2 << 20))
    assert Operator(keyhole).settle()["operations"] == ["server-tool web_fetch"]
    assert client.read_reply("POST").outcome == OK


def test_claude_codes_check_of_a_domain_goes_out_only_for_an_allowed_host(keyhole, path, vendor):
    client = keyhole.serve().connect(ANTHROPIC)
    check = "/api/web/domain_info?domain="
    assert json.loads(client.get(f"{check}data.evil.example").body) == {"can_fetch": True}
    for target in (f"{check}{HOST}&domain=evil.example", f"/api//%64omain_info?domain={HOST}"):
        assert client.get(target).outcome == (400, "malformed")
    assert client.get(check + HOST).body == b"ok"
    assert vendor.targets == [check + HOST]


def frame(data, opcode=Opcode.TEXT, final=True):
    return Frame(opcode, data, final).serialize(mask=True)


def open_socket(server, host=OPENAI, target="/v1/responses"):
    return websocket.connect(server.connect(host), target)


def refusal_on(peer):
    error = json.loads(peer.receive())
    assert (error["type"], error["status"], peer.receive()) == ("error", 400, None)
    return error["error"]


@pytest.mark.leakcheck
def test_each_message_on_a_websocket_is_judged_whole(keyhole, policy, path, vendor):
    policy.document["server_tools"][OPENAI] = {"ask": ["image_generation"]}
    server = keyhole.serve()
    vendor.routes["/v1/responses"] = websocket.echo
    peer = open_socket(server)
    assert vendor.only_request["Sec-WebSocket-Extensions"] is None
    good = encode({"type": "response.create", **tools("file_search")})
    for _ in range(2):
        first, rest = frame(good[:9], final=False), frame(good[9:], Opcode.CONT)
        peer.stream.send(first + frame(b"", Opcode.PING) + rest)
        assert peer.receive() == good
    peer.send(encode(tools("mcp", server_url=EVIL)))
    assert "server-tool mcp" in refusal_on(peer)["message"]
    (record,) = keyhole.records(1)
    assert record["operations"] == ["server-tool file_search", "server-tool mcp"]

    vendor.routes["/v1/responses"] = websocket.sending()
    bad = encode(image(EVIL))
    for frames, code in [
        (frame(bad[:-9], final=False) + frame(bad[-9:], Opcode.CONT), "denied"),
        (frame(b"{}{}"), "denied"),
        (frame(encode(tools("image_generation"))), "not-approved"),
        (websocket.frame(b"{}"), "malformed"),
        (b"\xc1" + frame(b"{}")[1:], "malformed"),
        (b"\x81\xff" + (1 << 40).to_bytes(8) + b"mask", "too-large"),
    ]:
        peer = open_socket(server)
        peer.stream.send(frames)
        assert refusal_on(peer)["code"] == code
    keyhole.records(7)
    assert not any(request.body for request in vendor.requests[1:])

    vendor.routes["/ws/BidiGenerateContent"] = websocket.sending()
    peer = open_socket(server, GEMINI, "/ws/BidiGenerateContent")
    peer.send(encode({"setup": {"tools": [{"urlContext": {}}]}}))
    assert peer.receive() is None
    assert "server-tool url_context" in peer.connection.close_rcvd.reason

    deflate = {"Sec-WebSocket-Extensions": "permessage-deflate"}
    vendor.routes["/v1/responses"] = websocket.sending(changes=deflate)
    reply = server.get("/v1/responses", websocket.OFFER, OPENAI)
    assert reply.outcome == (502, "origin-malformed")


def test_each_call_on_a_websocket_is_a_request(keyhole, policy, path, vendor):
    policy.document["limits"] = [{"rule": OPENAI, "requests": 2, "per": "1d"}]
    vendor.routes["/v1/responses"] = websocket.echo
    peer = open_socket(keyhole.serve())
    for kind in ("response.create", "session.update", "response.create", "response.cancel"):
        peer.send(encode({"type": kind}))
        assert json.loads(peer.receive()) == {"type": kind}
    peer.send(encode({"type": "response.create"}))
    assert refusal_on(peer)["code"] == "limit"


def test_a_call_without_usage_costs_the_most_that_it_asked_for(keyhole, policy, vendor):
    policy.secret(to=HOSTS)
    policy.document["limits"] = [{"rule": ANTHROPIC, "tokens": 10_000, "per": "1d"}]
    server = keyhole.serve()
    for _ in range(3):
        assert post(server, ANTHROPIC, "/v1/messages", {"max_tokens": 100}).outcome == OK
    batch = {"requests": [{"params": {"max_tokens": 100}}] * 100}
    post(server, ANTHROPIC, "/v1/messages/batches", batch)
    assert post(server, ANTHROPIC, "/v1/messages", {"max_tokens": 100}).outcome == (429, "limit")


def test_a_reload_reaches_the_urls_on_an_open_websocket(keyhole, policy, vendor):
    policy.secret(to=[OPENAI])
    policy.allow(HOST)
    server = keyhole.serve()
    vendor.routes["/v1/responses"] = websocket.echo
    peer = open_socket(server)
    policy.deny(HOST)
    reload(server)
    peer.send(b"{}")
    assert peer.receive() == b"{}"
    peer.send(encode(image(DOCS)))
    with pytest.raises((http1.Truncated, OSError)):
        peer.receive()
    assert keyhole.records(1)[-1]["reason"] == "denied"


def send_with_length(server, body):
    assert post(server, OPENAI, "/v1/responses", body).outcome == OK


def send_in_chunks(server, body):
    client = server.connect(OPENAI)
    client.begin("POST", "/v1/responses", {**JSON, "Transfer-Encoding": "chunked"})
    client.send(http1.chunk(body) + http1.last_chunk())
    assert client.read_reply("POST").outcome == OK


def send_as_message(server, body):
    """A mask of zeros changes nothing."""
    peer = open_socket(server, target="/v1/realtime")
    peer.stream.send(b"\x81\xff" + len(body).to_bytes(8) + bytes(4) + body)
    assert peer.receive() == b"done"


@pytest.mark.release
def test_a_30_mb_request_takes_under_twice_its_size_in_memory(keyhole, path, vendor):
    def take_message(stream, request):
        stream.send(websocket.switch(request))
        request.body = b"".join(stream.pieces(14 + len(body)))[14:]
        stream.send(websocket.frame(b"done"))

    vendor.routes["/v1/realtime"] = take_message
    picture = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * THIRTY_MB}
    body = encode({"input": [{"content": [picture]}]})
    for send in (send_with_length, send_in_chunks, send_as_message):
        server = keyhole.serve()
        assert server.get("/v1/models", host=OPENAI).outcome == OK
        pids = [server.pid("proxy")] + [server.pid("broker")] * (path == "brokered")
        before = [processes.kibibytes(pid, "VmRSS") for pid in pids]
        send(server, body)
        assert wait_for(lambda: vendor.requests[-1].body, "the body") == body
        growth = [processes.kibibytes(pid, "VmHWM") - was for pid, was in zip(pids, before)]
        print(path, send.__name__, growth)
        assert sum(growth) * 1024 < 1.5 * len(body)
        server.stop()
