"""HTTP/2 for both ends. It checks and repairs no field, so tests can send and see any."""

import collections
import contextlib
import dataclasses
import queue

import h2.config
import h2.connection
import h2.events
import hpack
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hyperframe.frame import GoAwayFrame

from lab import DEADLINE, HOST, http1
from lab.certificates import PEM, draft
from lab.client import trusting
from lab.origin import Origin

DATA, HEADERS, RST_STREAM, SETTINGS, PUSH_PROMISE, PING = 0, 1, 3, 4, 5, 6
WINDOW_UPDATE, CONTINUATION = 8, 9
END_STREAM, END_HEADERS = 1, 4
PROTOCOL_ERROR, INTERNAL_ERROR, REFUSED_STREAM, CANCEL, ENHANCE_YOUR_CALM = 1, 2, 7, 8, 11


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def literal(fields):
    """A field block that leaves HPACK's table as it is."""
    fields = [(name.encode("latin-1"), value.encode("latin-1"), True) for name, value in fields]
    return hpack.Encoder().encode(fields, huffman=False)


def block_frames(stream, block, flags=END_STREAM):
    pieces = [block[start:][:16384] for start in range(0, len(block), 16384)]
    data = b""
    for index, piece in enumerate(pieces, 1):
        last = END_HEADERS if index == len(pieces) else 0
        kind, first = (HEADERS, flags) if index == 1 else (CONTINUATION, 0)
        data += frame(kind, first | last, stream, piece)
    return data


def request_fields(method="GET", target="/", fields=(), authority=HOST, scheme="https"):
    pseudo = {":method": method, ":scheme": scheme, ":authority": authority, ":path": target}
    return [*pseudo.items(), *fields]


@dataclasses.dataclass
class Message(http1.Message):
    """What has come so far on one stream."""

    start: str = ""
    fields: list = dataclasses.field(default_factory=list)
    ended: bool = False
    reset: int = None

    @property
    def status(self):
        return int(self[":status"])


class Connection(h2.connection.H2Connection):
    """h2 takes any GOAWAY for the end of the connection, though open streams go on after one."""

    goaway = None

    def _receive_goaway_frame(self, frame):
        self.goaway = frame
        return [], []


class Peer:
    """One end of a connection. It reads only while a test waits on it."""

    def __init__(self, stream, is_client):
        checks = (
            "validate_outbound",
            "normalize_outbound",
            "validate_inbound",
            "normalize_inbound",
        )
        options = {f"{check}_headers": False for check in checks}
        self.h2 = Connection(h2.config.H2Configuration(is_client, "latin-1", **options))
        self.stream = stream
        self.messages = collections.defaultdict(Message)
        self.stalled = set()  # Streams whose window is not opened again.
        self.pongs = 0
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.flush()

    def flush(self):
        if data := self.h2.data_to_send():
            self.stream.send(data)

    def receive(self):
        self.stream.need_more()
        events = self.h2.receive_data(self.stream.take(len(self.stream.pending)))
        for event in events:
            self.note(event)
        with contextlib.suppress(OSError):  # What a closing peer said last is still to be read.
            self.flush()
        return events

    def note(self, event):
        match event:
            case h2.events.RequestReceived() | h2.events.ResponseReceived():
                self.messages[event.stream_id].fields = event.headers
            case h2.events.TrailersReceived():
                self.messages[event.stream_id].trailers = event.headers
            case h2.events.DataReceived():
                self.messages[event.stream_id].body += event.data
                if event.stream_id not in self.stalled:
                    self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            case h2.events.StreamEnded():
                self.messages[event.stream_id].ended = True
            case h2.events.StreamReset():
                self.messages[event.stream_id].reset = event.error_code
            case h2.events.PingAckReceived():
                self.pongs += 1

    def until(self, condition):
        while not condition():
            self.receive()

    def ping(self):
        """Returns once the other end has dealt with all that was sent before."""
        pongs = self.pongs
        self.h2.ping(bytes(8))
        self.flush()
        self.until(lambda: self.pongs > pongs)

    def head(self, number):
        self.until(lambda: self.messages[number].fields)
        return self.messages[number]

    def whole(self, number):
        message = self.messages[number]
        self.until(lambda: message.ended or message.reset is not None)
        return message

    def send_fields(self, number, fields, end=False):
        self.h2.send_headers(number, fields, end_stream=end)
        self.flush()

    def offer(self, number, data):
        """Sends as much as the window takes, and returns how much that was."""
        data = data[: self.h2.local_flow_control_window(number)]
        for start in range(0, len(data), 16384):
            self.h2.send_data(number, data[start:][:16384])
        self.flush()
        return len(data)

    def send_data(self, number, data, end=False):
        while data := data[self.offer(number, data) :]:  # noqa: E203
            self.receive()
        if end:
            self.h2.end_stream(number)
            self.flush()

    def reset(self, number, code):
        self.h2.reset_stream(number, code)
        self.flush()

    def go_away(self, last):
        self.stream.send(GoAwayFrame(last_stream_id=last).serialize())

    def read_to_end(self):
        with contextlib.suppress(http1.Truncated):
            self.until(lambda: False)

    def open(self, fields, end=True):
        number = self.h2.get_next_available_stream_id()
        self.send_fields(number, fields, end)
        return number

    def request(self, method="GET", target="/", fields=(), body=None, **pseudo):
        number = self.open(request_fields(method, target, fields, **pseudo), end=body is None)
        if body is not None:
            self.send_data(number, body, end=True)
        return self.whole(number)

    def send_raw(self, fields, *frames):
        """A request that h2 would not send, and its reply. `frames` are (kind, flags, payload)."""
        number = self.h2.get_next_available_stream_id()
        self.h2.send_headers(number, [(":method", "GET")], end_stream=True)
        self.h2.clear_outbound_data_buffer()
        data = block_frames(number, literal(fields), 0 if frames else END_STREAM)
        for kind, flags, payload in frames:
            data += frame(kind, flags, number, payload)
        self.stream.send(data)
        return self.whole(number)

    def reply(self, number, body=b"ok", fields=()):
        self.send_fields(number, [(":status", "200"), *fields])
        self.send_data(number, body, end=True)


def connect(server, host=HOST):
    """An HTTP/2 connection to `host`, through CONNECT."""
    client = server.dial(host)
    assert client.tunnel(f"{host}:443").outcome == (200, None)
    context = trusting(server.ca)
    context.set_alpn_protocols(["h2"])
    client.start_tls(context, host)
    assert client.socket.selected_alpn_protocol() == "h2"
    return Peer(client, is_client=True)


class Http2Origin(Origin):
    """Calls `handler(peer)` on a thread for each connection. Without one, a test plays the part."""

    def __init__(self, context):
        context.set_alpn_protocols(["h2"])
        super().__init__(context)
        self.handler = None
        self.peers = queue.Queue()

    def serve(self, stream, tls):
        with contextlib.suppress(OSError, http1.Truncated):
            self.shake_hands(stream)
            (self.handler or self.peers.put)(Peer(stream, is_client=False))

    def next_peer(self):
        return self.peers.get(timeout=DEADLINE)

    def stop(self):
        super().stop()
        for stream in self.connections:
            stream.close()


def server_pair(authority):
    """A key and a certificate for HOST as PEM, for a server that takes no SSLContext."""
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = draft("origin", authority.name, key, (-1, 1)).add_extension(
        x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False
    )
    private = key.private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    signed = certificate.sign(authority.key, hashes.SHA256()).public_bytes(PEM)
    return private.decode(), signed.decode()
