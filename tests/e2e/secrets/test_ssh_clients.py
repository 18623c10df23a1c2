"""What git and ssh are given: keyhole's host key, a way to the proxy, and commit signing."""

import hashlib
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab import DEADLINE, HOST, namespace, tickets
from lab.approvals import Operator
from lab.daemons import ordinary_home
from lab.git import IDENTITY, git
from lab.job import output_of, shell
from lab.keyhole import SYSTEM_PATH, Keyhole
from lab.listeners import write_identity
from lab.project import write
from lab.sshd import USER, Sshd, make_key, ssh_agent

PORT = 22022
ACCOUNT = f"{USER}@{HOST}:{PORT}"
SIGNING = "git@git-signing.keyhole.invalid"
GIT = f"git {shlex.join(IDENTITY)}"
COMMIT = f"git init -q . && {GIT} commit -q --allow-empty -m one"


@pytest.fixture
def sshd(server_folder):
    with Sshd(server_folder, port=PORT).running() as server:
        yield server


def add_keys(policy, sshd, kind="ed25519"):
    """One that logs in and one that signs, whose public half is returned. The server lists both."""
    login, signing = policy.folder / "login", policy.folder / "signing"
    sshd.authorize(make_key(login, kind))
    sshd.authorize(public := make_key(signing, kind))
    policy.document["ssh"] = {ACCOUNT: {"host_keys": [sshd.host_key], "allow": ["cat", "whoami"]}}
    policy.document["secrets"] = {
        "LOGIN": {"to": [f"ssh://{ACCOUNT}"], "file": str(login)},
        "SIGNING": {"sign_commits": True, "file": str(signing)},
    }
    return public


def verify(keyhole, public, kind="commit", name="HEAD", folder=None):
    write(signers := keyhole.folder / "signers", f"me {public}\n")
    setting = f"gpg.ssh.allowedSignersFile={signers}"
    git("-C", folder or keyhole.work, "-c", setting, f"verify-{kind}", name)


def outside(keyhole, script):
    environment = {"PATH": SYSTEM_PATH, "HOME": str(keyhole.home)}
    options = {"capture_output": True, "text": True, "timeout": DEADLINE}
    return subprocess.run(["sh", "-c", script], cwd=keyhole.work, env=environment, **options)


def test_commits_and_tags_are_signed_under_run_and_nothing_else_is(keyhole, policy):
    """The host's ssh-keygen needs an account. The sandbox gets one even if the user has none."""
    with ordinary_home():
        public = make_key(key := policy.folder / "signing")
    output_of(keyhole.command("secret", "set", "SIGNING", input=key.read_text()))
    policy.document.update(secrets={"SIGNING": {"sign_commits": True}}, presets=["github"])
    git("init", "--quiet", keyhole.work)
    script = f"""
        {GIT} commit -q --allow-empty -m one && {GIT} tag -sm tag v1 || exit
        echo "me {public}" >/tmp/signers
        git -c gpg.ssh.allowedSignersFile=/tmp/signers log --format=%G?
        git ls-remote --get-url git@github.com:a/b
        echo a file | ssh {SIGNING} sign || ssh {SIGNING} id
    """
    result = shell(keyhole, script)
    assert (result.returncode, result.stdout) == (255, "G\nhttps://github.com/a/b\n"), result.stderr
    assert "only a commit or a tag" in result.stderr and "only signs commits" in result.stderr
    with ordinary_home():
        verify(keyhole, public)
        verify(keyhole, public, "tag", "v1")

    commit = subprocess.check_output(["git", "cat-file", "commit", "HEAD"], cwd=keyhole.work)
    digest = hashlib.sha512(re.sub(rb"gpgsig .*\n( .*\n)*", b"", commit)).hexdigest()
    signed, tagged, *refused = keyhole.records(4)
    assert signed["operations"] == [f"sign commit {digest[:32]} {commit.decode()[:45]}"]
    assert (signed["decision"], signed["secrets"]) == ("allow", ["SIGNING"])
    assert tagged["operations"][0].startswith("sign tag ")
    assert [(each["decision"], each["secrets"]) for each in refused] == [("deny", [])] * 2


@pytest.mark.any_user
def test_keys_of_an_ssh_agent_serve_a_client_with_a_ticket(keyhole, policy, sshd, authority):
    public = add_keys(policy, sshd, "rsa")
    files = [policy.folder / name for name in ("login", "signing")]
    listings = [subprocess.check_output(["ssh-keygen", "-lf", each], text=True) for each in files]
    for secret, listing in zip(policy.document["secrets"].values(), listings):
        secret["ssh_agent"] = listing.split()[1]
        del secret["file"]
    # The server's own key is on file, as it would be in the user's known_hosts.
    write(known := keyhole.folder / "known", sshd.known_hosts_line(HOST))
    write(roots := keyhole.folder / "roots.pem", authority.pem.decode())
    ssh = f'ssh -F "$KEYHOLE_SSH_CONFIG" -oUserKnownHostsFile={known} -oBatchMode=yes -p{PORT}'
    with ssh_agent(keyhole, *files):
        server = keyhole.serve("--tickets", *write_identity(keyhole.folder, authority))
        ticket = tickets.issue(keyhole)
        flags = ("--listen", f"https://{server.listen}", "--folder", keyhole.folder / "any name")
        settings = output_of(keyhole.command("env", "-c", policy.write(), *flags, input=ticket))
        assert "no tunnel" in outside(keyhole, f"{settings}{ssh} {HOST} whoami").stderr
        unset = outside(keyhole, f"{settings}unset HTTPS_PROXY; {ssh} {HOST} whoami")
        assert "HTTPS_PROXY: is not set" in unset.stderr
        settings += f"export SSL_CERT_FILE={roots}\n"
        trace = f"strace -fo trace -s999 -e trace=execve {ssh} {HOST} whoami"
        assert output_of(outside(keyhole, f"{settings}{COMMIT} && {trace}")) == f"{USER}\n"
        assert "407" in outside(keyhole, f"{settings.replace(ticket, 'x')}{ssh} {HOST} id").stderr
    verify(keyhole, public)
    trace = (keyhole.work / "trace").read_text()
    assert '"base64"' in trace and ticket not in trace
    assert tickets.basic(ticket, "keyhole")["Proxy-Authorization"][6:] not in trace

    result = outside(keyhole, settings + COMMIT)
    assert result.returncode and "SIGNING could not be loaded" in result.stderr
    assert "secret SIGNING: no ssh-agent answers" in server.output


@pytest.mark.any_user
@pytest.mark.usefixtures("server_folder")  # ssh and ssh-keygen need an account, which it gives.
def test_a_signature_can_need_approval_and_a_commit_has_a_limit(keyhole, policy):
    public = make_key(key := policy.folder / "signing")
    policy.document["secrets"] = {"SIGNING": {"sign_commits": True, "file": str(key)}}
    policy.document["ask"] = [f"tcp://{SIGNING[4:]}:22"]
    server, operator = keyhole.serve(), Operator(keyhole)
    settings = output_of(keyhole.command("env", "-c", policy.write(), "--listen", server.listen))

    def commit(size, *answer):
        script = f"git init -q; yes words | head -c{size} | {GIT} commit -q --allow-empty -F-"
        with ThreadPoolExecutor() as pool:
            result = pool.submit(outside, keyhole, settings + script)
            operator.settle(*answer)
            return result.result()

    assert commit(9, "--deny").returncode != 0
    assert "up to 16 MiB" in commit(17 << 20).stderr
    output_of(commit(3 << 20))
    verify(keyhole, public)
    assert [bool(each["secrets"]) for each in keyhole.records(3)] == [False, False, True]


def test_a_guest_of_the_gateway_needs_only_the_files(keyhole, team, red, sshd):
    public = add_keys(red.policy, sshd, "ecdsa")
    team.serve()
    flags = ("-c", team.folder / "red.yaml", "--gateway", "--folder", keyhole.folder / "env")
    result = keyhole.command("env", *flags)
    folder = Path(re.search(r"may need (\S+) as its /etc/ssh/ssh_known_hosts", result.stderr)[1])
    write(resolver := keyhole.folder / "resolv.conf", f"nameserver {red.router}\n")
    with namespace.replaced_file("/etc/resolv.conf", resolver), namespace.visiting("red"):
        output_of(outside(keyhole, result.stdout + COMMIT))
        with namespace.replaced_file("/etc/ssh", folder.parent):
            assert output_of(outside(keyhole, f"ssh -p{PORT} {HOST} whoami")) == f"{USER}\n"
    verify(keyhole, public)


def test_a_run_by_way_of_the_service_logs_in_and_signs(keyhole, team, sshd, authority):
    public = add_keys(team.policy("agents"), sshd)
    server = team.serve("--tickets", *write_identity(keyhole.folder, authority))
    (keyhole.folder / "laptop").mkdir()
    laptop = Keyhole(keyhole.binary, keyhole.folder / "laptop", authority)
    write(ticket := laptop.home / "ticket", tickets.issue(keyhole, "ana", "agents"), 0o600)
    git("init", "--quiet", laptop.work)
    flags = ("--via", f"https://{server.listen}", "--ticket", ticket)
    try:
        result = shell(laptop, f"{COMMIT} && ssh -p{PORT} {HOST} whoami", *flags)
    finally:
        laptop.finish()
    assert output_of(result) == f"{USER}\n"
    verify(keyhole, public, folder=laptop.work)


@pytest.mark.any_user
def test_the_policy_decides_what_clients_are_given(keyhole, policy):
    def set_up(*flags, **secrets):
        policy.document.update(secrets=secrets, presets=["github"])
        return keyhole.command("env", "-c", policy.write(), *flags)

    def known_hosts(result):
        return Path(re.search(r"may need (\S+_known_hosts) as", result.stderr)[1]).read_text()

    key = {"to": ["ssh://git@github.com", "ssh://me@[2001:db8::1]:2222"], "file": "key"}
    result = set_up(KEY=key)
    assert "GIT_SSH_COMMAND" in output_of(result) and "gpg" not in result.stdout
    remote = outside(keyhole, result.stdout + "git ls-remote --get-url git@github.com:a/b")
    assert output_of(remote) == "git@github.com:a/b\n"
    first, second = map(str.split, known_hosts(result).splitlines())
    assert (first[0], second[0], first[1:]) == ("github.com", "[2001:db8::1]:2222", second[1:])
    write(seed := keyhole.folder / "seed", "A" * 43 + "=\n", 0o600)
    assert first[2] not in known_hosts(set_up("--seed", seed, KEY=key))

    settings = output_of(set_up(KEY={"to": ["ssh://git@github.com/a/b"], "file": "key"}))
    kept = ["git@github.com:a/b", "git@github.com:a/b.git", "ssh://git@github.com/a/b"]
    remotes = " ".join([*kept, "git@github.com:a/c", "ssh://git@github.com/a/b-docs"])
    used = outside(keyhole, f"{settings}for r in {remotes}; do git ls-remote --get-url $r; done")
    assert used.stdout.split() == [*kept, "https://github.com/a/c", "https://github.com/a/b-docs"]

    signing = {"sign_commits": True, "file": "key"}
    result = set_up(KEY=signing)
    assert known_hosts(result) == f"{SIGNING[4:]} {first[1]} {first[2]}\n"
    assert "GIT_SSH_COMMAND" not in result.stdout
    assert "KEY already signs commits" in set_up(KEY=signing, OTHER=signing).stderr
    assert "two protocols" in set_up(KEY={**signing, "to": [HOST]}).stderr
    assert "needs ssh:// rules" in set_up(KEY={"ssh_agent": True, "to": [HOST]}).stderr
    assert "ssh cannot take a path" in set_up("--folder", keyhole.folder / "5%", KEY=key).stderr

    later = keyhole.folder / "later.yaml"
    for source, again in [({"store": "KEY"}, "store: KEY"), ({"ssh_agent": "a"}, "ssh_agent: b")]:
        write(later, f"secrets: {{LATER: {{sign_commits: true, {again}}}}}")
        assert "cannot widen" in set_up("-c", later, KEY={"to": key["to"], **source}).stderr
