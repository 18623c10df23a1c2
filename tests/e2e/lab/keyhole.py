"""Runs the real binary with a home and a state folder of its own, and watches it for faults."""

import contextlib
import fcntl
import functools
import itertools
import json
import os
import re
import shutil
import signal
import subprocess

from lab import DEADLINE, HOST, installation, namespace, processes, wait_for
from lab.client import Client, trusting
from lab.policy import Policy
from lab.runners import runner_flags

SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")
# Not the developer's own, whose toolchains the sandbox would show or stand in for.
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ports = itertools.count(20000)


class Keyhole:
    """`work` is the working folder. The policy, keys, state and log lie outside it."""

    def __init__(self, binary, folder, authority):
        self.binary = binary
        self.folder = folder
        self.work, self.home, self.state = folder / "work", folder / "home", folder / "state"
        for each in (self.work, self.home, folder / "config"):
            each.mkdir()
        self.policy = Policy(folder / "config", authority, self.command)
        self.audit = folder / "audit.jsonl"
        self.environment = {
            "PATH": SYSTEM_PATH,
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "KEYHOLE_STATE_DIR": str(self.state),
        }
        self.isolation = None  # the runner of every `run`, if not the default
        self.servers = []
        self.children = []

    def use_puppet(self, name):
        """From now on the child of that name, such as "proxy", does what the test tells it."""
        self.built = getattr(self, "built", self.binary)
        puppet = installation.puppet(self.built, name)
        if not self.binary.is_relative_to(self.folder / "puppet"):
            self.binary = installation.copy(self.binary, self.folder / "puppet")
        shutil.copy(puppet, installation.children(self.binary)[name])

    def with_runner(self, arguments):
        if not self.isolation or list(arguments[:1]) != ["run"] or "--isolation" in arguments:
            return list(arguments)
        return ["run", *runner_flags(self.isolation), *arguments[1:]]

    def start(self, *arguments, env=None, **options):
        """Starts `keyhole ARGUMENTS`. `env` adds to the environment; the rest is for Popen."""
        namespace.require_sealed()
        arguments = self.with_runner(arguments)
        options = {"cwd": self.work, "stdin": subprocess.DEVNULL, **options}
        environment = {**self.environment, **(env or {})}
        child = subprocess.Popen([self.binary, *arguments], env=environment, **options)
        self.children.append(child)
        return child

    def command(self, *arguments, input="", **options):
        """Runs `keyhole ARGUMENTS` to its end, and returns a CompletedProcess that holds text."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        child = self.start(*arguments, **{"errors": "surrogateescape", **pipes, **options})
        output, errors = child.communicate(input, timeout=3 * DEADLINE)
        self.check_output(errors or "")
        return subprocess.CompletedProcess(child.args, child.returncode, output, errors)

    def run_arguments(self, *command, flags=()):
        own = ["-c", self.policy.write(), "--audit", self.audit]
        own += runner_flags(self.isolation) if self.isolation else []
        return ["run", *own, *flags, "--", *command]

    def run(self, *command, flags=(), **options):
        """`keyhole run` under the policy."""
        return self.command(*self.run_arguments(*command, flags=flags), **options)

    def serve(self, *flags, default_log=False):
        """`keyhole serve` under the policy, once it is ready."""
        if "--workers" not in flags:  # Workers share no pool or cache, which tests look into.
            flags = (*flags, "--workers", "1")
        server = Server(self, flags if default_log else ("--audit", self.audit, *flags))
        self.servers.append(server)
        server.wait_until_ready()
        return server

    def audit_lines(self):
        text = self.audit.read_bytes() if self.audit.exists() else b""
        return [json.loads(line) for line in text.split(b"\n")[:-1]]

    def records(self, count=0):
        """The records of exchanges, once there are at least `count`."""

        def read():
            return [line for line in self.audit_lines() if "decision" in line]

        wait_for(lambda: len(read()) >= count, f"{count} audit records")
        return read()

    def check_output(self, text):
        assert not SANITIZER_REPORT.search(text), text
        for secret in self.policy.secrets:
            assert secret.value not in text, f"keyhole wrote out the value of {secret.name}"

    def wait_for_killed_runs(self):
        """The helper of a killed run still saves its work, and has the run's folder locked."""
        for run in self.folder.glob("*/workspaces/*/runs/*"):
            with contextlib.suppress(FileNotFoundError):
                folder = os.open(run, os.O_RDONLY)
                fcntl.flock(folder, fcntl.LOCK_EX)
                os.close(folder)

    def finish(self):
        try:
            for server in self.servers:
                server.stop()
        finally:
            for child in self.children:
                child.kill()
                child.wait()
            self.wait_for_killed_runs()
        for secret in self.policy.secrets if self.audit.is_file() else ():
            assert secret.value.encode() not in self.audit.read_bytes()


class Server:
    def __init__(self, keyhole, flags):
        self.keyhole = keyhole
        self.address = ("127.0.0.1", next(ports))
        self.listen = "%s:%d" % self.address
        self.log = keyhole.folder / f"serve-{self.address[1]}.log"
        self.clients = []
        self.expected_restarts = 0
        self.expected_status = 0
        options = [] if "--policies" in flags else ["-c", keyhole.policy.write()]
        options += ["--listen", self.listen]
        with self.log.open("wb") as log:
            self.process = keyhole.start("serve", *options, *flags, stdout=log, stderr=log)

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until_ready(self):
        wait_for(lambda: "listening on" in self.output or self.process.poll() is not None, "serve")
        assert self.process.poll() is None, self.output

    @functools.cached_property
    def ca(self):
        result = self.keyhole.command("ca")
        assert result.returncode == 0, result.stderr
        return result.stdout

    def pid(self, process):
        """`process` is "supervisor", "proxy" or "broker"."""
        if process == "supervisor":
            return self.process.pid
        name = f"keyhole-{process}"
        return wait_for(lambda: processes.descendant_named(self.process.pid, name), name)

    def kill_child(self, process):
        pid = self.pid(process)
        self.expected_restarts += 1
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not processes.is_running(pid), f"the {process} to die")

    def dial(self, host=HOST):
        """A connection to the proxy's port, on which nothing has been sent."""
        client = Client(self.address, host)
        self.clients.append(client)
        return client

    def connect(self, host=HOST, port=443):
        """A TLS connection to `host`, through CONNECT."""
        client = self.dial(host if port == 443 else f"{host}:{port}")
        assert client.tunnel(f"{host}:{port}").outcome == (200, None)
        client.start_tls(trusting(self.ca), host.strip("[]"))
        return client

    def get(self, target="/", fields=(), host=HOST):
        """One HTTPS request on a connection of its own."""
        return self.connect(host).get(target, fields)

    def stop(self):
        """Ends the server, and fails if anything went wrong in it. May be called again."""
        for client in self.clients:
            client.close()
        self.process.terminate()
        self.wait()

    def wait(self):
        status = self.process.wait(DEADLINE)
        self.keyhole.check_output(self.output)
        # A restarting process is killed at a stop, and may have become ready in that moment.
        was_cut_short = self.expected_restarts and "(Killed)\nkeyhole: its last" in self.output
        assert status == self.expected_status or (was_cut_short and status == 1), self.output
        assert self.output.count("restarting") == self.expected_restarts, self.output
