"""Who is measured, and how each is started."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .rig.command import find_program
from .site import ADDRESS, ORIGIN_PORT, PLACEHOLDER, PLAIN_HOST, PROXY_PORT, SECRET_HOST, Site

Command = list[str | Path]


@dataclass(frozen=True)
class Contestant:
    name: str
    command: Callable[[Site], Command] | None  # none: the load goes straight to the origin
    swaps: bool
    host: str = SECRET_HOST

    @property
    def port(self) -> int:
        return PROXY_PORT if self.command else ORIGIN_PORT

    def credential(self, site: Site) -> str:
        """What the client sends. The origin wants the real key whoever stands in between."""
        return PLACEHOLDER if self.swaps else site.key


def nginx(site: Site, configuration: str = "nginx.conf") -> Command:
    path = site.configure(configuration)
    return [find_program("nginx"), "-e", "stderr", "-p", site.folder, "-c", path]


def haproxy(site: Site) -> Command:
    return [find_program("haproxy"), "-db", "-f", site.configure("haproxy.cfg")]


def keyhole(site: Site) -> Command:
    # wrk cannot send CONNECT, but this port also takes a ClientHello, as TLS to its SNI on 443.
    return [
        *(site.keyhole, "serve", "-c", site.configure("policy.yaml")),
        *("--listen", f"{ADDRESS}:{PROXY_PORT}", "--audit", site.log, "--workers", "1"),
    ]


DIRECT = Contestant("direct", None, swaps=False)
HAPROXY = Contestant("haproxy", haproxy, swaps=True)
CONTESTANTS = (
    DIRECT,
    Contestant("nginx", nginx, swaps=True),
    HAPROXY,
    Contestant("keyhole-swap", keyhole, swaps=True),
    Contestant("keyhole-plain", keyhole, swaps=False, host=PLAIN_HOST),
)
