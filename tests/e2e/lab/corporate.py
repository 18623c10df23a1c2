"""A stand-in for a company's proxy. Whatever it is asked for, it reaches only stand-ins."""

import base64
import contextlib
import socket
from urllib.parse import urlsplit

from lab import ORIGIN_IPV4, http1
from lab.origin import Origin, shut_down
from lab.policy import Secret, random_value

ADDRESS, PORT = "10.0.0.5", 8080
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


class CorporateProxy(Origin):
    """`routes` maps a target to a function (stream, request), or to bytes to send and hang up."""

    def __init__(self, policy):
        super().__init__(None)
        self.policy = policy
        self.login = None
        self.listen(ADDRESS, PORT, tls=False)
        policy.upstream["proxy"] = f"http://{ADDRESS}:{PORT}"

    def require_login(self, source="file"):
        """Also gives the login to the policy, and returns it as a secret."""
        self.login = f"operator:{random_value()}"
        file = self.policy.folder / "login.key"
        secret = Secret("LOGIN", self.login, None, source, file)
        self.policy.save(secret)
        self.policy.secrets.append(secret)
        where = {"file": file.name, "store": secret.name, "command": ["/bin/cat", str(file)]}
        self.policy.upstream["proxy_login"] = {source: where[source]}
        return secret

    def serve_request(self, stream):
        request = stream.read_head()
        self.requests.append(request)
        route = self.routes.get(
            request.target, self.relay if request.method == "CONNECT" else self.forward
        )
        if self.login and request.values("Proxy-Authorization") != [basic(self.login)]:
            route = http1.reply(b"private words", status="407 private words")
        if callable(route):
            route(stream, request)
        else:
            stream.send(route)
        shut_down(stream.socket)
        stream.close()  # A request that crossed the hang-up stays unread.

    def forward(self, stream, request):
        url = urlsplit(request.target)
        target = request.target.removeprefix(f"http://{url.netloc}")
        dropped = ("proxy-authorization", "content-length")
        fields = [each for each in request.fields if each[0].lower() not in dropped]
        body = stream.read_body(request).body or None
        with socket.create_connection((ORIGIN_IPV4, url.port or 80)) as far:
            far.sendall(http1.encode(f"{request.method} {target} HTTP/1.1", fields, body))
            far.shutdown(socket.SHUT_WR)
            copy(far, stream.socket)

    def relay(self, stream, request, answer=(ESTABLISHED,)):
        port = int(request.target.rpartition(":")[2])
        with socket.create_connection((ORIGIN_IPV4, port)) as far:
            for piece in answer:
                stream.send(piece)
            self.spawn(copy, far, stream.socket)
            copy(stream.socket, far)


def copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    shut_down(sink)
