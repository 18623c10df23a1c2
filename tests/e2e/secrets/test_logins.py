"""`keyhole login` with curl as the client, and what later runs do with the stored login."""

import contextlib
import fcntl
import os
import re
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from lab import DEADLINE, HOST, ORIGIN_IPV4, codings, http1, models, processes, store, wait_for
from lab.faults import small_disk
from lab.logins import AUTH_HOST, CLIENT, GRANT, MCP, MCP_URL, Issuer
from lab.logins import change_login, log_in_with_curl, login_arguments, stored_login

PRESET = ("--preset", MCP)
CALL = ("curl", "-sS", MCP_URL)


@pytest.fixture
def issuer(origin):
    instance = Issuer(origin)
    instance.guard("/mcp", http1.reply(b"served"))
    return instance


@pytest.mark.any_user
def test_a_preset_with_no_login_says_what_to_do(keyhole):
    for arguments, advice in [
        (("login", "anthropic"), "CLAUDE_CODE_OAUTH_TOKEN"),
        (("login", "gemini"), "keyhole secret set GEMINI_API_KEY"),
        (("login", "mcp=http://a.example.com/"), "mcp=https://"),
        (("login", "openai"), "needs codex"),
        (("logout", "github"), "no login is stored"),
        (("env", "--preset", "openai"), "keyhole login openai"),
        (("env", *PRESET), f"keyhole login mcp={HOST}/mcp"),
    ]:
        result = keyhole.command(*arguments, env={"PATH": str(keyhole.work)})
        assert result.returncode == 1 and advice in result.stderr, result


def test_the_client_has_only_placeholders_and_its_sandbox_is_deleted(
    keyhole, policy, dns, origin, issuer
):
    dns.zone["inside.example.com"] = ["127.0.0.1"]
    policy.secret("OTHER")
    origin.routes["/oauth.access"] = issuer.answer  # The server chooses the path.
    (keyhole.work / "project-file").touch()
    (temporary := keyhole.folder / "tmp").mkdir()
    script = f"""
        ls -A . {keyhole.work}; env; touch ~/left-behind left-behind
        curl -sS -d '{GRANT}' https://{AUTH_HOST}/oauth.access | tee reply
        token=$(grep -o '"refresh_token": "[^"]*' reply | cut -d'"' -f4)
        curl -sS -d "grant_type=refresh_token&refresh_token=$token" https://{AUTH_HOST}/token
        curl -sS -d '{GRANT}' https://inside.example.com/token
        echo; echo done; read line"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    arguments = login_arguments(keyhole, MCP, "--", "sh", "-c", script)
    child = keyhole.start(*arguments, env={"TMPDIR": str(temporary)}, text=True, **pipes)
    output = ""
    while not output.endswith("\ndone\n"):
        assert (line := child.stdout.readline()), output
        output += line
    wait_for(lambda: store.contents(keyhole), "the login")
    if os.getuid() == 0:
        for pid in (child.pid, processes.descendant_named(child.pid, "keyhole-proxy")):
            memory = processes.read_memory(pid).decode("latin-1")
            assert AUTH_HOST in memory
            issuer.check(memory)
    child.send_signal(signal.SIGINT)
    child.wait(DEADLINE)
    output += child.communicate()[0]

    assert child.returncode == 0 and "keyhole-capture-" in output, output
    assert "project-file" not in output and "OTHER=" not in output
    assert "address-blocked" in output
    assert "would spend the token" in output and issuer.refreshes == []
    issuer.check(output)
    files = [each for each in keyhole.folder.rglob("*") if each.is_file()]
    issuer.check("".join(each.read_text("latin-1") for each in files))
    assert not [*temporary.iterdir(), *keyhole.state.glob("homes/*")]
    assert not list(keyhole.state.glob("workspaces/*"))
    login = stored_login(keyhole)[1]
    assert (login["refresh_token"], login["client_id"]) == (issuer.refresh_token, CLIENT)


@pytest.mark.any_user
def test_a_login_goes_only_to_its_server_and_ends_with_logout(keyhole, policy, origin, issuer):
    log_in_with_curl(keyhole, flags=("-u", f"{CLIENT}:a%2Bb"))
    name = stored_login(keyhole)[0]
    failed = keyhole.command(*login_arguments(keyhole, MCP, "--", "true"))
    assert failed.returncode == 1 and "nothing was stored" in failed.stderr

    change_login(keyhole, refresh_at=0)
    policy.allow(HOST, AUTH_HOST)
    script = f"""
        curl -sS {MCP_URL}; curl -sS -H 'Origin: https://page.example.com' {MCP_URL}
        curl -sS -H 'Sec-Fetch-Site: cross-site' {MCP_URL}
        curl -sS https://{HOST}/revoke; curl -sS https://{AUTH_HOST}/mcp
        curl -sS -H "Authorization: Bearer ${name}" https://{HOST}/revoke"""
    result = keyhole.run("sh", "-c", script, flags=PRESET)
    assert result.stdout.startswith("served{}{}ok{}") and "secret-not-bound" in result.stdout
    assert result.stderr.startswith(f"keyhole: using the stored {name}\n")
    assert [each["Authorization"] for each in origin.requests[-4:]] == [None] * 4
    (refresh,) = issuer.refreshes
    assert refresh["resource"] == MCP_URL
    assert refresh["authorization"] == origin.requests[0]["Authorization"]

    other = keyhole.run(*CALL, flags=("--preset", f"{MCP}/other"))
    assert "needs a login" in other.stderr
    assert keyhole.command("logout", MCP).returncode == 0
    assert store.contents(keyhole) == {} and not list(keyhole.state.glob("logins/*"))


@pytest.mark.any_user
def test_ten_runs_share_one_refresh(keyhole, issuer):
    log_in_with_curl(keyhole)
    change_login(keyhole, refresh_at=0, expires_at=0)
    lock = keyhole.state / f"refresh-{stored_login(keyhole)[0]}.lock"
    issuer.steps["asked"] = lambda *_: not wait_for(lambda: waiters(lock) == 9, "nine to wait")
    arguments = keyhole.run_arguments(*CALL, flags=PRESET)
    runs = [keyhole.start(*arguments, stdout=subprocess.PIPE) for _ in range(10)]
    assert [each.communicate(timeout=3 * DEADLINE)[0] for each in runs] == [b"served"] * 10
    assert len(issuer.refreshes) == 1 and not issuer.is_revoked


@pytest.mark.any_user
def test_a_rejected_token_is_refreshed_once_for_all_instances(keyhole, issuer):
    log_in_with_curl(keyhole)
    servers = [keyhole.serve(*PRESET) for _ in range(2)]
    issuer.access_token = "withdrawn"
    for server in servers:
        assert [server.get("/mcp").outcome[0] for _ in range(2)] == [401, 200]
    assert len(issuer.refreshes) == 1


@pytest.mark.heavy
@pytest.mark.any_user
def test_an_outage_is_survived_and_a_lost_reply_is_reported(keyhole, issuer):
    log_in_with_curl(keyhole)
    change_login(keyhole, refresh_at=0)
    issuer.steps = {"asked": lambda stream, _: not stream.close()}
    assert keyhole.run(*CALL, flags=PRESET).stdout == "served"

    change_login(keyhole, expires_at=0)
    issuer.steps = {"rotated": lambda stream, _: not stream.close()}
    result = keyhole.run(*CALL, flags=PRESET)
    assert result.returncode == 125 and "`keyhole login` again" in result.stderr


@pytest.mark.any_user
def test_a_disk_that_fills_during_a_refresh_loses_nothing(keyhole, issuer):
    def fill(*_):
        with contextlib.suppress(OSError):
            (keyhole.state / "filler").write_bytes(bytes(256 * 1024))

    with small_disk(keyhole.state):
        log_in_with_curl(keyhole)
        change_login(keyhole, refresh_at=0, expires_at=0)
        issuer.steps = {"rotated": fill}
        keyhole.run(*CALL, flags=PRESET)
        assert len(issuer.refreshes) == 1
        assert stored_login(keyhole)[1]["refresh_token"] == issuer.refresh_token


def waiters(path):
    """How many processes wait for the lock on this file."""
    lines = Path("/proc/locks").read_text().splitlines()
    return sum("->" in line and f":{path.stat().st_ino} " in line for line in lines)


@contextlib.contextmanager
def locked(path):
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def descendants(pid):
    with contextlib.suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield int(child)
            yield from descendants(child)


class Refresh:
    """Each step starts a run, and holds its refresh at that point until the block ends."""

    def __init__(self, keyhole, issuer):
        self.keyhole, self.issuer = keyhole, issuer
        self.reached, self.released = threading.Event(), threading.Event()

    def start(self):
        arguments = self.keyhole.run_arguments(*CALL, flags=PRESET)
        return self.keyhole.start(*arguments, start_new_session=True)

    def pause(self, *_):
        self.reached.set()
        self.released.wait(DEADLINE)

    @contextlib.contextmanager
    def at_lock(self, path):
        with locked(path):
            run = self.start()
            wait_for(lambda: waiters(path), "the helper to wait")
            yield run

    @contextlib.contextmanager
    def at_server(self, **steps):
        self.issuer.steps = steps
        run = self.start()
        assert self.reached.wait(DEADLINE)
        yield run
        self.issuer.steps = {}
        self.released.set()

    def before_the_lock(self):
        return self.at_lock(self.keyhole.state / f"refresh-{stored_login(self.keyhole)[0]}.lock")

    def before_connecting(self):
        return self.at_lock(self.keyhole.state / "store.lock")

    def in_the_handshake(self):
        origin = self.issuer.origin

        def shake_hands(stream):
            del origin.shake_hands
            self.pause()
            origin.shake_hands(stream)

        origin.shake_hands = shake_hands
        return self.at_server()

    def once_asked(self):
        return self.at_server(asked=self.pause)

    def once_rotated(self):
        return self.at_server(rotated=self.pause)

    def within_the_reply(self):
        def send_halves(stream, reply):
            stream.send(reply[:-20])
            self.pause()
            stream.send(reply[-20:])
            return True

        return self.at_server(rotated=send_halves)

    @contextlib.contextmanager
    def before_saving(self):
        path = self.keyhole.state / "store.lock"
        with contextlib.ExitStack() as stack:
            with self.once_rotated() as run:
                stack.enter_context(locked(path))
            wait_for(lambda: waiters(path), "the helper to wait")
            yield run


UNSENT = [Refresh.before_the_lock, Refresh.before_connecting]
SENT = [
    *(Refresh.in_the_handshake, Refresh.once_asked, Refresh.once_rotated),
    *(Refresh.within_the_reply, Refresh.before_saving),
]
MAIN_STEPS = [Refresh.before_connecting, Refresh.once_rotated, Refresh.before_saving]


@pytest.mark.parametrize(
    "kill, number, steps",
    [
        (os.killpg, signal.SIGKILL, MAIN_STEPS),
        pytest.param(os.kill, signal.SIGKILL, UNSENT + SENT, marks=pytest.mark.heavy),
        pytest.param(os.killpg, signal.SIGKILL, UNSENT + SENT, marks=pytest.mark.heavy),
        pytest.param(os.killpg, signal.SIGHUP, UNSENT + SENT, marks=pytest.mark.heavy),
    ],
)
@pytest.mark.any_user
def test_a_kill_at_any_step_of_a_refresh_logs_nobody_out(keyhole, issuer, kill, number, steps):
    log_in_with_curl(keyhole)
    for step in steps:
        change_login(keyhole, refresh_at=0, expires_at=0)
        before = len(issuer.refreshes)
        with step(Refresh(keyhole, issuer)) as run:
            others = list(descendants(run.pid))
            connector = processes.descendant_named(run.pid, "keyhole-connector")
            kill(run.pid, number)
            assert run.wait(DEADLINE) == -number
            wait_for(lambda: not processes.is_running(connector), "the connector to end")
        wait_for(lambda: not any(map(processes.is_running, others)), "the helper to end")
        assert len(issuer.refreshes) - before == (step in SENT), step
        assert stored_login(keyhole)[1]["refresh_token"] == issuer.refresh_token, step
    assert keyhole.run(*CALL, flags=PRESET).stdout == "served" and not issuer.is_revoked


@pytest.mark.heavy
@pytest.mark.parametrize("removal", ["logout", "secret"])
@pytest.mark.any_user
def test_a_refresh_does_not_bring_a_removed_login_back(keyhole, issuer, removal):
    log_in_with_curl(keyhole)
    change_login(keyhole, refresh_at=0, expires_at=0)
    name = stored_login(keyhole)[0]
    with Refresh(keyhole, issuer).once_rotated() as run:
        if removal == "logout":
            remover = keyhole.start("logout", MCP)
            wait_for(lambda: waiters(keyhole.state / f"refresh-{name}.lock"), "logout to wait")
        else:
            (remover := keyhole.start("secret", "rm", name)).wait(DEADLINE)
    run.wait(DEADLINE)
    assert remover.wait(DEADLINE) == 0 and store.contents(keyhole) == {}


@pytest.mark.any_user
def test_a_key_wins_and_calls_to_chatgpt_are_inspected_in_zstd(keyhole, authority, dns, origin):
    dns.zone.update(dict.fromkeys(("auth.openai.com", "chatgpt.com"), [ORIGIN_IPV4]))
    origin.context = authority.server_context(("auth.openai.com", "chatgpt.com"))
    issuer, path = Issuer(origin), "/backend-api/codex/responses"
    issuer.guard(path, models.openai_responses_over_http)
    log_in_with_curl(keyhole, "openai", "https://auth.openai.com/oauth/token")
    server = keyhole.serve("--preset", "openai")
    variables = keyhole.command("env", "-c", keyhole.policy.write(), "--preset", "openai").stdout
    placeholder = re.search("keyhole-placeholder-[0-9a-f]+", variables)[0]
    fields = {**models.JSON, "Authorization": f"Bearer {placeholder}", "Content-Encoding": "zstd"}

    def post(body, target=path):
        return server.connect("chatgpt.com").request("POST", target, fields, body).outcome

    call = b'{"model": "m", "input": []}'
    assert post(codings.zstd(call)) == (200, None)
    assert (origin.requests[-1].body, origin.requests[-1]["Content-Encoding"]) == (call, None)
    sent = len(origin.requests)
    tool = b'{"tools": [{"type": "mcp", "server_url": "https://a.example.com"}]}'
    for body in (codings.zstd(tool), codings.zstd(call)[:-1], call):
        assert post(body) == (403, "denied")
    assert post(codings.zstd(b" " * 2**20) * 5) == (400, "too-large")
    assert post(codings.zstd(call), "/backend-api/conversation") == (403, "not-allowed")
    assert len(origin.requests) == sent

    store.put(keyhole, "CODEX_API_KEY", issuer.refresh_token[::-1])
    result = log_in_with_curl(keyhole, "openai", "https://auth.openai.com/oauth/token")
    assert "runs use the stored CODEX_API_KEY ahead of this login" in result.stderr
    result = keyhole.run("true", flags=("--preset", "openai"))
    assert "using the stored CODEX_API_KEY (ahead of KEYHOLE_LOGIN_OPENAI)" in result.stderr
    keyhole.policy.document.setdefault("secrets", {})["KEYHOLE_LOGIN_OPENAI"] = {}
    result = keyhole.run("true", flags=("--preset", "openai"))
    assert "using the stored KEYHOLE_LOGIN_OPENAI (ahead of CODEX_API_KEY)" in result.stderr
