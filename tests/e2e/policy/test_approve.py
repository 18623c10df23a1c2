"""`keyhole approve`: the dialogue on a terminal, and the forms for scripts."""

import base64
import json
import os
import pty
import re
import termios

import pytest
from lab import DEADLINE, HOST, OTHER_HOST, wait_for
from lab.job import Output, output_of

PROMPT = "answer> "
IDLE = "Waiting for requests"
HOSTILE = (
    "\x1b[2J\x1b]0;title\x07\rrequest  | GET https://harmless.example/\x08\x7f\x9b31m\x85"
    "\u202e\u2066\u200b\u2028\u3164\ufe01\U000e0041"
)


class Operator(Output):
    """`keyhole approve` on a terminal of its own, which does not echo."""

    def __init__(self, keyhole, columns=80, **variables):
        master, slave = pty.openpty()
        super().__init__(master)
        termios.tcsetwinsize(slave, (24, columns))
        modes = termios.tcgetattr(slave)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        self.process = keyhole.start("approve", env=variables, **streams)
        os.close(slave)

    def type(self, text):
        os.write(self.descriptor, text.encode())

    def enter(self, line, until=PROMPT):
        self.type(line + "\n")
        return self.until(until)

    def quit(self):
        self.type("q\n")
        assert self.process.wait(DEADLINE) == 0
        os.close(self.descriptor)


@pytest.fixture(autouse=True)
def asking(policy, origin):
    policy.allow(HOST)
    policy.document["ask"] = [f"POST {HOST}"]


def waiting(keyhole):
    lines = output_of(keyhole.command("approve", "--list", "--json")).splitlines()
    return [json.loads(line) for line in lines]


def post(server, target, fields=(), body=b"x"):
    client = server.connect()
    client.begin("POST", target, fields, body)
    return client


def held(keyhole, server, target, *arguments):
    """The client, and the request as a script sees it."""
    client = post(server, target, *arguments)
    found = wait_for(lambda: [e for e in waiting(keyhole) if e["url"].endswith(target)], target)
    return client, found[0]


def status_of(client):
    return client.read_reply("POST").status


def test_each_key_answers_the_request_on_screen_of_instances_old_and_new(keyhole, policy):
    secret = policy.secret()
    early = keyhole.serve()
    first, _ = held(keyhole, early, "/first?a=b", {"Authorization": secret.placeholder}, b"hello")
    second, _ = held(keyhole, early, "/second")
    operator = Operator(keyhole)
    screen = operator.until(PROMPT)
    for row in [
        "sandbox  | serve",
        f"request  | POST https://{HOST}/first?a=b",
        "secrets  | KEY",
        f"headers  | Authorization: {secret.placeholder}",
        "body     | hello",
    ]:
        assert row in screen.split("\r\n")
    assert " left, 1 more waiting" in screen and "\x1b" not in screen

    # Enter alone is no answer, and neither is a word that only starts like one.
    for line in ("", "yy", "refuse"):
        assert "send this request, once" in operator.enter(line)
    assert "/second" in operator.enter("s")
    assert "refused" in operator.enter("n", until=IDLE)
    assert status_of(second) == 403
    assert "/first" in operator.enter("")
    assert "approved once" in operator.enter("y", until=IDLE)
    assert status_of(first) == 200

    late = keyhole.serve()
    third = post(late, "/third")
    assert "/third" in operator.until(PROMPT)
    assert "approved for this run" in operator.enter("r", until=IDLE)
    assert [status_of(third), status_of(post(late, "/third"))] == [200, 200]

    post(late, "/fourth")
    operator.until(PROMPT)
    operator.quit()
    assert len(waiting(keyhole)) == 1
    actors = [line["by"]["pid"] for line in keyhole.audit_lines() if line.get("by")]
    assert actors[:3] == [operator.process.pid] * 3


def test_what_was_typed_for_one_request_never_approves_another(keyhole):
    server = keyhole.serve()
    one, two, three = (held(keyhole, server, target)[0] for target in ("/one", "/two", "/three"))
    operator = Operator(keyhole)
    operator.until(PROMPT)
    assert "/two" in operator.enter("y\ny")
    assert status_of(one) == 200
    assert "approved" not in operator.enter("?")

    # The agent swaps the request as the operator is about to answer.
    operator.type("q")
    two.close()
    screen = operator.until(PROMPT)
    assert "was withdrawn" in screen and "/three" in screen
    operator.enter("")
    assert "Answer again" in operator.enter("y")
    assert len(waiting(keyhole)) == 1
    operator.enter("y", until=IDLE)
    assert status_of(three) == 200

    post(server, "/four")
    operator.until(PROMPT)
    server.stop()
    assert "was withdrawn" in operator.until(IDLE)
    operator.quit()


@pytest.mark.any_user
def test_a_long_method_does_not_hide_the_host(keyhole, policy):
    policy.document["unknown"] = "ask"
    method, url = "GET-docs.example.com" + "-" * 300, "https://unknown.example.com/x"
    # Only HTTP/2 takes methods that are not known ones.
    job = keyhole.start(*keyhole.run_arguments("curl", "-s", "--http2", "-X", method, url))
    wait_for(lambda: waiting(keyhole), "the request")
    operator = Operator(keyhole, columns=70)
    assert f"request  | {url}" in operator.until(PROMPT)
    operator.enter("n", until=IDLE)
    operator.quit()
    assert job.wait(DEADLINE) == 0


def test_the_agents_text_stays_behind_the_gutter_and_every_cut_is_said(keyhole):
    server = keyhole.serve()
    forged = "Request aaaaaaaaaa: approved once. "
    text = f"{HOSTILE}\n{forged * 5}\n{'漢' * 50}\n" + "line\n" * 20 + "the end"
    fields = {"X-Note": "\x9b2J\t" + forged * 3, "User-Agent": "smuggled"}
    held(keyhole, server, "/" + "a" * 300 + "/tail", fields, text.encode())
    held(keyhole, server, "/binary", (), b"\xff\x00hidden")
    operator = Operator(keyhole, columns=70)

    cut = operator.until(PROMPT)
    assert "(request cut: 4 of 6 rows" in cut and "1 routine header not shown" in cut
    assert f"rows shown, {len(text.encode())} bytes in all)" in cut
    assert "You have not seen all" in cut
    assert any(row.startswith("request  | POST") for row in cut.split("\r\n")[-23:])
    whole = operator.enter("v")
    for part in ("/tail", "smuggled", "the end"):
        assert part in whole and part not in cut
    assert "You have not seen all" not in whole
    ours = r"$|Request \w+, held by|That was request|\(request cut|y once|\w+ left"
    for row in whole.split("\r\n"):
        assert all(" " <= character <= "~" for character in row.replace("漢", "")), row
        assert len(row) + row.count("漢") < 70, row
        assert re.match(r"[a-z ]{9}[|+] ", row) or re.match(ours, row), row

    cut = operator.enter("s")
    assert "8 bytes of binary data" in cut and "You have not seen all" in cut
    assert r"body     | \xff\x00hidden" in operator.enter("v")
    operator.quit()

    operator = Operator(keyhole, LANG="C")
    assert operator.until(PROMPT).isascii()
    operator.quit()
    for flags in (["--list"], ["--list", "--json"]):
        lines = output_of(keyhole.command("approve", *flags)).split("\n")
        assert all(line.isascii() and line.isprintable() for line in lines)
    first, second = waiting(keyhole)
    assert first["body"] == text
    assert (second["body"], base64.b64decode(second["body_base64"])) == (None, b"\xff\x00hidden")


def test_routine_headers_cannot_hide_an_upload(keyhole):
    held(keyhole, keyhole.serve(), "/x", [("Accept", "stolen " * 40)] * 20)
    operator = Operator(keyhole)
    screen = operator.until(PROMPT)
    assert "Accept: stolen" in screen and "You have not seen all" in screen
    operator.quit()


def test_the_prompt_says_when_no_allow_rule_covers_the_request(keyhole, policy):
    policy.document["ask"] = ["POST *"]
    server = keyhole.serve()
    clients = [held(keyhole, server, "/allowed")[0], server.connect(OTHER_HOST)]
    clients[1].begin("POST", "/elsewhere")
    operator = Operator(keyhole)
    assert "no allow rule" not in operator.until(PROMPT)
    assert "no allow rule covers this" in operator.enter("s")
    assert [each["allow_rule_covers"] for each in waiting(keyhole)] == [True, False]
    operator.quit()


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_colour_honours_no_color(keyhole, no_color, is_coloured):
    operator = Operator(keyhole, TERM="xterm", NO_COLOR=no_color)
    assert ("\x1b[" in operator.until(IDLE)) == is_coloured
    operator.quit()


def test_a_script_answers_by_id(keyhole):
    server = keyhole.serve()
    for flags, status in [([], 200), (["--deny"], 403), (["--for-run"], 200)]:
        client, request = held(keyhole, server, "/x", {"X-Note": "a: b"})
        assert ["X-Note", "a: b"] in request["headers"] and request["pid"] == server.process.pid
        titles, row = output_of(keyhole.command("approve", "--list")).splitlines()
        assert row.startswith(request["id"])
        assert row[titles.index("REQUEST") :] == f"POST https://{HOST}/x"

        assert keyhole.command("approve", "--sandbox", "other", request["id"]).returncode == 1
        assert keyhole.command("approve", *flags, request["id"]).returncode == 0
        assert status_of(client) == status
    again = keyhole.command("approve", request["id"])
    assert again.returncode == 1 and "no request" in again.stderr
    assert status_of(post(server, "/x")) == 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs a terminal"),
        (["--json"], "--json needs --list"),
        (["--deny"], "--deny needs a request's ID"),
        (["--list", "--for-run"], "--for-run needs a request's ID"),
        (["--deny", "--for-run", "a"], "contradict"),
        (["a", "--deny"], "unexpected argument '--deny'"),
        (["--all"], "unknown flag"),
    ],
)
def test_bad_usage_answers_nothing(keyhole, arguments, message):
    result = keyhole.command("approve", *arguments, input="y\n")
    assert result.returncode == 2 and message in result.stderr
