"""A real PostgreSQL server with TLS."""

import contextlib
import os
import secrets
import subprocess
from collections.abc import Iterator
from pathlib import Path

from lab import DEADLINE, wait_for
from lab.certificates import Authority
from lab.daemons import AS_ORDINARY_USER, SERVER_UID, ordinary_home, ordinary_server

DATABASE_HOST = "db.example.com"
PROGRAMS = "/usr/lib/postgresql"
# Only the role "old" has an MD5 password, and only "plain" is asked for the password itself.
RULES = """
local all tester trust
host all plain all password
host all old all md5
host all all all scram-sha-256
"""


class Database:
    """The roles app, old and plain have `password`. app owns the databases shop and books."""

    def __init__(self, home: Path, port: int) -> None:
        self.home, self.port = home, port
        self.password = f"real-{secrets.token_hex(20)}"

    def sql(self, *statements: str, database: str = "postgres") -> str:
        """As the superuser."""
        command = [
            "psql",
            "-h",
            str(self.home),
            "-p",
            str(self.port),
            "-Utester",
            "-XAtq",
            database,
        ]
        command += ["-vON_ERROR_STOP=1", *(f"-c{each}" for each in statements)]
        return subprocess.check_output(command, text=True, timeout=DEADLINE).strip()


@contextlib.contextmanager
def database_server(
    authority: Authority, address: str, port: int = 5432, name: str = DATABASE_HOST
) -> Iterator[Database]:
    programs = max(Path(PROGRAMS).glob("*/bin"))
    with ordinary_home() as home:
        data, identity = home / "data", home / "identity.pem"
        initdb: list[str | Path] = [
            programs / "initdb",
            "--no-sync",
            "-Atrust",
            "-Utester",
            "-EUTF8",
            data,
        ]
        subprocess.run(
            [*AS_ORDINARY_USER, *initdb],
            check=True,
            cwd="/",
            env={"LANG": "C"},
            stdout=subprocess.PIPE,
        )
        (data / "pg_hba.conf").write_text(RULES)
        identity.touch(0o600)
        identity.write_bytes(authority.server_pem([name]))
        os.chown(identity, SERVER_UID, -1)
        flags: list[str | Path] = [
            "-D",
            data,
            "-F",
            "-k",
            home,
            "-h",
            address,
            "-p",
            str(port),
            "-l",
        ]
        flags += ["--log_min_messages=panic"]
        flags += [f"--ssl_cert_file={identity}", f"--ssl_key_file={identity}"]
        with ordinary_server(address, port, programs / "postgres", *flags):
            wait_for(lambda: "ready" in (data / "postmaster.pid").read_text(), "postgres")
            database = Database(home, port)
            login = f"login password '{database.password}'"
            database.sql(
                *(f"create role {role} {login}" for role in ("app", "plain")),
                *(f"create database {each} owner app" for each in ("shop", "books")),
                "set password_encryption = md5",
                f"create role old {login}",
            )
            try:
                yield database
            finally:  # Otherwise the server would wait for its clients.
                others = "from pg_stat_activity where client_port > 0"
                database.sql(f"select pg_terminate_backend(pid) {others}")
