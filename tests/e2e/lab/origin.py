"""Stand-in servers: an origin that records what reaches it, and decoys that nothing may reach."""

import contextlib
import socket
import ssl
import threading
from collections.abc import Callable, Iterator

from lab import DEADLINE, OWN_ADDRESS, http1, namespace


def shut_down(connection: socket.socket) -> None:
    """Wakes the thread that waits on a socket, without touching its TLS state."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Origin:
    """Answers "ok", unless `routes` has an entry for the request's path.

    An entry is either bytes, which are sent as they are once the request has been read whole, or a
    function (stream, request), which is called after the head and does all the rest itself.

    `requests` has each request from its head on, with the `address`, `port`, `server_name` and
    `connection` number that it came by. `completed` has those that the origin itself read whole.
    """

    def __init__(self, context: ssl.SSLContext) -> None:
        self.context = context
        self.routes: dict[str, bytes | Callable[[http1.Stream, http1.Message], None]] = {}
        self.requests: list[http1.Message] = []
        self.completed: list[http1.Message] = []
        self.connections: list[http1.Stream] = []
        self.listeners: list[socket.socket] = []
        self.threads: list[threading.Thread] = []

    def listen(self, address: str, port: int, tls: bool = True) -> None:
        listener = namespace.bind(address, port)
        listener.listen(256)
        self.listeners.append(listener)
        self.spawn(self.accept, listener, tls)

    def reply_and_close(self, path: str, data: bytes, orderly: bool = True) -> None:
        def answer(stream: http1.Stream, request: http1.Message) -> None:
            stream.read_body(request)
            stream.send(data)
            (stream.finish if orderly else stream.close)()

        self.routes[path] = answer

    @property
    def targets(self) -> list[str]:
        return [request.target for request in self.requests]

    @property
    def only_request(self) -> http1.Message:
        assert len(self.requests) == 1, self.requests
        return self.requests[0]

    def drop_connections(self) -> None:
        for stream in self.connections:
            shut_down(stream.socket)

    def stop(self) -> None:
        for listener in self.listeners:
            shut_down(listener)
        for thread in self.threads:
            self.drop_connections()
            thread.join(DEADLINE)
        for listener in self.listeners:
            listener.close()

    def spawn(self, function: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=function, args=arguments, daemon=True)
        thread.start()
        self.threads.append(thread)

    def accept(self, listener: socket.socket, tls: bool) -> None:
        with contextlib.suppress(OSError):
            while True:
                stream = http1.Stream(listener.accept()[0])
                self.connections.append(stream)
                self.spawn(self.serve, stream, tls)

    def serve(self, stream: http1.Stream, tls: bool) -> None:
        with contextlib.suppress(OSError, http1.Truncated), contextlib.closing(stream):
            if tls:
                self.shake_hands(stream)
            while not stream.is_closed():
                self.serve_request(stream)

    def shake_hands(self, stream: http1.Stream) -> None:
        self.context.sni_callback = lambda peer, name, _: setattr(peer, "requested_name", name)
        stream.socket = self.context.wrap_socket(
            stream.socket, server_side=True, do_handshake_on_connect=False
        )
        stream.socket.do_handshake()

    def serve_request(self, stream: http1.Stream) -> None:
        request = stream.read_head()
        request.address, request.port = stream.socket.getsockname()[:2]
        request.server_name = getattr(stream.socket, "requested_name", None)
        request.connection = self.connections.index(stream)
        self.requests.append(request)
        route = self.routes.get(request.target.partition("?")[0], http1.reply())
        if callable(route):
            route(stream, request)
        else:
            self.completed.append(stream.read_body(request))
            stream.send(route)


class Decoys:
    """Listeners on addresses that the guard must keep keyhole from. The kernel queues callers."""

    PRIVATE = [
        *("127.0.0.1", "10.0.0.5", "172.16.0.5", "192.168.0.5", "100.64.0.5", "198.18.0.5"),
        *("203.0.113.5", "::1", "fd12::5", "2001:db8::5", OWN_ADDRESS),
    ]
    METADATA = [
        *("169.254.169.254", "169.254.170.2", "100.100.100.200", "168.63.129.16", "192.0.0.192"),
        *("fd00:ec2::254", "fd20:ce::254"),
    ]

    def __init__(self) -> None:
        addresses = self.PRIVATE + self.METADATA
        self.listeners = [namespace.bind(each, port) for each in addresses for port in (80, 443)]
        for listener in self.listeners:
            listener.listen()
            listener.setblocking(False)

    def reached(self) -> list[str]:
        """The addresses that were connected to since the last call."""
        addresses = []
        for listener in self.listeners:
            with contextlib.suppress(BlockingIOError):
                while True:
                    listener.accept()[0].close()
                    addresses.append(listener.getsockname()[0])
        return addresses


@contextlib.contextmanager
def black_hole(address: str, port: int) -> Iterator[None]:
    """An address that never answers: the kernel drops SYNs to a listener whose queue is full."""
    with namespace.bind(address, port) as listener:
        listener.listen(0)
        with socket.create_connection((address, port)):
            yield
