"""The control socket, and `keyhole reload` as its simplest client."""

import json
import os
import pwd
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from lab import DEADLINE, HOST, namespace, wait_for
from lab.job import PYTHON, output_of, refusal_to_start, start_job

REMOUNT_READ_ONLY = namespace.MS_BIND | os.ST_RDONLY | 0x20  # MS_REMOUNT
HAS_OTHER_UIDS = os.getuid() == 0 and Path("/proc/self/uid_map").read_text().split()[2] != "1"
RELOAD = b'{"version":1,"command":"reload"}\n'

# Prints what the socket says first, or the error.
KNOCK = """
import socket, sys
for path in sys.argv[1:]:
    client = socket.socket(socket.AF_UNIX)
    try:
        client.connect(path)
        print(client.makefile().readline().strip())
    except OSError as error:
        print(type(error).__name__)
"""


def sockets(keyhole):
    return sorted((keyhole.state / "control").iterdir())


def reloads(keyhole):
    return [line for line in keyhole.audit_lines() if line.get("event") == "reload"]


class Connection:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(DEADLINE)
        self.socket.connect(str(path))
        self.lines = self.socket.makefile("rb")
        self.greeting = self.receive()

    def receive(self):
        return json.loads(self.lines.readline() or "null")

    def ask(self, message):
        self.socket.sendall(message)
        return self.receive()

    def close(self):
        self.lines.close()
        self.socket.close()


def test_reload_reaches_every_instance_and_is_logged_with_who_asked(keyhole, policy, origin):
    servers = [keyhole.serve(), keyhole.serve()]
    assert stat.S_IMODE((keyhole.state / "control").stat().st_mode) == 0o700
    policy.allow(HOST)
    policy.write()

    command = keyhole.start("reload", stdout=subprocess.PIPE, text=True)
    lines = command.communicate(timeout=DEADLINE)[0].splitlines()
    assert command.returncode == 0
    assert sorted(lines) == sorted(f"serve (pid {each.process.pid}): reloaded" for each in servers)
    assert [each.get().status for each in servers] == [200, 200]
    user = {each.pw_uid: each.pw_name for each in pwd.getpwall()}.get(os.getuid())
    by = {"uid": os.getuid(), "user": user, "pid": command.pid}
    assert [(each["outcome"], each["by"]) for each in reloads(keyhole)] == [("reloaded", by)] * 2

    servers[0].process.send_signal(signal.SIGHUP)
    assert wait_for(lambda: reloads(keyhole)[2:], "the event")[0]["by"] == {"signal": "SIGHUP"}

    for server in servers:
        server.stop()
    assert sockets(keyhole) == []


def test_reload_reports_a_bad_policy_as_text(keyhole, policy):
    keyhole.serve()
    policy.write().write_text('"bad\\e[2J\\nkey": 1\n')
    result = keyhole.command("reload", "--sandbox", "serve")
    assert result.returncode == 2
    assert ": not reloaded: " in result.stdout
    assert result.stdout[:-1].isprintable()
    [event] = reloads(keyhole)
    assert event["outcome"] == "failed" and ":1:1: " in event["detail"]

    result = keyhole.command("reload", "--sandbox", "other")
    assert (result.returncode, result.stdout) == (1, "")
    assert "no running instance is named 'other'" in result.stderr
    assert len(reloads(keyhole)) == 1


def test_a_dead_instances_socket_is_removed_and_a_starting_ones_is_not(keyhole):
    folder = keyhole.state / "control"
    keyhole.state.mkdir(0o700)
    folder.mkdir(0o700)
    for name in ("1-0.sock", "2-0.sock.new"):
        with socket.socket(socket.AF_UNIX) as bound:
            bound.bind(str(folder / name))
    result = keyhole.command("reload")
    assert result.returncode == 1 and "no instance is running" in result.stderr
    assert sockets(keyhole) == [folder / "2-0.sock.new"]


@pytest.mark.parametrize("variable", ["KEYHOLE_STATE_DIR", "KEYHOLE_RUNTIME_DIR"])
def test_the_folder_may_be_deeper_than_a_socket_address_is_long(keyhole, variable):
    deep = keyhole.folder / ("d" * 200)
    keyhole.environment[variable] = str(deep)
    keyhole.serve()
    assert len(list((deep / "control").iterdir())) == 1
    assert keyhole.command("reload").returncode == 0


def test_serve_starts_without_a_socket_if_its_folder_is_unfit(keyhole):
    keyhole.state.mkdir(0o700)
    (keyhole.state / "control").mkdir()
    (keyhole.state / "control").chmod(0o755)
    assert keyhole.serve().output.count("no control socket") == 1
    assert sockets(keyhole) == []
    result = keyhole.command("reload")
    assert result.returncode == 1 and "with mode 0700" in result.stderr


def test_serve_starts_without_a_socket_if_the_state_folder_is_read_only(keyhole):
    assert keyhole.command("env").returncode == 0  # makes the CA and the seed
    locked = os.statvfs(keyhole.state).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
    with namespace.replaced_file(keyhole.state, keyhole.state):
        namespace.call("mount", None, bytes(keyhole.state), None, REMOUNT_READ_ONLY | locked, None)
        output = keyhole.serve().output
        assert output.count("no control socket") == 1 and "Read-only" in output

        keyhole.environment["KEYHOLE_RUNTIME_DIR"] = str(keyhole.folder / "runtime")
        assert "no control socket" not in keyhole.serve().output
        assert output_of(keyhole.command("reload")).count("reloaded") == 1


if HAS_OTHER_UIDS:  # In the pass as an ordinary user, there is nobody else to be.

    def test_each_end_turns_away_another_user_whatever_the_modes(keyhole):
        server = keyhole.serve()
        [path] = sockets(keyhole)
        path.chmod(0o777)
        path.parent.chmod(0o711)
        knock = [PYTHON, "-c", KNOCK, path.name]
        answer = subprocess.check_output(knock, cwd=path.parent, user=54321, timeout=DEADLINE)
        assert "different users" in json.loads(answer)["error"]
        path.parent.chmod(0o700)
        server.stop()

        with socket.socket(socket.AF_UNIX) as impostor:
            impostor.bind(str(path))
            listen = f"import socket; socket.socket(fileno={impostor.fileno()}).listen()"
            subprocess.run(
                [PYTHON, "-c", listen], pass_fds=[impostor.fileno()], user=54321, check=True
            )
            result = keyhole.command("reload")
        assert result.returncode == 1 and "different users" in result.stdout


def test_bad_messages_and_a_crowd_are_turned_away_and_harm_nobody(keyhole):
    keyhole.serve()
    [path] = sockets(keyhole)
    for message, error in [
        (b"reload\n", "not a JSON object"),
        (b"[]\n", "not a JSON object"),
        (b'{"command":"reload"}\n', "different versions"),
        (b'{"version":2,"command":"reload"}\n', "different versions"),
        (b'{"version":1,"command":7}\n', "unknown command"),
        (b" " * 5000, "longer than 4096 bytes"),
    ]:
        connection = Connection(path)
        assert error in connection.ask(message)["error"]
        connection.close()
    assert reloads(keyhole) == []

    crowd = [Connection(path) for _ in range(33)]
    assert "too many clients" in crowd[-1].greeting["error"]
    # What a client began is finished and logged, though it does not stay for the reply.
    crowd[0].socket.sendall(RELOAD)
    for each in crowd:
        each.close()
    assert wait_for(lambda: reloads(keyhole), "the event")[0]["by"]["pid"] == os.getpid()
    assert keyhole.command("reload").returncode == 0


def test_a_sandbox_finds_no_way_to_a_socket(keyhole):
    job, _ = start_job(keyhole, "sh", "-c", "echo ready; exec sleep 60")
    [path] = sockets(keyhole)
    assert Connection(path).greeting["sandbox"].startswith("work-")
    ways = [path, f"/proc/{job.pid}/root{path}", f"/proc/1/root{path}"]
    ways += [f"/proc/{pid}/fd/{n}/{path.name}" for pid in (job.pid, 1, "self") for n in range(40)]
    answers = output_of(keyhole.run(PYTHON, "-c", KNOCK, *ways)).splitlines()
    assert len(answers) == len(ways)
    assert set(answers) <= {"FileNotFoundError", "PermissionError", "NotADirectoryError"}


def test_run_refuses_to_share_the_sockets(keyhole):
    for shared in (keyhole.folder, keyhole.state):
        assert "the sandbox would see" in refusal_to_start(keyhole, "--share", shared)
    runtime = keyhole.folder / "outer" / "runtime"
    (runtime / "control").mkdir(0o700, parents=True)
    keyhole.environment["KEYHOLE_RUNTIME_DIR"] = str(runtime)
    for shared in (runtime.parent, runtime, runtime / "control"):
        assert "the control sockets" in refusal_to_start(keyhole, "--share", shared)


def test_a_client_in_another_network_namespace_is_turned_away(keyhole):
    """As a container would be that is shown the folder."""
    keyhole.serve()
    [path] = sockets(keyhole)
    with namespace.visiting("far"):
        answer = subprocess.check_output([PYTHON, "-c", KNOCK, path], timeout=DEADLINE)
    assert "another network namespace" in json.loads(answer)["error"]
