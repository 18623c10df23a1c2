"""Who is measured, and how each is started."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lab.command import find_program

from .site import (
    ADDRESS,
    ORIGIN_HTTP2_PORT,
    ORIGIN_PORT,
    PLACEHOLDER,
    PLAIN_HOST,
    PROXY_PORT,
    SECRET_HOST,
    Site,
)
from .workloads import KIB, Load

Command = list[str | Path]

KINDS = ("direct", "haproxy", "nginx", "mitmproxy", "keyhole-plain", "keyhole-swap")
PEERS = ("haproxy", "nginx")


@dataclass(frozen=True)
class Contestant:
    kind: str
    command: Callable[[Site, Load], Command] | None  # none: the load goes straight to the origin
    swaps: bool
    host: str = SECRET_HOST
    build: str = ""  # the label of one of several builds of keyhole

    @property
    def name(self) -> str:
        return labelled(self.kind, self.build)

    @property
    def is_keyhole(self) -> bool:
        return self.kind.startswith("keyhole")

    def port(self, load: Load) -> int:
        if self.command:
            return PROXY_PORT
        return ORIGIN_HTTP2_PORT if load.http2 else ORIGIN_PORT

    def credential(self, site: Site) -> str:
        """What the client sends. The origin wants the real key whoever stands in between."""
        return PLACEHOLDER if self.swaps else site.key


def labelled(name: str, build: str) -> str:
    return f"{name} ({build})" if build else name


def line_up(builds: Mapping[str, Path]) -> list[Contestant]:
    contestants = [
        Contestant("direct", None, swaps=False),
        Contestant("haproxy", _haproxy, swaps=True),
        Contestant("nginx", _nginx, swaps=True),
    ]
    if shutil.which("mitmdump"):
        contestants.append(Contestant("mitmproxy", _mitmproxy, swaps=True))
    for kind, host in (("keyhole-plain", PLAIN_HOST), ("keyhole-swap", SECRET_HOST)):
        for label, binary in builds.items():
            command = partial(keyhole, binary)
            contestants.append(Contestant(kind, command, host == SECRET_HOST, host, label))
    return contestants


def keyhole(binary: Path, site: Site, load: Load) -> Command:
    policy = site.configure("policy.yaml")
    if load.reads_models:
        tools = f"server_tools: {{{SECRET_HOST}: [], {PLAIN_HOST}: []}}\n"
        policy.write_text(policy.read_text() + tools)
    # wrk cannot send CONNECT, but this port also takes a ClientHello, as TLS to its SNI on 443.
    return [
        *(binary, "serve", "-c", policy, "--audit", site.log),
        *("--listen", f"{ADDRESS}:{PROXY_PORT}", "--workers", str(load.workers)),
    ]


def nginx_with(site: Site, configuration: Path) -> Command:
    return [find_program("nginx"), "-e", "stderr", "-p", site.folder, "-c", configuration]


def _sizing(load: Load) -> dict[str, str]:
    """Tables and buffers to suit the load: too small costs a peer time, and too large, memory."""
    return {
        "connection_limit": str(2 * load.connections + 256),
        "buffer_size": str(128 * KIB if load.reply_size > 16 * KIB else 16 * KIB),
    }


def _nginx(site: Site, load: Load) -> Command:
    return nginx_with(site, site.configure("nginx.conf", **_sizing(load)))


def _haproxy(site: Site, load: Load) -> Command:
    configuration = site.configure("haproxy.cfg", workers=str(load.workers), **_sizing(load))
    return [find_program("haproxy"), "-db", "-f", configuration]


def _mitmproxy(site: Site, _: Load) -> Command:
    settings = (
        f"confdir={site.folder / 'mitmproxy'}",
        f"ssl_verify_upstream_trusted_ca={site.authority}",
        "connection_strategy=lazy",  # or it offers the client only the origin's protocol
        "stream_large_bodies=64k",
    )
    return [
        *(find_program("mitmdump"), "--mode", f"reverse:https://{SECRET_HOST}:{ORIGIN_PORT}"),
        *("--listen-host", ADDRESS, "--listen-port", str(PROXY_PORT)),
        *("--certs", site.certificate, "--scripts", site.configure("addon.py")),
        *(word for setting in settings for word in ("--set", setting)),
    ]
