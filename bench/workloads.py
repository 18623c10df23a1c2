"""The kinds of work that every contestant is given."""

from dataclasses import dataclass

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    reply_size: int
    connections: int
    keep_alive: bool = True
    about_latency: bool = False  # compared by the median latency added, not by CPU


WORKLOADS = (
    Workload("small", "1 KiB reply, 32 keep-alive connections", KIB, 32),
    Workload("download", "16 MiB reply, one connection", 16 * MIB, 1),
    # wrk resumes its TLS session wherever the server lets it, as nginx and HAProxy do.
    Workload("connect", "1 KiB reply, a new connection each, 8 at once", KIB, 8, keep_alive=False),
    Workload("latency", "1 KiB reply, one keep-alive connection", KIB, 1, about_latency=True),
)
