"""A real PostgreSQL server with TLS, and both ends of its protocol, message by message."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path

from lab import DEADLINE, wait_for
from lab.daemons import AS_ORDINARY_USER, SERVER_UID, ordinary_home, ordinary_server

DATABASE_HOST = "db.example.com"
PROGRAMS = "/usr/lib/postgresql"
TLS_REQUEST, CANCEL_REQUEST, VERSION = 80877103, 80877102, 3 << 16
# Only the role "old" has an MD5 password, and only "plain" is asked for the password itself.
RULES = """
local all tester trust
host all plain all password
host all old all md5
host all all all scram-sha-256
"""


class Database:
    """The roles app, old and plain have `password`. app owns the databases shop and books."""

    def __init__(self, home, port):
        self.home, self.port = home, port
        self.password = f"real-{secrets.token_hex(20)}"

    def sql(self, *statements, database="postgres"):
        """As the superuser."""
        command = ["psql", "-h", self.home, "-p", str(self.port), "-Utester", "-XAtq", database]
        command += ["-vON_ERROR_STOP=1", *(f"-c{each}" for each in statements)]
        return subprocess.check_output(command, text=True, timeout=DEADLINE).strip()


@contextlib.contextmanager
def database_server(authority, address, port=5432):
    programs = max(Path(PROGRAMS).glob("*/bin"))
    with ordinary_home() as home:
        data, identity = home / "data", home / "identity.pem"
        initdb = [programs / "initdb", "--no-sync", "-Atrust", "-Utester", "-EUTF8", data]
        subprocess.run(
            [*AS_ORDINARY_USER, *initdb], check=True, cwd="/", env={}, stdout=subprocess.PIPE
        )
        (data / "pg_hba.conf").write_text(RULES)
        identity.touch(0o600)
        identity.write_bytes(authority.server_pem([DATABASE_HOST]))
        os.chown(identity, SERVER_UID, -1)
        flags = ["-D", data, "-F", "-k", home, "-h", address, "-p", str(port), "-l"]
        flags += [f"--ssl_cert_file={identity}", f"--ssl_key_file={identity}"]
        with ordinary_server(address, port, programs / "postgres", *flags):
            wait_for(lambda: "ready" in (data / "postmaster.pid").read_text(), "postgres")
            database = Database(home, port)
            login = f"login password '{database.password}'"
            database.sql(
                *(f"create role {name} {login}" for name in ("app", "plain")),
                *(f"create database {name} owner app" for name in ("shop", "books")),
                "set password_encryption = md5",
                f"create role old {login}",
            )
            try:
                yield database
            finally:  # Otherwise the server would wait for its clients.
                others = "from pg_stat_activity where client_port > 0"
                database.sql(f"select pg_terminate_backend(pid) {others}")


def message(kind, body):
    return kind + (len(body) + 4).to_bytes(4) + body


def startup(*parameters, version=VERSION):
    text = "".join(f"{each}\0" for each in parameters) + "\0"
    return message(b"", version.to_bytes(4) + text.encode())


def receive(connection, count):
    data = b""
    while len(data) < count and (piece := connection.recv(count - len(data))):
        data += piece
    return data


def read_message(connection, is_first=False):
    """Its type and its body. Both are empty at the end of the stream."""
    kind = b"" if is_first else receive(connection, 1)
    return kind, receive(connection, int.from_bytes(receive(connection, 4)) - 4)


def read_until(connection, kinds=b"ZE"):
    """The last body of each type, up to a message of one of `kinds` or the end."""
    seen = {}
    while True:
        kind, seen[kind] = read_message(connection)
        if kind in kinds:
            return seen


def log_in(connection, password, *parameters, version=VERSION):
    """What read_until() gives, with any answer to the startup message."""
    connection.sendall(
        startup(*(parameters or ("user", "app", "database", "shop")), version=version)
    )
    seen = read_until(connection, b"RE")
    if b"R" in seen:
        connection.sendall(message(b"p", password.encode() + b"\0"))
        seen |= read_until(connection)
    return seen


def send_query(connection, text):
    connection.sendall(message(b"Q", text.encode() + b"\0"))


def query(connection, text):
    """The value in the one column of the last row."""
    send_query(connection, text)
    return read_until(connection, b"Z")[b"D"][6:].decode()


def cancel(connection, key):
    """Returns once the other end has closed."""
    connection.sendall(message(b"", CANCEL_REQUEST.to_bytes(4) + key))
    assert connection.recv(1) == b""
