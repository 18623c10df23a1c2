"""pgbench's select-only transactions, through keyhole and through PgBouncer."""

import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from lab import wait_for
from lab.certificates import Authority
from lab.command import Failure, find_program, run
from lab.daemons import AS_ORDINARY_USER, SERVER_UID
from lab.postgres import Database, database_server

from .contestants import Command, labelled
from .processes import cpu_microseconds, family, name_of
from .report import Goal, Section, duration, spread
from .server import serving
from .site import ADDRESS, PLACEHOLDER, PROXY_PORT, SECRET_HOST, Site

CLIENTS = 8
LOGINS = 40
PORT = 5432


def _keyhole(binary: Path, site: Site, database: Database, roots: Path) -> Command:
    password, policy = site.folder / "database-password", site.folder / "database.yaml"
    password.touch(0o600)
    password.write_text(database.password)
    to = [f"postgres://app@{SECRET_HOST}:{PORT}/shop"]
    secret = {"to": to, "file": str(password), "placeholder": PLACEHOLDER}
    upstream = {"ca_file": str(roots), "private": {SECRET_HOST: [f"{ADDRESS}/32"]}}
    policy.write_text(json.dumps({"secrets": {"DATABASE_URL": secret}, "upstream": upstream}))
    return [binary, "serve", "-c", policy, "--audit", site.log, f"--listen={ADDRESS}:{PROXY_PORT}"]


def _pgbouncer(site: Site, database: Database, roots: Path) -> Command:
    users, settings = database.home / "users", database.home / "pgbouncer.ini"
    users.write_text(f'"app" "{PLACEHOLDER}"\n')
    values = {"password": database.password, "users": str(users), "roots": str(roots)}
    settings.write_text(site.configure("pgbouncer.ini", **values, port=str(PORT)).read_text())
    for each in (users, settings, roots):
        os.chown(each, SERVER_UID, -1)
    return [*AS_ORDINARY_USER, find_program("pgbouncer"), settings]


def _drive(root: int, *flags: str) -> int:
    """The number of transactions."""
    url = f"postgres://app:{PLACEHOLDER}@{ADDRESS}:{PROXY_PORT}/shop?sslmode=disable"
    output = run("pgbench", "--no-vacuum", "--select-only", *flags, url)
    # A session's time is its parent's only once it has been waited for.
    wait_for(lambda: not _has_sessions(root), "the sessions to end")
    count = re.search(r"actually processed: (\d+)", output)
    if not count or "failed transactions: 0 " not in output:
        raise Failure(f"pgbench did not complete:\n{output}")
    return int(count[1])


def _has_sessions(root: int) -> bool:
    try:
        return any(name_of(each).startswith("keyhole-post") for each in family(root))
    except (FileNotFoundError, ProcessLookupError):  # one has just ended
        return True


def _measure(root: int, *flags: str) -> tuple[float, int]:
    """The CPU time that it took, and the number of transactions."""
    before = cpu_microseconds(family(root))
    count = _drive(root, *flags)
    return cpu_microseconds(family(root)) - before, count


def _turn(site: Site, command: Command, seconds: float) -> tuple[float, float]:
    """The CPU for a transaction, with the logins taken off, and for a login."""
    # Before version 18, PostgreSQL lacks the one TLS group that the other workloads permit.
    command = [find_program("env"), "--unset=OPENSSL_CONF", *command]
    with serving(site, command, PROXY_PORT, site.folder / "pgbench.log") as root:
        _drive(root, f"--client={CLIENTS}", "--transactions=100")
        logins, _ = _measure(root, "--connect", f"--transactions={LOGINS - 1}")
        idle, _ = _measure(root, f"--client={CLIENTS}", "--transactions=1")
        busy, count = _measure(root, f"--client={CLIENTS}", f"--time={math.ceil(3 * seconds)}")
    return (busy - idle) / (count - CLIENTS), logins / LOGINS


def measure_pgbench(site: Site, builds: Mapping[str, Path], seconds: float, rounds: int) -> Section:
    headings = ["CPU for", "A transaction", "Spread", "A new connection"]
    section = Section("pgbench", f"One SELECT a transaction, on {CLIENTS} connections", headings)
    authority = Authority()
    with database_server(authority, ADDRESS, PORT, SECRET_HOST) as database:
        roots = database.home / "roots.pem"
        roots.write_bytes(authority.pem)
        run("pgbench", "--initialize", f"--host={database.home}", "--username=tester", "shop")
        database.sql("grant select on all tables in schema public to app", database="shop")
        commands = {"pgbouncer": _pgbouncer(site, database, roots)}
        for label, binary in builds.items():
            commands[labelled("keyhole", label)] = _keyhole(binary, site, database, roots)
        turns = [{n: _turn(site, c, seconds) for n, c in commands.items()} for _ in range(rounds)]

    peer = median(turn["pgbouncer"][0] for turn in turns)
    for name in commands:
        costs, logins = zip(*(turn[name] for turn in turns), strict=True)
        section.samples[name] = {"transaction_us": costs, "connection_us": logins}
        section.rows.append(
            [name, duration(median(costs)), spread(costs), duration(median(logins))]
        )
        if name != "pgbouncer":
            section.goals.append(Goal("CPU for a transaction", name, median(costs) / peer, 1))
    return section
