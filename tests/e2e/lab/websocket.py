"""WebSocket for both ends: as bytes, and by the `websockets` library over a test's own stream."""

import base64
import hashlib

from websockets.client import ClientConnection
from websockets.extensions import permessage_deflate
from websockets.frames import Frame, Opcode
from websockets.server import ServerConnection
from websockets.uri import parse_uri

from lab import http1

KEY = base64.b64encode(b"sixteen bytes...").decode()
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
OFFER = {**UPGRADE, "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": KEY}


def switch(request, changes=()):
    """The 101 for a request. A value of None in `changes` removes a field."""
    text = f"{request['Sec-WebSocket-Key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    proof = base64.b64encode(hashlib.sha1(text.encode()).digest()).decode()
    fields = {**UPGRADE, "Sec-WebSocket-Accept": proof, **dict(changes)}
    fields = {name: value for name, value in fields.items() if value is not None}
    return http1.encode("HTTP/1.1 101 Switching Protocols", fields)


def frame(data, opcode=Opcode.TEXT, final=True):
    """As a server sends it."""
    return Frame(opcode, data, final).serialize(mask=False)


def sending(data=b"", changes=()):
    """A route that switches, sends `data`, and keeps all that follows as the request's body."""

    def route(stream, request):
        stream.send(switch(request, changes) + data)
        request.body = stream.read_to_end()

    return route


class Peer:
    """One end of a WebSocket. The library checks all that arrives, and answers pings and closes."""

    def __init__(self, stream, connection):
        self.stream = stream
        self.connection = connection
        self.events = []

    def flush(self):
        self.stream.send(b"".join(self.connection.data_to_send()))

    def next_event(self):
        while not self.events:
            if not self.stream.pending:
                self.stream.need_more()
            self.connection.receive_data(self.stream.take(len(self.stream.pending)))
            assert self.connection.parser_exc is None
            self.events = self.connection.events_received()
            self.flush()
        return self.events.pop(0)

    def send(self, data):
        self.connection.send_binary(data)
        self.flush()

    def close(self, code):
        self.connection.send_close(code)
        self.flush()

    def receive(self):
        """The next message, or None after a close frame."""
        message = b""
        while (event := self.next_event()).opcode != Opcode.CLOSE:
            if event.opcode not in (Opcode.PING, Opcode.PONG):
                message += event.data
                if event.fin:
                    return message
        return None


def connect(stream, target="/live", fields=()):
    """A client that has offered compression, and was accepted."""
    offers = permessage_deflate.enable_client_permessage_deflate(None)
    uri = parse_uri(f"wss://{stream.host}{target}")
    peer = Peer(stream, ClientConnection(uri, extensions=offers, max_size=None))
    request = peer.connection.connect()
    request.headers.update(fields)
    peer.connection.send_request(request)
    peer.flush()
    response = peer.next_event()
    assert peer.connection.handshake_exc is None, response
    return peer


def echo(stream, request):
    """A route that compresses if it may, echoes each message, and closes when told "bye"."""
    offers = permessage_deflate.enable_server_permessage_deflate(None)
    peer = Peer(stream, ServerConnection(extensions=offers, max_size=None))
    stream.pending[:0] = http1.encode(request.start, request.fields)
    peer.connection.send_response(peer.connection.accept(peer.next_event()))
    peer.flush()
    while (message := peer.receive()) is not None:
        if message == b"bye":
            peer.close(4000)
        else:
            peer.send(message)
    stream.finish()
