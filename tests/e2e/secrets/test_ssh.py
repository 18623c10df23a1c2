"""git, ssh and scp with no key of their own, against OpenSSH's server."""

import contextlib
import hashlib
import json
import os
import pty
import shlex
import signal
import subprocess
import termios
import threading

import paramiko
import pytest
import yaml

from lab import DEADLINE, HOST, http1, namespace, wait_for
from lab.approvals import Operator
from lab.git import IDENTITY, git
from lab.job import Output, refusal_to_start, shell
from lab.reloading import reload
from lab.sshd import USER, Sshd, make_key

PORT = 22022
ACCOUNT = f"{USER}@{HOST}:{PORT}"


@pytest.fixture
def sshd(server_folder):
    # An ordinary user's sshd cannot give a terminal to the group tty, and gives up if there is one.
    groups = server_folder / "group"
    groups.write_text("root:x:0:\n")
    with namespace.replaced_file("/etc/group", groups):
        with Sshd(server_folder, port=PORT).running("RekeyLimit=2M") as server:
            yield server


def add_key(policy, sshd, name="KEY", path="", options=""):
    file = policy.folder / name
    sshd.authorize(make_key(file), options)
    entry = {"to": [f"ssh://{ACCOUNT}{path}"], "file": str(file)}
    policy.document.setdefault("secrets", {})[name] = entry


def set_rules(policy, sshd, **rules):
    policy.document["ssh"] = {ACCOUNT: {"host_keys": [sshd.host_key], **rules}}


def write_known_hosts(keyhole, text):
    path = keyhole.home / ".ssh/known_hosts"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def make_repository(sshd, name):
    git("init", "--quiet", "--bare", "--initial-branch=main", sshd.home / name)
    git("-C", sshd.home / name, "config", "receive.advertisePushOptions", "true")
    sshd.own_files()


def branches(sshd, name="app.git"):
    return sorted(each.name for each in (sshd.home / name / "refs/heads").iterdir())


def commands(keyhole):
    records = [each for each in keyhole.records() if each["method"] == "SSH"]
    return [(each["decision"], each["path"], *each.get("operations", ())) for each in records]


class Laptop:
    """Clients outside any sandbox, with what `keyhole env` gives them."""

    def __init__(self, keyhole, server):
        self.folder = keyhole.work
        arguments = ["-c", keyhole.policy.write(), "--listen", server.listen]
        settings = keyhole.command("env", *arguments, "--folder", keyhole.folder / "env")
        assert settings.returncode == 0, settings.stderr
        self.settings = settings.stdout
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(keyhole.home)}

    def start(self, script, **options):
        alone = "GIT_SSH_COMMAND+=' -oUserKnownHostsFile=none -oIdentityFile=none -oBatchMode=yes'"
        ssh = f'{alone}; ssh() {{ eval "command $GIT_SSH_COMMAND" -p{PORT} \'"$@"\'; }}'
        git = f'git() {{ command git {shlex.join(IDENTITY)} "$@"; }}'
        options = {**dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE), **options}
        line = ["bash", "-c", "\n".join((self.settings, ssh, git, script))]
        return subprocess.Popen(line, cwd=self.folder, env=self.environment, text=True, **options)

    def run(self, script):
        child = self.start(script)
        output, errors = child.communicate("", timeout=DEADLINE)
        return child.returncode, output, errors

    def refusal(self, script):
        status, output, errors = self.run(script)
        assert status != 0 and not output, (output, errors)
        return errors


def test_git_clones_and_pushes_under_run_with_no_key_and_no_prompt(keyhole, policy, sshd):
    add_key(policy, sshd)
    make_repository(sshd, "app.git")
    # The server prefers another type, and only the hash of its name is on file.
    known = write_known_hosts(keyhole, sshd.known_hosts_line(HOST, "ecdsa"))
    subprocess.run(["ssh-keygen", "-Hf", known], check=True, capture_output=True)
    script = f"""
        set -e; cd /tmp; git init -q -b main one; cd one
        head -c 3000000 /dev/urandom >data; git add data; git {shlex.join(IDENTITY)} commit -qm one
        git push -q ssh://{ACCOUNT}/~/app.git main
        GIT_TRACE_PACKET=/tmp/trace git clone -q ssh://{ACCOUNT}/~/app.git ../two
        cmp data ../two/data; grep -q '< version 2' /tmp/trace
        ssh -p{PORT} {HOST} id
    """
    result = shell(keyhole, script)
    assert result.returncode == 255, result.stderr
    assert "keyhole: denied: no rule under ssh allows command id" in result.stderr
    assert commands(keyhole) == [
        ("allow", "/~/app.git/git-receive-pack"),
        ("allow", "/~/app.git/git-receive-pack", "push refs/heads/main"),
        ("allow", "/~/app.git/git-upload-pack"),
        ("deny", f"/~{USER}", "command id"),
    ]
    advice = keyhole.command("log", "--suggest", keyhole.audit).stdout
    assert yaml.safe_load(advice) == {"ssh": {ACCOUNT: {"allow": ["id"]}}}
    fetch = next(each for each in keyhole.records() if each["path"] == "/~/app.git/git-upload-pack")
    assert (fetch["scheme"], fetch["secrets"], fetch["rule"]) == (
        "ssh",
        ["KEY"],
        f"ssh://{ACCOUNT}",
    )


@pytest.mark.any_user
def test_pushes_follow_the_rules_under_git(keyhole, policy, sshd):
    add_key(policy, sshd)
    set_rules(policy, sshd)
    rules = {"create": ["new*"], "delete": ["new*"], "ask": ["main"], "options": ["ci.skip"]}
    policy.document["git"] = {f"{HOST}/~/app": rules}
    for name in ("app.git", "other.git"):
        make_repository(sshd, name)
    laptop, operator = Laptop(keyhole, keyhole.serve()), Operator(keyhole)
    commit = "head -c 300000 /dev/urandom >data; git add data; git commit -qm more"
    setup = f"git init -q; git remote add origin ssh://{ACCOUNT}/~/app.git; {commit}"
    assert laptop.run(f"{setup}; git push -q origin HEAD:refs/heads/new") == (0, "", "")
    # Another process has to know that the first created it.
    assert laptop.run(f"{commit}; git push -q origin HEAD:new") == (0, "", "")

    hook = sshd.home / "app.git/hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho not today; exit 1\n")
    hook.chmod(0o755)
    errors = laptop.refusal("git push origin HEAD:refs/heads/newer")
    assert "remote: not today" in errors and "pre-receive hook declined" in errors
    hook.unlink()

    errors = laptop.refusal(f"{commit}; git push origin HEAD:new HEAD:refs/heads/x")
    assert "[remote rejected] HEAD -> x (keyhole: denied: no rule under git allows push" in errors
    for answer, expected in ((("--deny",), ["new"]), ((), ["main", "new"])):
        push = laptop.start("git push origin HEAD:refs/heads/main")
        assert operator.settle(*answer)["operations"] == ["push refs/heads/main"]
        errors = push.communicate(timeout=DEADLINE)[1]
        assert (branches(sshd), "[remote rejected]" in errors) == (expected, bool(answer))

    # A deletion has no pack, and git keeps its side open.
    assert "[remote rejected]" in laptop.refusal("git push origin :main")
    assert laptop.run("git push -q -o ci.skip origin :new") == (0, "", "")
    assert branches(sshd) == ["main"]
    assert laptop.run("git archive --remote=origin main | tar t") == (0, "data\n", "")
    other = f"ssh://{ACCOUNT}/~/other.git"
    assert "no entry under git names" in laptop.refusal(f"git ls-remote {other}")
    lfs = f"ssh {HOST} git-lfs-authenticate app.git download"
    assert laptop.run(lfs) == (0, "{}\n", "")


@pytest.mark.any_user
def test_a_host_that_https_may_only_read_takes_no_push(keyhole, policy, sshd):
    add_key(policy, sshd)
    set_rules(policy, sshd)
    policy.allow(f"GET {HOST}")
    make_repository(sshd, "app.git")
    laptop = Laptop(keyhole, keyhole.serve())
    assert laptop.run(f"git clone -q ssh://{ACCOUNT}/~/app.git .")[0] == 0
    errors = laptop.refusal("git commit -qm one --allow-empty; git push origin HEAD")
    assert "no entry under git names" in errors and branches(sshd) == []


@pytest.mark.any_user
def test_a_deny_rule_for_a_repository_holds_over_ssh(keyhole, policy, sshd):
    add_key(policy, sshd)
    set_rules(policy, sshd)
    policy.document["git"] = {f"{HOST}/~/*": {"push": ["*"]}}
    policy.deny(f"{HOST}:443/~/secret.git/**")
    make_repository(sshd, "app.git")
    laptop = Laptop(keyhole, keyhole.serve())
    assert laptop.run(f"git ls-remote ssh://{ACCOUNT}/~/app.git") == (0, "", "")
    for program in ("upload-pack", "upload-archive", "receive-pack"):
        errors = laptop.refusal(f"ssh {HOST} \"git-{program} '~/Secret.git/'\"")
        assert "a deny rule covers it" in errors


def test_git_lfs_goes_to_https_beside_a_deploy_key(keyhole, policy, origin, sshd):
    add_key(policy, sshd, path="/acme/app", options='command="git-receive-pack app.git"')
    set_rules(policy, sshd)
    policy.allow(HOST)
    make_repository(sshd, "app.git")
    batches = []

    def has_them_all(stream, request):
        batches.append(stream.read_body(request).body)
        stream.send(http1.reply(batches[-1], {"Content-Type": "application/json"}))

    origin.routes["/acme/app.git/info/lfs/objects/batch"] = has_them_all
    script = f"""
        set -e; cd /tmp; git init -q -b main one; cd one; git lfs install --local
        git config lfs.locksverify false; git lfs track data; echo large >data; git add .
        git {shlex.join(IDENTITY)} commit -qm one
        git push -q ssh://{ACCOUNT}/acme/app.git main
    """
    result = shell(keyhole, script)
    assert branches(sshd) == ["main"], result.stderr
    assert hashlib.sha256(b"large\n").hexdigest().encode() in batches[0]


def test_commands_and_copies_pass_where_a_rule_allows_them(keyhole, policy, sshd):
    add_key(policy, sshd)
    allowed = ["cat", "printenv **", "echo out; echo err >&2; exit 7", "scp -t *"]
    set_rules(policy, sshd, allow=allowed, sessions=["sftp"])
    data = os.urandom(6_000_000)
    (keyhole.work / "data").write_bytes(data)
    script = f"""
        ssh -p{PORT} -oRekeyLimit=2M -MNf -S /tmp/master {HOST}
        s="ssh -S /tmp/master {HOST}"
        for n in 1 2; do $s cat <data | (sleep 0.3; sha256sum) & done; wait
        $s 'echo out; echo err >&2; exit 7' 2>/tmp/errors; echo $? $(cat /tmp/errors)
        ssh -p{PORT} -A -oSetEnv=EXTRA=1 {HOST} printenv EXTRA SSH_AUTH_SOCK USER
        scp -P{PORT} data {HOST}:new && scp -O -P{PORT} data {HOST}:old
        $s 'printenv; touch escaped'; $s </dev/null; $s -tt cat; $s -s other
        ssh -p{PORT} root@{HOST} cat
        ssh -p{PORT} -W {HOST}:{PORT} {HOST}
        ssh -p{PORT} -oExitOnForwardFailure=yes -R 9000:{HOST}:{PORT} {HOST} -N
        ssh-keyscan -t ed25519 -p{PORT} {HOST} >&2
        $s -O exit
    """
    result = shell(keyhole, script)
    digest = hashlib.sha256(data).hexdigest()
    assert result.stdout == f"{digest}  -\n" * 2 + f"out\n7 err\n{USER}\n", result.stderr
    assert (sshd.home / "new").read_bytes() == (sshd.home / "old").read_bytes() == data
    assert not (sshd.home / "escaped").exists()
    assert [each[2:] for each in commands(keyhole) if each[0] == "deny"] == [
        ("command printenv; touch escaped",),
        ("session shell",),
        ("command cat", "session terminal"),
        ("session other",),
        ("command cat",),
        ("forward port",),
        ("forward port",),
    ]
    assert "has the user root on this host" in result.stderr
    assert "session shell. git needs no shell" in result.stderr
    assert f"[{HOST}]:{PORT} ssh-ed25519 " in result.stderr and sshd.host_key not in result.stderr


@pytest.mark.any_user
def test_a_shell_waits_for_approval_and_ends_when_its_rule_goes(keyhole, policy, sshd):
    add_key(policy, sshd)
    set_rules(policy, sshd, sessions={"ask": ["shell"]})
    server = keyhole.serve()
    laptop, operator = Laptop(keyhole, server), Operator(keyhole)
    refused = laptop.start(f"ssh -T {HOST}")
    assert operator.settle("--deny")["operations"] == ["session shell"]
    assert refused.wait(DEADLINE) == 255 and "the operator said no" in refused.communicate()[1]

    master, slave = pty.openpty()
    termios.tcsetwinsize(master, (30, 90))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    client = laptop.start(f"ssh {HOST}", start_new_session=True, **streams)
    operator.settle()
    screen = Output(master)
    screen.until("$ ")
    os.write(master, b"while stty size; do sleep 0.1; done\n")
    screen.until("30 90")
    termios.tcsetwinsize(master, (40, 100))
    os.killpg(client.pid, signal.SIGWINCH)
    screen.until("40 100")

    set_rules(policy, sshd)
    reload(server)
    screen.until("keyhole: denied")
    assert client.wait(DEADLINE) == 255
    os.close(master)
    os.close(slave)


@pytest.mark.any_user
def test_a_server_that_is_not_known_gets_no_login(keyhole, policy, sshd):
    add_key(policy, sshd)
    policy.document["ssh"] = {ACCOUNT: {"allow": ["true"]}}
    server = keyhole.serve()
    laptop = Laptop(keyhole, server)
    right = sshd.known_hosts_line(HOST)
    cases = {
        "": "is in neither known_hosts nor the policy",
        f"[{HOST}]:{PORT} {make_key(keyhole.folder / 'other')}\n": "this may be another server",
        f"{right}@revoked {right}": "is marked @revoked",
    }
    for text, message in cases.items():
        write_known_hosts(keyhole, text)
        reload(server)
        errors = laptop.refusal(f"git ls-remote ssh://{ACCOUNT}/~/app.git")
        assert "keyhole: origin-untrusted: the host key of" in errors and message in errors
    assert "publickey" not in sshd.log.read_text()

    write_known_hosts(keyhole, right)
    reload(server)
    assert laptop.run(f"ssh {HOST} true") == (0, "", "")
    sshd.authorized_keys.write_text("")
    assert "could not log in with the key KEY" in laptop.refusal(f"ssh {HOST} true")


def test_a_run_that_could_write_known_hosts_does_not_start(keyhole, policy, sshd):
    add_key(policy, sshd)
    (keyhole.home / ".ssh").mkdir()
    (keyhole.home / ".ssh/known_hosts").symlink_to(keyhole.work / "known")
    (keyhole.work / "known").write_text(sshd.known_hosts_line(HOST))
    assert "known_hosts" in refusal_to_start(keyhole)


@pytest.mark.any_user
def test_each_repository_gets_its_own_deploy_key(keyhole, policy, sshd):
    for name in ("one", "two"):
        add_key(policy, sshd, name.upper(), f"/acme/{name}", f'command="echo {name}"')
    set_rules(policy, sshd, allow=["*"])
    laptop = Laptop(keyhole, keyhole.serve())
    for name in ("one", "two"):
        fetch = f"ssh {HOST} \"git-upload-pack 'acme/{name}.git'\""
        assert laptop.run(fetch) == (0, f"{name}\n", "")
    for command in ("git-upload-pack 'acme/three.git'", "id"):
        assert "secret-not-bound" in laptop.refusal(f'ssh {HOST} "{command}"')


@pytest.mark.any_user
def test_a_later_file_gives_an_earlier_key_no_more(keyhole, policy, sshd):
    add_key(policy, sshd)
    later = keyhole.folder / "later.yaml"
    for rules in ("sessions: [shell]", f"host_keys: [{sshd.host_key}]"):
        later.write_text(f'ssh: {{"{ACCOUNT}": {{{rules}}}}}')
        result = keyhole.command("check", "-c", policy.write(), "-c", later)
        assert result.returncode == 2 and "cannot widen a secret" in result.stderr

    # An entry under git narrows a key that may push anywhere, and widens one that may not.
    entry = f"git: {{{HOST}/acme/app: {{push: [main]}}}}"
    later.write_text(entry)
    assert keyhole.command("check", "-c", policy.write(), "-c", later).returncode == 0
    policy.allow(f"GET {HOST}")
    for text in (entry, f"allow: [{HOST}]"):
        later.write_text(text)
        result = keyhole.command("check", "-c", policy.write(), "-c", later)
        assert result.returncode == 2 and "cannot widen a secret" in result.stderr


@pytest.mark.any_user
def test_a_client_that_does_not_read_holds_the_server_back(keyhole, policy, sshd):
    add_key(policy, sshd)
    # Errors that trickle make libssh widen the window that they share with the output.
    flood = "for n in $(seq 400); do head -c 100000 /dev/zero; echo >&2; done; touch done"
    set_rules(policy, sshd, allow=[flood])
    laptop = Laptop(keyhole, keyhole.serve())
    client = laptop.start(f"exec 3<&0; ssh -n {HOST} '{flood}' | (read -r <&3; wc -c)")
    wait_for(lambda: "Starting session" in sshd.log.read_text(), "the command")
    with pytest.raises(subprocess.TimeoutExpired):
        client.wait(2)
    assert not (sshd.home / "done").exists()
    assert client.communicate("\n", timeout=DEADLINE)[0] == "40000000\n"


@pytest.mark.any_user
def test_a_yes_to_the_connection_is_no_yes_to_a_command(keyhole, policy, sshd):
    add_key(policy, sshd)
    set_rules(policy, sshd, allow=["kill -TERM $$"], ask=["id"])
    policy.document["ask"] = [f"tcp://{HOST}:{PORT}"]
    laptop, operator = Laptop(keyhole, keyhole.serve()), Operator(keyhole)
    client = laptop.start(f"ssh -v {HOST} 'kill -TERM $$'")
    assert operator.settle()["method"] == "CONNECT"
    assert "rtype exit-signal" in client.communicate(timeout=DEADLINE)[1]
    client = laptop.start(f"ssh {HOST} id")
    assert operator.settle()["method"] == "CONNECT"
    assert operator.settle("--deny")["operations"] == ["command id"]
    assert client.communicate(timeout=DEADLINE)[0] == ""


def tunnel(server):
    client = server.dial()
    assert client.tunnel(f"{HOST}:{PORT}").outcome == (200, None)
    return client.socket


def log_in(server):
    """A client that can do what OpenSSH's does not."""
    transport = paramiko.Transport(tunnel(server))
    transport.start_client(timeout=DEADLINE)
    transport.auth_none(USER)
    return transport


def start(transport, command):
    channel = transport.open_session()
    channel.settimeout(DEADLINE)
    channel.exec_command(command)
    return channel


@pytest.mark.any_user
def test_another_client_gets_signals_and_refusals_and_is_held_to_the_limits(keyhole, policy, sshd):
    add_key(policy, sshd)
    waiting = "trap 'echo caught; exit' TERM; echo ready; while sleep 0.1; do :; done"
    set_rules(policy, sshd, allow=[waiting, "printenv DISPLAY"])
    policy.document["git"] = {f"{HOST}/app": {"push": ["main"]}}
    make_repository(sshd, "app.git")
    server = keyhole.serve()
    with log_in(server) as transport:
        channel = start(transport, waiting)
        assert channel.recv(100) == b"ready\n"
        message = paramiko.Message(paramiko.common.cMSG_CHANNEL_REQUEST)
        message.packet.seek(1)
        message.add_int(channel.remote_chanid).add("signal", False, "TERM")
        transport._send_user_message(message)
        assert channel.recv(100) == b"caught\n"

        channel = transport.open_session()
        channel.request_x11()
        channel.exec_command("printenv DISPLAY")
        assert channel.recv_exit_status() == 1
        with pytest.raises(paramiko.ChannelException):
            transport.open_channel("direct-streamlocal@openssh.com")

        # It does not wait for the server's refs, and sends no EOF after its pack.
        channel = start(transport, "git-receive-pack 'app.git'")
        line = f"{'0' * 40} {'1' * 40} refs/heads/x\0report-status"
        channel.sendall(f"{len(line) + 4:04x}{line}0000PACK")
        assert b"ng refs/heads/x keyhole: denied" in channel.makefile().read()
    wait_for(lambda: any(each["method"] != "SSH" for each in keyhole.records()), "its last record")
    refused = [each[2] for each in commands(keyhole) if each[0] == "deny"]
    assert refused == ["forward x11", "forward other", "push refs/heads/x"]

    with log_in(server) as transport:
        channels = [transport.open_session() for _ in range(10)]
        with pytest.raises(paramiko.ChannelException):
            transport.open_session()
        channels[0].out_window_size = 8_000_000

        def overrun():
            with contextlib.suppress(OSError, EOFError):
                channels[0].sendall(bytes(8_000_000))

        threading.Thread(target=overrun, daemon=True).start()
        wait_for(lambda: not transport.is_active(), "the end of a client that overran its window")


@pytest.mark.any_user
def test_a_client_that_never_logs_in_is_dropped(keyhole, policy, sshd):
    add_key(policy, sshd)
    policy.timeouts(head="1s")
    client = tunnel(keyhole.serve())
    client.sendall(b"SSH-2.0-silent\r\n")
    while client.recv(4096):
        pass
    assert [each["reason"] for each in keyhole.records(1)] == ["timeout"]


def test_a_tenant_of_the_gateway_logs_in_with_its_own_key(keyhole, team, red, sshd):
    add_key(red.policy, sshd)
    set_rules(red.policy, sshd, allow=["echo *"])
    team.serve()
    address = red.look_up(HOST)
    options = [
        "-F/dev/null",
        "-oStrictHostKeyChecking=no",
        "-oUserKnownHostsFile=/dev/null",
        "-oIdentityFile=none",
    ]
    with namespace.visiting("red"):
        line = ["ssh", *options, f"-p{PORT}", f"{USER}@{address}", "echo hello"]
        result = subprocess.run(line, capture_output=True, text=True, timeout=DEADLINE)
    assert result.stdout == "hello\n", result.stderr
    assert {each["sandbox"] for each in keyhole.records(2)} == {red.interface}


@pytest.mark.any_user
def test_a_keys_port_is_not_taken_for_a_raw_tunnel(keyhole, policy):
    policy.document["secrets"] = {"KEY": {"to": ["ssh://git@github.com"], "file": "key"}}
    explain = ("explain", "-c", policy.write(), "--json", "tcp://github.com:22")
    assert json.loads(keyhole.command(*explain).stdout)["secrets"] == ["KEY"]
    policy.allow("ssh://git@github.com")
    assert "only in a secret's" in keyhole.command("check", "-c", policy.write()).stderr


@pytest.mark.any_user
def test_explain_reads_githubs_presets_as_narrowing_a_key(keyhole, policy):
    policy.secret("GITHUB_TOKEN")
    del policy.document["secrets"]["GITHUB_TOKEN"]["to"]
    rules = ["ssh://git@github.com", "ssh://git@ssh.github.com:443"]
    policy.document["secrets"]["KEY"] = {"to": rules, "file": "key"}
    policy.document["ssh"] = {"git@github.com": {"allow": ["info"]}}

    def allows(preset, url, operation=None, *flags):
        flags += ("--operation", operation) if operation else ()
        result = keyhole.command("explain", "-c", policy.write(), "--preset", preset, *flags, url)
        assert result.returncode in (0, 1), result.stderr
        return result.returncode == 0

    for account in rules:
        app, other = f"{account}/acme/app.git", f"{account}/acme/other"
        assert allows("github", other) and not allows("github", app, "push topic")
        write = "github-write=acme/app"
        assert allows(write, app) and not allows(write, other)
        assert not allows(write, app, "push topic")
        assert allows(write, app, "push topic", "--push", "topic")
    assert not allows("github", app, "push topic", "--allow", "github.com")
    assert allows("github", rules[0], "command info")
    assert not allows("github", rules[0], "command id")
