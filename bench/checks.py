"""What must hold for a figure to count."""

import json
import subprocess
from pathlib import Path

from lab.command import Failure, find_program

from .contestants import Contestant
from .server import TIMEOUT_SECONDS
from .site import ADDRESS, ORIGIN_PORT, PLACEHOLDER, SECRET_HOST, TLS_CIPHER, TLS_GROUP, Site
from .workloads import Load


def check_origin_wants_key(site: Site) -> None:
    if "HTTP/1.1 401 " not in _probe(site, SECRET_HOST, ORIGIN_PORT, PLACEHOLDER):
        raise Failure("the origin did not reject the placeholder")


def _probe(site: Site, host: str, port: int, credential: str) -> str:
    """Sends one request. Returns the client's account of the handshake, and the response."""
    head = f"Host: {host}\r\nAuthorization: Bearer {credential}\r\nConnection: close\r\n"
    client = [find_program("openssl"), "s_client", "-brief", "-ign_eof"]
    return subprocess.run(
        [*client, "-connect", f"{ADDRESS}:{port}", "-servername", host],
        env=site.environment,
        input=f"GET /tls HTTP/1.1\r\n{head}\r\n",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIMEOUT_SECONDS,
    ).stdout


def check_tls(site: Site, contestant: Contestant) -> None:
    """With one request. Both hops must use the agreed group and cipher."""
    output = _probe(site, contestant.host, contestant.port(Load()), contestant.credential(site))
    for expected in (
        "HTTP/1.1 200 ",
        f"Temp Key: {TLS_GROUP}",
        f"Ciphersuite: {TLS_CIPHER}",
        f"origin: {TLS_GROUP} {TLS_CIPHER} HTTP/1.1",
    ):
        if expected not in output:
            raise Failure(f"{contestant.name}: expected {expected!r} in:\n{output}")


def check_log(
    site: Site, contestant: Contestant, answered: int, in_flight: int, path: Path | None = None
) -> None:
    """Requests that were in flight when the load stopped may have been logged too."""
    with (path or site.log).open("rb") as log:
        if contestant.is_keyhole:
            secrets = ["API_KEY"] if contestant.swaps else []
            records = (json.loads(line) for line in log)
            served = (each for each in records if each.get("status") == 200)
            count = sum(each["secrets"] == secrets and "event" not in each for each in served)
            is_right = answered <= count <= answered + in_flight
        else:
            count = sum(b"GET " in line for line in log)
            is_right = answered <= count
    if not is_right:
        raise Failure(f"{contestant.name} logged {count} requests, but answered {answered}")
