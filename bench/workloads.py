"""The kinds of load, and the goals that keyhole has for them."""

from dataclasses import dataclass, replace

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True)
class Load:
    reply_size: int = KIB
    connections: int = 32
    keep_alive: bool = True
    # h2load times each request, so the warm-up can be left out. wrk reads large replies faster.
    # Both resume TLS sessions wherever the server lets them; "handshakes" never does.
    generator: str = "h2load"
    http2: bool = False
    workers: int = 1  # of keyhole, and threads of HAProxy
    reads_models: bool = False  # keyhole takes both hosts for a model's API


@dataclass(frozen=True)
class Race:
    """Everyone gets the same load. Goals are ratios to the better of HAProxy and nginx."""

    name: str
    title: str
    load: Load
    plain_goal: float
    swap_goal: float
    about_latency: bool = False  # compared by the median latency added, not by CPU


@dataclass(frozen=True)
class Series:
    """keyhole gets several loads. The goal is a ratio to its own CPU under the first."""

    name: str
    title: str
    loads: dict[str, Load]
    goal: float
    peer: str | None = None  # gets them too, to show what the machine adds


_RETURNING = Load(connections=8, keep_alive=False, generator="wrk")
_STRANGERS = replace(_RETURNING, generator="handshakes")

RACES = (
    Race("small", "1 KiB reply, 32 connections", Load(), 0.9, 1.1),
    Race("h2", "The same over HTTP/2", Load(http2=True), 0.9, 1.1),
    Race("download", "16 MiB download", Load(16 * MIB, connections=1, generator="wrk"), 0.6, 0.9),
    Race("connect", "New connection, resumed", _RETURNING, 1.0, 1.1),
    Race("handshake", "New connection, full handshake", _STRANGERS, 1.0, 1.1),
    Race("latency", "Latency added, one connection", Load(connections=1), 1.0, 1.7, True),
)

SERIES = (
    Series(
        "scale",
        "1 KiB reply, more connections",
        {f"{count:,} connections": Load(connections=count) for count in (100, 1000, 5000)},
        1.15,
    ),
    Series(
        "workers",
        "1 KiB reply, 32 connections, more workers",
        {"1 worker": Load(), "2 workers": Load(workers=2)},
        1.15,
        "haproxy",
    ),
)
