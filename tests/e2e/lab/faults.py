"""Shortages and load, for tests of how keyhole fails and recovers."""

import contextlib
import functools
import itertools
import resource
import threading

from lab import HOST, http1, namespace, wait_for
from lab.client import Client

OK = (200, None)
CUT = "cut"


def limit(keyhole, kind, value):
    """Whatever `keyhole` starts from now on has this resource limit, and cannot raise it."""
    lower = functools.partial(resource.setrlimit, kind, (value, value))
    keyhole.start = functools.partial(keyhole.start, preexec_fn=lower)


@contextlib.contextmanager
def small_disk(path):
    path.mkdir()
    namespace.call("mount", b"tmpfs", bytes(path), b"tmpfs", 0, b"size=128k,mode=700")
    try:
        yield
    finally:
        namespace.call("umount2", bytes(path), namespace.MNT_DETACH)


def fetch(server, target="/", fields=(), host=HOST):
    """The outcome of one request on a connection that is then closed, or CUT."""
    with contextlib.closing(Client(server.address, host)) as client:
        try:
            return client.get(f"https://{host}{target}", fields).outcome
        except (ConnectionError, http1.Truncated):
            return CUT


class Load:
    """Clients that send requests, each to a path of its own, for the length of a `with` block."""

    CLIENTS = 4
    REQUEST_LIMIT = 100_000

    def __init__(self, server, fields, with_new_hosts=False):
        """A new host needs a new certificate and a new connection."""
        self.server = server
        self.with_new_hosts = with_new_hosts
        self.fields = fields
        self.outcomes = []
        self.numbers = itertools.count()
        self.stopped = threading.Event()
        self.threads = [threading.Thread(target=self.send) for _ in range(self.CLIENTS)]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        for thread in self.threads:
            thread.join()

    def send(self):
        while not self.stopped.is_set() and (number := next(self.numbers)) < self.REQUEST_LIMIT:
            host = f"h{number}.example.com" if self.with_new_hosts else HOST
            self.outcomes.append(fetch(self.server, f"/{number}", self.fields, host))

    def wait_for_successes(self, count):
        start = len(self.outcomes)
        wait_for(lambda: self.outcomes[start:].count(OK) >= count, f"{count} more successes")
