"""
Features together: each place of a key with every set of the filter chain's checks, in both HTTP
versions on both sides. Each place has a host and each set a path, so one server has them all.
"""

import base64
import dataclasses
import itertools
import json

import h2.events
import pytest

from lab import aws, http1, http2
from lab.approvals import Operator
from lab.policy import random_value

pytestmark = pytest.mark.any_user

PLACES = {
    "header": "header:X-Api-Key",
    "basic": "header:Authorization",
    "query": "query:key",
    "path": "path:1",
    "form": "form:key",
    "json": "json:/variables/key",
    "aws": None,
    "captured": "header:Authorization",
}
CHECKS = ("deny", "graphql", "limit", "ask")  # in the chain's order
SETS = [each for size in range(len(CHECKS) + 1) for each in itertools.combinations(CHECKS, size)]
STATUS = {None: 200, "denied": 403, "foreign-credential": 403, "not-approved": 403, "limit": 429}
FOREIGN = "AKIASOMEBODYELSES0123456789"
TOKEN = random_value()
QUERY, MUTATION = "{ a }", "mutation { erase }"


def host_of(place):
    return f"{place}.example.com"


def folder_of(checks):
    return "-".join(checks) or "plain"


def rule_of(place, checks):
    return f"{host_of(place)}/*/{folder_of(checks)}/**"


def write_policy(policy):
    """Returns each place's secret."""
    keys = {}
    for place, spelling in PLACES.items():
        name, to = place.upper(), [host_of(place)]
        if spelling:
            keys[place] = policy.secret(name, to, [spelling])
        else:
            keys[place] = aws.add_secret(policy, name, services=["sqs"], to=to)

    def rules(check):
        return [rule_of(place, checks) for place in PLACES for checks in SETS if check in checks]

    policy.document["deny"] = rules("deny")
    policy.document["graphql_read_only"] = rules("graphql")
    policy.document["limits"] = [{"rule": r, "requests": 1, "per": "1h"} for r in rules("limit")]
    policy.document["ask"] = rules("ask")
    return keys


def compose(place, key, path, document):
    """A POST's target, fields and body, with `key` in that place."""
    target = f"/{key if place == 'path' else 'v1'}/{path}"
    fields = [("content-type", "application/json")]
    variables = {"key": key} if place == "json" else {}
    body = json.dumps({"query": document, "variables": variables}).encode()
    if place == "header":
        fields.append(("x-api-key", key))
    elif place == "basic":
        fields.append(("authorization", "Basic " + base64.b64encode(f"me:{key}".encode()).decode()))
    elif place == "captured":
        fields.append(("authorization", f"Bearer {key}"))
    elif place == "query":
        target += f"?key={key}"
    elif place == "form":
        fields = [("content-type", "application/x-www-form-urlencoded")]
        body = f"key={key}".encode()
    elif place == "aws":
        signed = aws.sign(key, "POST", target, fields, body, service="sqs")
        fields = [(name.lower(), value) for name, value in signed]
    return target, fields, body


def check_arrival(request, place, key, path):
    """The origin has the request that the agent would have sent if it had the real key."""
    if place == "aws":
        assert aws.find_fault(request, key) is None
    target, fields, body = compose(place, key.secret if place == "aws" else key.value, path, QUERY)
    assert (request.target, request.body) == (target, body)
    assert place == "aws" or all(request[name] == value for name, value in fields)
    assert key.placeholder not in repr(request)


def capture_token(agent, secret):
    """Returns a token that the secret gets, with the placeholder that the agent is given."""
    fields = [("authorization", f"Bearer {secret.placeholder}")]
    reply = agent.post("/token", fields, b"grant_type=client_credentials")()
    assert TOKEN not in reply.body.decode()
    placeholder = json.loads(reply.body)["access_token"]
    return dataclasses.replace(secret, value=TOKEN, placeholder=placeholder)


def echo(request):
    if request.target == "/token":
        return json.dumps({"access_token": TOKEN}).encode()
    return repr((request.start, request.fields, request.body)).encode()


def echo_in_http1(origin):
    """Returns the list of the requests that have come."""

    class Routes:
        def get(self, _path, _default):
            return lambda stream, request: stream.send(http1.reply(echo(stream.read_body(request))))

    origin.routes = Routes()
    return origin.requests


def echo_in_http2(origin):
    def serve(peer):
        while True:
            for event in peer.receive():
                if isinstance(event, h2.events.StreamEnded):
                    got = peer.messages[event.stream_id]
                    start = f"{got[':method']} {got[':path']} HTTP/2"
                    fields = [("host", got[":authority"]), *got.fields]
                    origin.requests.append(http1.Message(start, fields, got.body))
                    peer.reply(event.stream_id, echo(origin.requests[-1]))

    origin.handler = serve
    return origin.requests


class Http1Agent:
    def __init__(self, server, host):
        self.server, self.host, self.client = server, host, None

    def post(self, target, fields, body):
        """Returns a function that waits for the reply."""
        self.client = self.client or self.server.connect(self.host)
        self.client.begin("POST", target, fields, body)
        return self.read

    def read(self):
        reply = self.client.read_reply("POST")
        if reply["Connection"] == "close":
            self.client = None
        return reply


class Http2Agent:
    def __init__(self, server, host):
        self.peer, self.host = http2.connect(server, host), host

    def post(self, target, fields, body):
        number = self.peer.open(http2.request_fields("POST", target, fields, self.host), end=False)
        self.peer.send_data(number, body, end=True)
        return lambda: self.peer.whole(number)


class Case:
    """One place under one set of checks. `log` has the expected records, by host and path."""

    def __init__(self, place, checks, key, agent, operator, arrivals):
        self.place, self.checks, self.key = place, checks, key
        self.agent, self.operator, self.arrivals = agent, operator, arrivals
        self.rule = rule_of(place, checks)
        self.log = {}

    def play(self):
        # A GraphQL endpoint takes only JSON, and no parameters in its URL.
        if "deny" in self.checks or ("graphql" in self.checks and self.place in ("form", "query")):
            self.send("query", "denied", self.rule)
            return
        # No refusal may use up the limit of one request, and a check before "ask" gives no prompt.
        rule = self.rule if "ask" in self.checks else host_of(self.place)
        self.send("foreign", "foreign-credential", rule, key=FOREIGN)
        if "graphql" in self.checks:
            self.send("mutation", "denied", self.rule, document=MUTATION)
        if self.checks == ("limit", "ask"):
            self.send("declined", "not-approved", rule, answer=["--deny"])
        self.send("query", None, rule, answer=[] if "ask" in self.checks else None)
        if "limit" in self.checks:
            self.send("again", "limit", self.rule)

    def send(self, name, reason, rule, key=None, document=QUERY, answer=None):
        path, before = f"{folder_of(self.checks)}/{name}", len(self.arrivals)
        target, fields, body = compose(self.place, key or self.key.placeholder, path, document)
        read_reply = self.agent.post(target, fields, body)
        approval = None
        if answer is not None:
            [prompt] = self.operator.waiting(1)
            self.check_prompt(prompt, target, fields, body)
            assert len(self.arrivals) == before
            assert self.operator.answer(prompt, *answer) == 0
            approval = prompt["id"]

        reply = read_reply()
        assert reply.outcome == (STATUS[reason], reason), (self.rule, name, reply.body)
        assert len(self.arrivals) == before + (reason is None), (self.rule, name)
        if reason is None:
            check_arrival(self.arrivals[-1], self.place, self.key, path)
            self.operator.keyhole.check_output(reply.body.decode())
            assert TOKEN not in reply.body.decode()
        self.log[host_of(self.place), target.partition("?")[0]] = {
            "decision": "deny" if reason else "allow",
            "reason": reason,
            "status": STATUS[reason],
            "rule": rule,
            "approval": approval,
            "secrets": [] if reason else [self.place.upper()],
        }

    def check_prompt(self, prompt, target, fields, body):
        """It is the request as the agent sent it, so it has the placeholder and no real key."""
        expected = {
            "rule": self.rule,
            "url": f"https://{host_of(self.place)}{target}",
            "headers": [list(field) for field in fields],
            "body": body.decode(),
            "secrets": [self.place.upper()],
        }
        assert {name: prompt[name] for name in expected} == expected


@pytest.mark.parametrize("origin_version", [1, 2], ids="origin-http{}".format)
@pytest.mark.parametrize("agent_type", [Http1Agent, Http2Agent], ids=["http1", "http2"])
def test_each_place_works_with_each_set_of_checks(
    request, keyhole, policy, agent_type, origin_version
):
    if origin_version == 1:
        arrivals = echo_in_http1(request.getfixturevalue("origin"))
    else:
        arrivals = echo_in_http2(request.getfixturevalue("origin2"))
    keys = write_policy(policy)
    server, expected = keyhole.serve(), {}
    for place in PLACES:
        agent = agent_type(server, host_of(place))
        if place == "captured":
            keys[place] = capture_token(agent, keys[place])
            expected[host_of(place), "/token"] = {"captured": ["oauth:access_token"]}
        for checks in SETS:
            case = Case(place, checks, keys[place], agent, Operator(keyhole), arrivals)
            case.play()
            expected |= case.log

    records = keyhole.records(len(expected))
    assert len(records) == len(expected)
    for record in records:
        wanted = expected.pop((record["host"], record["path"]))
        assert {name: record.get(name) for name in wanted} == wanted, record
