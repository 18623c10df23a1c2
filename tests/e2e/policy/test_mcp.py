"""Rules on MCP, byte by byte. tests/unit has the odd messages, and clients/ the real programs."""

import base64
import gzip
import json
import shlex
import threading

import pytest

from lab import DEADLINE, HOST, http1, http2, reloading
from lab.approvals import Operator
from lab.job import shell

pytestmark = pytest.mark.any_user

OK = (200, None)
DENIED = (403, "denied")
ANSWERED = (200, "denied")
JSON = {"Content-Type": "application/json"}
EVENTS = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}
FETCH = {"Content-Type": "application/x-git-upload-pack-request", "Content-Encoding": "gzip"}
MIB = 1024 * 1024


def message(method, id=1, **params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).encode()


def call(name, **arguments):
    return message("tools/call", name=name, arguments=arguments)


def listing(*names, size=0):
    tools = [{"name": name, "description": "x" * size} for name in names]
    return json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}}).encode()


SEARCH, DELETE = call("search"), call("delete_project")


@pytest.fixture
def rules(policy):
    rules = {"allow": ["get_*", "search"], "ask": ["create_*"], "deny": ["get_secret"]}
    policy.document["mcp"] = {f"{HOST}/mcp": rules}
    return rules


def post(server, body, fields=JSON, target="/mcp", method="POST"):
    return server.connect().request(method, target, fields, body)


def error_in(reply):
    answer = json.loads(reply.body)
    return answer["id"], answer["error"]["code"], answer["error"]["message"]


@pytest.mark.leakcheck
def test_an_endpoint_takes_only_what_its_rules_permit(rules, keyhole, proxy, origin):
    reply = post(proxy, message("tools/call", 'a"b', name="delete_project"))
    assert (reply.outcome, reply["Content-Type"]) == (ANSWERED, "application/json")
    text = "keyhole refused this request (denied): no rule under mcp allows tool delete_project"
    assert error_in(reply) == ('a"b', -31403, text)
    [record] = keyhole.records(1)
    assert (record["decision"], record["operations"]) == ("deny", ["tool delete_project"])
    assert error_in(post(proxy, message("admin/erase", 7)))[:2] == (7, -32601)
    reply = http2.connect(proxy).request("POST", "/mcp", [("content-type", *JSON.values())], DELETE)
    assert error_in(reply) == (1, -31403, text)

    for body in [
        call("get_secret"),
        call("GET_SECRET"),
        message("prompts/get", name="search"),
        message("resources/read", uri="file:///a"),
        message("resources/subscribe", uri="file:///a"),
        message("subscriptions/listen", notifications={"resourceSubscriptions": ["file:///a"]}),
        message("completion/complete", ref={"type": "ref/prompt", "name": "a"}),
        message("tools/call", name="search", Name="delete_project"),
    ]:
        assert post(proxy, body).outcome == ANSWERED, body
    for fields in [
        {"Mcp-Name": "delete_project"},
        {"Mcp-Name": "search", "mcp_name": "delete_project"},
        {"Mcp-Name": "=?base64?ZGVsZXRl?="},
        {"Mcp-Method": "tools/list"},
    ]:
        assert post(proxy, SEARCH, JSON | fields).outcome == ANSWERED, fields
    client = proxy.connect()
    client.begin("POST", "/mcp", JSON | {"Transfer-Encoding": "chunked"})
    client.send(http1.chunk(SEARCH) + http1.last_chunk({"Mcp-Name": "delete_project"}))
    assert client.read_reply().outcome == ANSWERED
    for uris in (["file:///a"] * 1025, ["file:///" + "a" * 900] * 80):
        listen = message("subscriptions/listen", notifications={"resourceSubscriptions": uris})
        assert "over 1024 or 64 KiB" in error_in(post(proxy, listen))[2]
    assert post(proxy, SEARCH, target="/MCP/").outcome == ANSWERED
    for arguments in [
        (b"[%b]" % SEARCH,),
        (DELETE.replace(b'"id": 1, ', b""),),
        (gzip.compress(SEARCH), JSON | {"Content-Encoding": "gzip"}),
        (SEARCH, {"Content-Type": "application/json; charset=utf-7"}),
        (SEARCH, JSON, "/mcp?params[name]=delete_project"),
        (SEARCH, JSON, "/mcp", "PUT"),
        (None, {}, "/mcp?call=%7B%22method%22:%22tools/call%22%7D", "GET"),
        (None, {"Mcp-Method": "tools/call"}, "/mcp", "GET"),
        (None, UPGRADE, "/mcp", "GET"),
    ]:
        assert post(proxy, *arguments).outcome == DENIED, arguments
    assert post(proxy, None, JSON | {"Content-Length": 8 * MIB + 1}).outcome == (400, "too-large")
    assert origin.requests == []

    name = "=?base64?%s?=" % base64.b64encode("get_é".encode()).decode()
    allowed = [
        (message("initialize"), JSON, "/mcp?project=a"),
        (b'{"jsonrpc":"2.0","method":"notifications/initialized"}', JSON),
        (b'{"jsonrpc":"2.0","id":1,"result":{}}', JSON),
        (call("get_é"), JSON | {"Mcp-Method": "tools/call", "Mcp-Name": name}),
        (call("search", text="x" * 3 * MIB), JSON),
    ]
    assert [post(proxy, *arguments).outcome for arguments in allowed] == [OK] * len(allowed)
    assert [request.body for request in origin.requests] == [each[0] for each in allowed]

    rules["deny"].append("search")
    reloading.reload(proxy)
    assert post(proxy, SEARCH).outcome == ANSWERED


def test_the_rest_of_the_host_takes_everything_but_calls(rules, keyhole, proxy, origin):
    reply = post(proxy, DELETE, target="/messages")
    assert "not listed under mcp" in error_in(reply)[2]
    assert keyhole.records(1)[0]["operations"] == ["tool delete_project"]
    assert post(proxy, DELETE, target="/messages/?session_id=1").outcome == DENIED
    for body, fields, target, method in [
        (DELETE, {"Content-Type": "text/plain"}, "/messages", "PUT"),
        (b"[%b]" % DELETE, JSON, "/messages", "POST"),
        (DELETE.decode().encode("utf-16"), JSON, "/messages", "POST"),
        (gzip.compress(DELETE), JSON | {"Content-Encoding": "gzip"}, "/messages", "POST"),
        (gzip.compress(DELETE), FETCH | JSON, "/mcp/git-upload-pack", "POST"),
        (b"{}", {"Content-Type": "application/json; charset=utf-7"}, "/messages", "POST"),
        (b"{}", JSON | {"Mcp-Method": "tools/call"}, "/messages", "POST"),
        (None, {}, "/messages?method=tools/call", "GET"),
        (None, UPGRADE, "/socket", "GET"),
    ]:
        assert post(proxy, body, fields, target, method).outcome[1] == "denied", (body, fields)
    assert origin.requests == []

    # The method comes last, when the rest has long been passed on.
    client = proxy.connect()
    client.begin("POST", "/messages", JSON | {"Transfer-Encoding": "chunked"})
    client.send(http1.chunk(b'{"params": {"name": "delete_project"}' + b" " * 2 * MIB))
    client.send(http1.chunk(b', "method": "tools/call"}') + http1.last_chunk())
    assert client.read_reply().outcome == DENIED

    ordinary = [
        (json.dumps({"method": "card", "text": DELETE.decode()}).encode(), JSON, "/issues"),
        (message("eth_call"), JSON, "/rpc?method=get"),
        (json.dumps({"text": "x" * 9 * MIB}).encode(), JSON, "/upload"),
        (b"\x89PNG" + DELETE + bytes(9 * MIB), {}, "/upload"),
        (gzip.compress(b"0000"), FETCH, "/a.git/git-upload-pack"),
    ]
    assert [post(proxy, *arguments).outcome for arguments in ordinary] == [OK] * len(ordinary)
    assert [request.body for request in origin.completed] == [each[0] for each in ordinary]


@pytest.mark.leakcheck
def test_lists_lose_refused_tools_and_other_events_do_not_wait(rules, path, policy, proxy, origin):
    def names_in(text):
        return [tool["name"] for tool in json.loads(text)["result"]["tools"]]

    key = policy.secrets[0].value if policy.secrets else "key"
    many = [f"get_{number}" for number in range(40)]
    whole = listing("erase", *many, "get_secret", "create_issue", f"get_{key}", size=100_000)
    origin.routes["/mcp"] = http1.reply(whole, JSON)
    reply = post(proxy, message("tools/list"), JSON | {"Accept-Encoding": "gzip"})
    *names, last = names_in(reply.body)
    assert names == [*many, "create_issue"]
    assert (key in last) == (path == "direct")
    assert origin.only_request["Accept-Encoding"] == "identity"
    origin.routes["/mcp"] = http1.reply(listing("erase", "search"), JSON)
    reply = http2.connect(proxy).request("GET", "/mcp", [("range", "bytes=0-")])
    assert (names_in(reply.body), origin.requests[-1]["Range"]) == (["search"], None)
    origin.routes["/mcp"] = http1.reply(gzip.compress(listing("a")), {"Content-Encoding": "gzip"})
    assert post(proxy, message("tools/list")).outcome == (502, "origin-malformed")

    progress = b'id: 1\r\ndata: {"jsonrpc":"2.0","method":"notifications/progress"}\r\n\r\n'
    was_seen = threading.Semaphore(0)

    def stream_events(stream, request):
        stream.read_body(request)
        event = b"id: 2\ndata: %b\n\n" % listing("erase", "search")
        stream.send(http1.reply(None, EVENTS) + http1.chunk(progress + event[:70]))
        assert was_seen.acquire(timeout=DEADLINE)
        stream.send(http1.chunk(event[70:]) + http1.last_chunk())

    origin.routes["/mcp"] = stream_events
    for method, fields, body in [
        ("POST", JSON, message("tools/list")),
        ("GET", {"Last-Event-ID": "0"}, None),
    ]:
        client, text = proxy.connect(), b""
        client.begin(method, "/mcp", fields, body)
        pieces = client.body_pieces(client.read_head())
        while not text.startswith(progress):
            text += next(pieces)
        was_seen.release()
        text += b"".join(pieces)
        assert names_in(text.removeprefix(progress + b"id: 2\ndata: ")) == ["search"]


def test_a_long_url_is_not_read_again_for_each_operation(rules, policy, keyhole, path, origin):
    """Reading it for each key and each operation would take many minutes."""
    rules["resources"] = ["a:*"]
    policy.document["mcp"] |= {f"{HOST}/other/{number}": {} for number in range(30)}
    proxy, target = keyhole.serve(), "/mcp?" + "_" * 30_000
    origin.routes["/mcp"] = http1.reply(listing(*["a"] * 5000), JSON)
    uris = {"resourceSubscriptions": ["a:1"] * 1024}
    listen = message("subscriptions/listen", notifications=uris)
    assert post(proxy, listen, target=target).outcome == OK
    reply = post(proxy, message("tools/list"), target=target)
    assert json.loads(reply.body)["result"] == {"tools": []}


def ask(server, body, *flags, fields=JSON):
    """Returns the operations that the operator was asked about, and the reply."""
    client = server.connect()
    client.begin("POST", "/mcp", fields, body)
    return Operator(server.keyhole).settle(*flags)["operations"], client.read_reply()


def test_an_answer_covers_one_tool_and_a_no_is_a_json_rpc_error(rules, proxy, origin):
    operations, reply = ask(proxy, call("create_issue"), "--for-run")
    assert (operations, reply.outcome) == (["tool create_issue"], OK)
    assert post(proxy, call("create_issue", title="another")).outcome == OK
    operations, reply = ask(proxy, call("create_user"), "--deny")
    assert error_in(reply)[2] == "keyhole refused this request (not-approved): the operator said no"
    assert len(origin.requests) == 2


def test_under_a_plain_ask_rule_an_answer_covers_one_operation(keyhole, policy, path, origin):
    policy.document["ask"] = [f"POST {HOST}/mcp"]
    server = keyhole.serve()
    assert ask(server, message("initialize"), "--for-run")[0] == ["method initialize"]
    assert ask(server, b'{"method": "card"}', "--for-run")[0] == []
    assert post(server, message("initialize", 2)).outcome == OK
    assert post(server, b"plain text").outcome == OK
    assert ask(server, DELETE, "--deny")[0] == ["tool delete_project"]

    for body, fields in [
        (b"[%b]" % SEARCH, JSON),
        (b"[%b]" % SEARCH, JSON),
        (gzip.compress(DELETE), {"Content-Encoding": "gzip"}),
        (DELETE.replace(b":", b"/**/:"), JSON),
        (message("initialize"), JSON | {"Mcp-Method": "tools/call"}),
    ]:
        [operation], reply = ask(server, body, "--for-run", fields=fields)
        assert operation.startswith("method (unreadable") and reply.outcome == OK
    assert DELETE not in [request.body for request in origin.requests]


def test_learning_proposes_the_tools_that_were_called(keyhole, origin):
    sent = [("mcp", message("initialize")), ("mcp", SEARCH), ("idle", message("tools/list"))]
    curls = [f"curl -s --json {shlex.quote(b.decode())} https://{HOST}/{p}" for p, b in sent]
    result = shell(keyhole, ";".join(curls), "--learn")
    assert result.stdout == "ok" * 3
    expected = f'mcp:\n  "{HOST}/idle":\n  "{HOST}/mcp":\n    allow:\n      - "search"\n'
    assert expected in result.stderr
