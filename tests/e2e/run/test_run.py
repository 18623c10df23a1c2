"""`keyhole run`: the gateway, the process, the environment and the file view."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from lab import DEADLINE, HOST, ORIGIN_IPV4, ORIGIN_IPV6, OTHER_HOST, namespace, processes, wait_for
from lab.job import PYTHON, Output, descendants, output_of, python, refusal_to_start, shell

URL = f"https://{HOST}/v1"


# The gateway

CLIENTS = {
    "curl": f'curl -fsS -H "Authorization: Bearer $KEY" {URL}',
    "curl with the system's bundle": f'env -i curl -fsS -H "Authorization: Bearer $KEY" {URL}',
    "git": f'git -c http.extraHeader="Authorization: Bearer $KEY" ls-remote {URL}',
    "python": f"""{PYTHON} -c 'import os, urllib.request as r
r.urlopen(r.Request("{URL}", headers={{"Authorization": "Bearer " + os.environ["KEY"]}}))'""",
    "node": f"""node -e 'fetch("{URL}", {{headers: {{Authorization: "Bearer " + process.env.KEY}}}})
.then(reply => process.exit(reply.ok ? 0 : 1))'""",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_real_client_sends_the_placeholder_and_the_origin_gets_the_key(
    keyhole, policy, origin, client
):
    secret = policy.secret()
    origin.routes["/v1/info/refs"] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
    result = shell(keyhole, CLIENTS[client])
    assert (result.returncode, result.stderr) == (0, "")
    assert origin.requests[0]["Authorization"] == f"Bearer {secret.value}"
    assert re.fullmatch("work-[0-9a-f]{6}", keyhole.records(1)[0]["sandbox"])


def test_several_workers_serve_one_sandbox(keyhole, policy, origin):
    policy.secret()
    script = f"for i in 1 2 3 4 5 6; do {CLIENTS['curl']} & done; wait"
    assert output_of(shell(keyhole, script, "--workers", "3")) == "ok" * 6


def test_refused_name_is_never_resolved_and_the_suggested_flag_allows_it(keyhole, origin, dns):
    result = shell(keyhole, f"for i in 1 2 3; do curl -sSi {URL}; done; echo last >&2")
    assert result.stdout.count("not-allowed") >= 3 and not dns.queries and not origin.requests
    before, summary = result.stderr.splitlines()
    assert before == "last" and f"refused GET {URL}: not-allowed (and 2 more" in summary

    flags = shlex.split(summary[summary.index("--allow") :])
    assert output_of(keyhole.run("curl", "-fsS", URL, flags=flags)) == "ok"


def test_summary_keeps_the_commands_text_as_text(keyhole, policy):
    policy.allow(f"GET {HOST}/other")
    summary = keyhole.run("curl", "-s", f"https://{HOST}/it's$(id)").stderr
    flag, rule = shlex.split(summary[summary.index("--allow") :])
    assert (flag, rule) == ("--allow", f"GET {HOST}/it%27s%24%28id%29")


def test_summary_is_bounded_and_the_log_is_complete(keyhole):
    result = keyhole.run("curl", "-s", "http://host[1-30].example.com/")
    lines = result.stderr.splitlines()
    assert len(lines) == 9 and "22 more in the audit log" in lines[-1]
    assert len(keyhole.records()) == 30


@pytest.mark.parametrize(
    "address", [ORIGIN_IPV4, f"[{ORIGIN_IPV6}]", "169.254.169.254", "10.0.0.5"]
)
def test_any_address_leads_to_the_proxy(keyhole, origin, decoys, address):
    reply = output_of(keyhole.run("curl", "-gsSi", f"http://{address}/"))
    assert "keyhole-reason: not-allowed" in reply.lower() and not origin.connections


def test_port_of_a_rule_is_served_and_stays_free_on_localhost(keyhole, policy, origin):
    origin.listen(ORIGIN_IPV4, 8443)
    origin.listen(ORIGIN_IPV4, 9443)
    policy.allow(f"{HOST}:8443")
    script = f"""
import socket, urllib.request
own = socket.create_server(("127.0.0.1", 8443))
socket.create_connection(("localhost", 8443))
own.accept()
print(urllib.request.urlopen("https://{HOST}:8443/").read().decode())
print(socket.socket().connect_ex(("{ORIGIN_IPV4}", 9443)) != 0)
"""
    assert python(keyhole, script).split() == ["ok", "True"]
    assert len(origin.connections) == 1


NO_WAIT = pytest.mark.not_under("gvisor", reason="libc's own read() fails under Debian 12's runsc")


@pytest.mark.parametrize("options", ["", pytest.param("use-vc", marks=NO_WAIT)])
def test_every_name_has_a_made_up_address_over_udp_and_tcp(keyhole, dns, options):
    script = f"RES_OPTIONS={options} getent ahostsv4 {OTHER_HOST} made-up.invalid"
    lines = output_of(shell(keyhole, script)).splitlines()
    assert len(lines) == 6 and all(line.startswith("198.19.") for line in lines)
    assert not dns.queries


def test_command_cannot_change_the_network(keyhole):
    result = shell(keyhole, "PATH=$PATH:/usr/sbin ip link set lo down")
    assert re.search("Operation not permitted|Permission denied", result.stderr)


# The process


@pytest.mark.not_under(
    "gvisor", "vm", reason="the seccomp filter is on the runner, outside the guest"
)
def test_command_has_the_callers_ids_and_no_privileges(keyhole):
    lines = output_of(keyhole.run("cat", "/proc/self/status")).splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert status["Uid"] == [str(os.getuid())] * 4 and status["Gid"] == [str(os.getgid())] * 4
    for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "SigBlk", "SigIgn"):
        assert int(status[name][0], 16) == 0, name
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])


@pytest.mark.not_under("gvisor", "vm", reason="namespaces of two kernels cannot be compared")
def test_command_has_namespaces_of_its_own(keyhole):
    links = [f"/proc/self/ns/{kind}" for kind in "user net mnt pid ipc uts cgroup".split()]
    inside = output_of(keyhole.run("readlink", *links)).split()
    assert len(inside) == len(links) and not set(inside) & set(map(os.readlink, links))


@pytest.mark.not_under("gvisor", reason="the guest's /proc/sys is not the host's")
def test_kernel_settings_are_not_writable_even_for_root(keyhole):
    script = "find /proc/sys/kernel/core_pattern /proc/sys/vm -writable"
    assert output_of(shell(keyhole, script)) == ""


@pytest.mark.not_under("gvisor", "vm", reason="a guest's namespaces are its own kernel's")
def test_only_an_ordinary_user_may_nest_user_namespaces(keyhole):
    is_root = os.stat("/proc/sys").st_uid == os.geteuid()
    assert (keyhole.run("unshare", "--user", "true").returncode == 0) == (not is_root)


@pytest.mark.not_under("gvisor", reason="its /proc shows the descriptors of process 1")
def test_command_inherits_no_descriptor_and_cannot_see_the_shims(keyhole):
    with open(keyhole.policy.write()) as file:
        result = shell(keyhole, "ls /proc/$$/fd; readlink /proc/1/fd/3", pass_fds=[file.fileno()])
    assert result.stdout.split() == ["0", "1", "2"]


def test_folder_as_a_standard_stream_is_refused(keyhole):
    folder = os.open(keyhole.home, os.O_RDONLY)
    assert "descriptor 0" in refusal_to_start(keyhole, stdin=folder, input=None)
    os.close(folder)


def test_standard_streams_are_the_callers(keyhole):
    result = shell(keyhole, "cat; echo second >&2", input="first")
    assert (result.stdout, result.stderr) == ("first", "second\n")


def test_arguments_arrive_unchanged(keyhole):
    arguments = ["", "a b", "--help", "\n", "é", *["x"] * 10000]
    script = "import json, sys; print(json.dumps(sys.argv[1:]))"
    assert json.loads(output_of(keyhole.run(PYTHON, "-c", script, *arguments))) == arguments


# The environment


def environment_inside(keyhole, *flags, **options):
    entries = output_of(keyhole.run("env", "-0", flags=flags, **options)).split("\0")[:-1]
    return dict(entry.split("=", 1) for entry in entries)


def test_environment_is_an_allowlist_with_placeholders(keyhole, policy):
    secret = policy.secret()
    outside = dict.fromkeys(["KEY", "TOKEN", "HTTPS_PROXY", "SSH_AUTH_SOCK", "TERM"], "outside")
    inside = environment_inside(keyhole, env=outside)
    assert [name for name, value in inside.items() if value == "outside"] == ["TERM"]
    assert inside["KEY"] == secret.placeholder and inside["PWD"] == str(keyhole.work)
    assert not [name for name in inside if "proxy" in name.lower() or "KEYHOLE" in name]


def test_default_placeholder_is_the_same_in_runs_that_race_to_be_first(keyhole, policy):
    policy.secret(placeholder=None)
    arguments = keyhole.run_arguments("printenv", "KEY")
    runs = [keyhole.start(*arguments, stdout=subprocess.PIPE) for _ in range(4)]
    (placeholder,) = {run.communicate(timeout=DEADLINE)[0] for run in runs}
    assert len(placeholder) > 16


def test_env_flag_passes_and_sets_variables(keyhole):
    flags = ["--env", "A", "--env=B=x=y", "--env", "LANG=", "--env", "UNSET"]
    inside = environment_inside(keyhole, *flags, env={"A": "passed"})
    assert [inside.get(name) for name in ("A", "B", "LANG", "UNSET")] == ["passed", "x=y", "", None]


@pytest.mark.parametrize("request_", ["KEY", "KEY=hidden", "=hidden", "sk-hidden"])
def test_env_flag_refuses_a_secrets_name_or_a_bad_one(keyhole, policy, request_):
    policy.secret()
    message = refusal_to_start(keyhole, "--env", request_)
    assert "--env" in message and "hidden" not in message


# The file view


def test_hosts_files_are_hidden(keyhole, policy):
    policy.secret()
    (keyhole.home / ".netrc").touch()
    hidden = [policy.folder, keyhole.state, keyhole.audit, keyhole.home / ".netrc"]
    hidden += ["/etc/shadow", "/etc/ssl/private", "/var/lib"]
    if not keyhole.isolation:  # A guest's /sys is its own kernel's.
        hidden += ["/sys/class", "/sys/firmware", "/sys/fs", "/sys/kernel"]
    script = 'for path; do test -e "$path" && echo "$path"; done; find /tmp /run -mindepth 1'
    assert output_of(keyhole.run("sh", "-c", script, "sh", *hidden)) == ""


@pytest.mark.not_under("gvisor", reason="access() calls a read-only mount writable")
def test_only_the_working_folder_home_and_scratch_folders_are_writable(keyhole):
    paths = ". ~ /tmp /dev/shm / /usr /etc /etc/hosts /.keyhole/keyhole $SSL_CERT_FILE"
    script = f'for path in {paths}; do test -w "$path" && echo "$path"; done; echo made >file'
    assert output_of(shell(keyhole, script)).split() == [".", str(keyhole.home), "/tmp", "/dev/shm"]
    assert (keyhole.work / "file").read_text() == "made\n"


def test_private_file_of_etc_is_left_out(keyhole, folder):
    (folder / "private").touch(0o600)
    output_of(shell(keyhole, "test -e /etc/shells"))
    with namespace.replaced_file("/etc/shells", folder / "private"):
        output_of(shell(keyhole, "test ! -e /etc/shells"))


def test_home_is_kept_for_each_working_folder(keyhole):
    project = keyhole.home / "projects" / "one"
    project.mkdir(parents=True)
    output_of(shell(keyhole, "echo kept >~/note", cwd=project))
    assert output_of(shell(keyhole, "cat ~/note", cwd=project)) == "kept\n"
    assert shell(keyhole, "cat ~/note").returncode == 1
    assert not (keyhole.home / "note").exists()


@pytest.mark.parametrize(
    "flags, written",
    [
        ("--share ../data", {"work"}),
        ("--share-rw ../data", {"work", "data", "inner"}),
        ("--share-rw ../data/inner --share ../data", {"work", "inner"}),
        ("--share ../data/inner --share-rw ../data", {"work", "data"}),
        ("--share ../data --share-rw ../data", {"work"}),
        ("--share . --share ../data/file", set()),
    ],
)
def test_shares_are_visible_and_writable_as_asked(keyhole, folder, flags, written):
    (folder / "data/inner").mkdir(parents=True)
    (folder / "data/file").write_text("shared")
    script = "touch new ../data/new ../data/inner/new; cat ../data/file"
    assert output_of(shell(keyhole, script, *flags.split())) == "shared"
    assert {path.parent.name for path in folder.rglob("new")} == written


@pytest.mark.parametrize(
    "share, cause",
    [
        ("/", "the whole file system (/)"),
        ("{folder}", "your whole home ({folder}/home)"),
        ("{folder}/alias", "your whole home ({folder}/home)"),
        ("../state", "the state folder ({folder}/state)"),
        ("../state/seed", "the state folder ({folder}/state)"),
        ("../config", "the secret KEY ({folder}/config/KEY.key)"),
        ("../hard-link", "the secret KEY ({folder}/config/KEY.key)"),
        ("/proc/1", "(/proc)"),
        ("/etc", "(/etc)"),
        ("../socket", "neither a folder nor a regular file"),
        ("../missing\x1b", "missing\\x1b: No such file"),
    ],
)
def test_share_that_would_show_too_much_is_refused(keyhole, policy, folder, share, cause):
    policy.secret()
    (folder / "alias").symlink_to("home")
    os.link(policy.folder / "KEY.key", folder / "hard-link")
    with socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(folder / "socket"))
    message = refusal_to_start(keyhole, "--share", share.format(folder=folder))
    assert cause.format(folder=folder) in message


def test_home_as_the_working_folder_is_refused(keyhole):
    assert "run from a folder that does not" in refusal_to_start(keyhole, cwd=keyhole.home)


def test_secret_that_a_link_puts_in_the_working_folder_is_refused(keyhole, policy):
    policy.secret()
    link = policy.folder / "KEY.key"
    link.symlink_to(link.rename(keyhole.work / "key"))
    assert f"the secret KEY ({keyhole.work}/key)" in refusal_to_start(keyhole)


def test_secrets_folder_under_a_second_name_is_refused(keyhole, policy):
    policy.secret()
    with namespace.replaced_file(keyhole.work, policy.folder):
        assert "the secret KEY" in refusal_to_start(keyhole)


def test_link_that_the_command_could_have_made_is_not_followed(keyhole, policy, folder):
    (folder / "data").mkdir()
    (keyhole.work / "data").symlink_to(folder / "data")
    assert "data is a symbolic link" in refusal_to_start(keyhole, "--share", "data")

    (keyhole.work / "keys").symlink_to(policy.folder)
    policy.secret(file=f"{keyhole.work}/keys/KEY.key")
    assert "keys is a symbolic link" in refusal_to_start(keyhole)


def test_link_in_the_sandboxs_home_cannot_divert_a_mount(keyhole):
    (keyhole.home / "tools/bin").mkdir(parents=True)
    output_of(shell(keyhole, "ln -s /tmp ~/tools"))
    assert "link in the way" in refusal_to_start(keyhole, "--share", keyhole.home / "tools/bin")


# Failures and statuses


@pytest.mark.parametrize(
    "command, status, message",
    [
        (["sh", "-c", "exit 7"], 7, ""),
        (["sh", "-c", "exit 127"], 127, ""),
        (["sh", "-c", "kill $$"], 143, ""),
        (["sh", "-c", "kill -PIPE $$"], 141, ""),
        (["sh", "-c", "(true &); sleep 0.05; exit 3"], 3, ""),
        (["no-such"], 127, "keyhole: no-such: not found in the sandbox"),
        (["./plain"], 126, "keyhole: ./plain: Permission denied"),
    ],
)
def test_status_is_a_shells(keyhole, command, status, message):
    (keyhole.work / "plain").touch()
    result = keyhole.run(*command, env={"PATH": "/usr/bin:/bin"})
    assert (result.returncode, result.stderr.partition(";")[0].strip()) == (status, message)


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--lern"], "unknown flag '--lern'"),
        (["--workers", "0"], "--workers takes a number"),
        (["--share"], "--share needs a value"),
        (["--allow", f"{HOST}:53"], "port 53"),
        (["--audit", "/dev/null/log"], "/dev/null/log"),
    ],
)
def test_bad_usage_runs_nothing(keyhole, flags, cause):
    assert cause in refusal_to_start(keyhole, *flags)


def test_command_does_not_start_unless_the_broker_has(keyhole, policy):
    policy.secret()
    (policy.folder / "KEY.key").write_text("")
    assert "KEY" in refusal_to_start(keyhole)


def test_seed_of_an_unknown_version_is_refused_and_kept(keyhole):
    output_of(keyhole.run("true"))
    seed = keyhole.state / "seed"
    newer = seed.read_text().replace("keyhole-seed 1", "keyhole-seed 2")
    seed.write_text(newer)
    assert "newer keyhole" in refusal_to_start(keyhole) and seed.read_text() == newer


def test_failure_of_bubblewrap_is_keyholes_own(keyhole, folder):
    stand_in = folder / "bwrap"
    stand_in.write_text('#!/bin/sh\necho "failed in $PWD with [$LANG]" >&2; exit 1\n')
    stand_in.chmod(0o755)
    output_of(keyhole.run("/bin/true", env={"PATH": str(folder)}))
    with namespace.replaced_file("/usr/bin/bwrap", stand_in):
        assert "cannot set up the sandbox: failed in / with []" in refusal_to_start(keyhole)


# keyhole's own processes


@pytest.mark.parametrize("child", ["proxy", "broker"])
def test_dead_child_is_replaced_and_reported_after_the_command(keyhole, policy, origin, child):
    policy.secret()
    script = f"echo ready; read x; {CLIENTS['curl']} --retry 9 2>/dev/null; echo last >&2"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    job = keyhole.start(*keyhole.run_arguments("sh", "-c", script), text=True, **pipes)
    Output(job.stdout.fileno()).until("ready\n")
    first = processes.descendant_named(job.pid, f"keyhole-{child}")
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: not processes.is_running(first), f"the {child} to die")

    output, errors = job.communicate("\n", timeout=3 * DEADLINE)
    assert output == "ok" and errors.startswith("last\n") and child in errors.splitlines()[-1]


def test_values_of_variables_are_in_no_arguments(keyhole):
    keyhole.environment["PASSED"] = "a-passed-value"
    arguments = keyhole.run_arguments("sh", "-c", "echo ready; read x", flags=["--env", "PASSED"])
    job = keyhole.start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    Output(job.stdout.fileno()).until("ready")
    lines = [Path(f"/proc/{pid}/cmdline").read_text() for pid in descendants(job.pid)]
    assert "bwrap" in str(lines) and "a-passed-value" not in str(lines)
