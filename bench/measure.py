"""One contestant on one workload, with the checks that make the figures count."""

import json
import subprocess
import time
from dataclasses import dataclass

from .contestants import Contestant
from .rig.command import Failure, find_program
from .server import PATIENCE_SECONDS, cpu_microseconds, family, pss_kib, serving
from .site import ADDRESS, ORIGIN_PORT, PLACEHOLDER, SECRET_HOST, TLS_CIPHER, TLS_GROUP, Site
from .workloads import Workload


@dataclass(frozen=True)
class Sample:
    requests: int
    requests_per_second: float
    p50_us: float
    p99_us: float
    cpu_us: float  # for each request
    pss_kib: float


def check_origin_wants_key(site: Site) -> None:
    if "HTTP/1.1 401 " not in _probe(site, SECRET_HOST, ORIGIN_PORT, PLACEHOLDER):
        raise Failure("the origin did not reject the placeholder")


def measure(site: Site, contestant: Contestant, workload: Workload, seconds: int) -> Sample:
    """Starts the contestant afresh, so that earlier work leaves no mark on its memory."""
    if contestant.command is None:
        _check_tls(site, contestant)
        return _load(site, contestant, workload, seconds, [])

    with serving(site, contestant.command(site), contestant.port, site.log) as process_id:
        _check_tls(site, contestant)
        processes = family(process_id)
        sample = _load(site, contestant, workload, seconds, processes)
        if family(process_id) != processes:
            raise Failure(f"the processes of {contestant.name} changed during the run")

    with site.log.open("rb") as log:
        lines = sum(1 for _ in log)
    site.log.unlink()
    if lines < sample.requests:
        raise Failure(f"{contestant.name} logged {lines} of {sample.requests} requests")
    return sample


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
        timeout=PATIENCE_SECONDS,
    ).stdout


def _check_tls(site: Site, contestant: Contestant) -> None:
    """Both hops must use the agreed group and cipher. This also warms the contestant up."""
    output = _probe(site, contestant.host, contestant.port, contestant.credential(site))
    for expected in (
        "HTTP/1.1 200 ",
        f"Temp Key: {TLS_GROUP}",
        f"Ciphersuite: {TLS_CIPHER}",
        f"origin: {TLS_GROUP} {TLS_CIPHER}",
    ):
        if expected not in output:
            raise Failure(f"{contestant.name}: expected {expected!r} in:\n{output}")


def _load(
    site: Site, contestant: Contestant, workload: Workload, seconds: int, processes: list[int]
) -> Sample:
    script = site.configure(
        "load.lua",
        host=contestant.host,
        credential=contestant.credential(site),
        keep_alive=str(workload.keep_alive).lower(),
    )
    command = [
        *(find_program("wrk"), "--threads", "1", "--connections", str(workload.connections)),
        *("--duration", str(seconds), "--timeout", "10", "--script", str(script)),
        f"https://{contestant.host}:{contestant.port}/{workload.reply_size}",
    ]

    cpu_before = cpu_microseconds(processes)
    with subprocess.Popen(command, env=site.environment, stdout=subprocess.PIPE, text=True) as wrk:
        try:
            time.sleep(seconds * 0.75)  # memory is read while the connections are open
            memory = pss_kib(processes)
            output, _ = wrk.communicate(timeout=seconds + PATIENCE_SECONDS)
        finally:
            wrk.kill()
    cpu = cpu_microseconds(processes) - cpu_before

    if wrk.returncode != 0:
        raise Failure(f"wrk failed against {contestant.name}:\n{output}")
    totals = json.loads(output.splitlines()[-1])
    requests = totals["requests"]
    if totals["failures"] or not requests or totals["bytes"] < requests * workload.reply_size:
        raise Failure(f"{contestant.name} did not answer every request in full:\n{output}")
    return Sample(
        requests=requests,
        requests_per_second=requests / totals["duration_us"] * 1e6,
        p50_us=totals["p50_us"],
        p99_us=totals["p99_us"],
        cpu_us=cpu / requests,
        pss_kib=memory,
    )
