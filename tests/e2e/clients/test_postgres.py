"""postgres:// secrets, against a real server."""

import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from lab import DEADLINE, ORIGIN_IPV4, namespace, processes, tickets, wait_for
from lab import postgres_wire as wire
from lab.approvals import Operator
from lab.client import trusting
from lab.keyhole import Keyhole
from lab.listeners import write_identity
from lab.postgres import DATABASE_HOST, database_server
from lab.programs import FETCHED
from lab.project import write
from lab.reloading import reload

SERVER = f"{DATABASE_HOST}:5432"
SHOP, BOOKS = f"postgres://app@{SERVER}/shop", f"postgres://app@{SERVER}/books"
WHO = "select current_user || ' ' || current_database()"

PSYCOPG = """
import os, threading, time, psycopg
with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
    print(db.execute("select pg_backend_pid() = %s", [db.info.backend_pid]).fetchone()[0])
    def interrupt():
        with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as other:
            sleepers = "select from pg_stat_activity where wait_event = 'PgSleep'"
            while not other.execute(sleepers).rowcount:
                time.sleep(0.01)
        db.cancel()
    threading.Thread(target=interrupt).start()
    try:
        db.execute("select pg_sleep(600)")
    except psycopg.errors.QueryCanceled:
        print("cancelled", db.execute("select 1 + 1").fetchone()[0])
"""
# With sslmode=require, this client verifies the certificate.
NODE = """
const { Client } = require(process.argv[1]);
(async () => {
  for (const mode of ["disable", "require"]) {
    const db = new Client({ connectionString: process.env.DATABASE_URL.replace("disable", mode) });
    await db.connect();
    console.log((await db.query("select $1::text as mode", [mode])).rows[0].mode);
    await db.end();
  }
})();
"""
CLIENTS = r"""
set -e
ask() { psql "$1" -XAtqc "$2"; }
ask "$DATABASE_URL" "select current_user, ssl from pg_stat_ssl where pid = pg_backend_pid()"
ask "${DATABASE_URL%=*}=verify-full&channel_binding=disable" "select 'verified'"
wrong=$(echo "${DATABASE_URL%=*}=require" | sed s/@/x@/)
ask "$wrong" "select 'entered'" 2>&1 | grep -o foreign-credential
ask "$DATABASE_URL" "create table numbers (n int)"
seq 300000 | ask "$DATABASE_URL" "copy numbers from stdin"
[ "$(ask "$DATABASE_URL" "copy numbers to stdout" | cksum)" = "$(seq 300000 | cksum)" ]
pg_dump "$DATABASE_URL" | grep -x 299999
echo "select 1" | pgbench -n -f - -c 3 -t 20 -M prepared "$DATABASE_URL" | grep -o 60/60
/usr/bin/python3 -c "$0"
node --no-warnings -e "$1" "$2/node_modules/pg"
"""


@pytest.fixture(scope="module")
def database(authority):
    with database_server(authority, ORIGIN_IPV4) as server:
        yield server


@pytest.fixture
def shop(policy, database):
    return policy.secret("DATABASE_URL", [SHOP], value=database.password)


def dial(server, ticket=None):
    """Through CONNECT."""
    client = server.dial(SERVER)
    fields = tickets.basic(ticket) if ticket else {}
    assert tickets.send_connect(client, fields, SERVER).outcome == (200, None)
    return client.socket


def in_tls(server, connection):
    """With no SSLRequest first, as libpq 17 can."""
    context = trusting(server.ca)
    context.set_alpn_protocols(["postgresql"])
    connection = context.wrap_socket(connection, server_hostname=DATABASE_HOST)
    assert connection.selected_alpn_protocol() == "postgresql"
    return connection


def logged_in(connection, password):
    """The connection, and its key for cancelling."""
    seen = wire.log_in(connection, password)
    assert b"Z" in seen, seen
    return connection, seen[b"K"]


def sleepers(database):
    return int(database.sql("select count(*) from pg_stat_activity where wait_event = 'PgSleep'"))


def psql(url):
    command = ["psql", url, "-XAtc", WHO]
    result = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)
    return result.stdout.strip() or result.stderr


def printed_url(keyhole, *flags, **options):
    result = keyhole.command("env", "--format=docker", *flags, **options)
    assert result.returncode == 0, result.stderr
    return dict(line.split("=", 1) for line in result.stdout.splitlines())["DATABASE_URL"]


def test_real_clients_copy_and_cancel_with_a_placeholder(keyhole, shop):
    pg = FETCHED / "pg"
    result = keyhole.run("sh", "-c", CLIENTS, PSYCOPG, NODE, pg, flags=("--share", pg))
    expected = "app|t verified foreign-credential 299999 60/60 True cancelled 2 disable require"
    assert (result.returncode, result.stdout.split()) == (0, expected.split()), result.stderr
    assert "session" not in result.stderr and "postgres:" not in result.stderr.replace("://", "")
    logins = [each for each in keyhole.records() if each["method"] != "CANCEL"]
    found = {(e["scheme"], e["rule"], e["path"], e["reason"], *e["secrets"]) for e in logins}
    refused = {each for each in found if each[3]}
    assert [each[3:] for each in refused] == [("foreign-credential",)]
    assert found - refused == {("postgres", SHOP, "/shop", None, "DATABASE_URL")}
    assert max(each["bytes_up"] for each in logins) > 1_900_000
    assert f"postgres://{SERVER}" in keyhole.command("log", keyhole.audit).stdout


def test_a_masked_url_gets_the_placeholder_of_its_own_login(keyhole, policy, database):
    url = f"postgresql://app:{database.password}@{DATABASE_HOST}/shop"
    secret = policy.secret("DATABASE_URL", [SHOP], source="command", value=url)
    strict = "sslmode=verify-full&channel_binding=require"
    (keyhole.work / ".env").write_text(
        f"DATABASE_URL='{url}?{strict}'\nOTHER={url.replace('shop', 'books')}\n"
    )
    result = keyhole.run("sh", "-c", f'cat .env; . ./.env; psql "$DATABASE_URL" -XAtc "{WHO}"')
    own, other, answer = result.stdout.splitlines()
    masked = url.replace(database.password, secret.placeholder)
    assert (own, answer) == (f"DATABASE_URL='{masked}?{strict}'", "app shop"), result.stderr
    assert secret.placeholder not in other and database.password not in other


@pytest.mark.any_user
def test_only_the_rules_login_passes(keyhole, policy, database, shop):
    # The server knows this password only as SASLprep spells it.
    odd = "p\u00e4ss\u2168\ufb01@/:%-" + database.password
    database.sql(f"create role odd login password '{odd}'")
    url = f"postgres://odd:{quote(odd, safe='')}@elsewhere/x"
    books = policy.secret("BOOKS", [f"postgres://odd@{SERVER}/books"], source="store", value=url)
    wrong = policy.secret("WRONG", [BOOKS])
    weak = [f"postgres://{user}@{SERVER}/shop" for user in ("old", "plain")]
    weak = policy.secret("WEAK", weak, value=database.password)
    policy.allow(f"tcp://{SERVER}")  # It opens no raw tunnel.
    server = keyhole.serve()

    own = ("user", "app", "database", "shop")
    for password, parameters, expected in [
        (database.password, own, "must be the placeholder; connect with the URL in $DATABASE_URL"),
        (books.placeholder, own, "foreign-credential"),
        (shop.placeholder, ("user", "app", "database", "postgres"), f"or use {SHOP}"),
        (shop.placeholder, ("user", "tester", "database", "shop"), "secret-not-bound"),
        (shop.placeholder, ("user", "app"), "secret-not-bound"),
        (shop.placeholder, (*own, "database", "books"), "twice"),
        (shop.placeholder, (*own, "USER", "tester"), "twice"),
        (shop.placeholder, (*own, "replication", "database"), "denied: replication"),
        (shop.placeholder, (*own, "options", "-c role=tester"), "permission denied"),
        (wrong.placeholder, ("user", "app", "database", "books"), "the secret WRONG"),
        (weak.placeholder, ("user", "old", "database", "shop"), "does not ask for SCRAM"),
        (weak.placeholder, ("user", "plain", "database", "shop"), "does not ask for SCRAM"),
    ]:
        seen = wire.log_in(dial(server), password, *parameters)
        assert expected.encode() in seen.get(b"E", b""), (parameters, seen)

    connection = dial(server)
    connection.sendall(wire.message(b"", wire.GSS_REQUEST.to_bytes(4)) * 2)
    assert connection.recv(1) == b"N" and b"twice" in wire.read_until(connection)[b"E"]
    # What follows an SSLRequest in the clear is never taken for a part of the secured stream.
    connection = dial(server)
    connection.sendall(wire.message(b"", wire.TLS_REQUEST.to_bytes(4)) + wire.startup(*own))
    assert wire.receive(connection, 100)[:2] in (b"S", b"S\x15")

    connection = dial(server)
    wire.log_in(connection, books.placeholder, "user", "odd", "database", "books")
    assert wire.query(connection, WHO) == "odd books"
    connection = dial(server)
    more = ("_pq_.new", "1", "options", "-c work_mem=77kB")
    seen = wire.log_in(connection, shop.placeholder, *own, *more, version=wire.VERSION + 2)
    assert seen[b"v"] == wire.VERSION.to_bytes(4) + b"\0\0\0\1_pq_.new\0"
    assert wire.query(connection, "show work_mem") == "77kB"

    result = keyhole.command("explain", "-c", policy.write(), "--json", SHOP, f"{SHOP}s")
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    found = [(each["reason"], each["secrets"]) for each in answers]
    assert found == [(None, ["DATABASE_URL"]), ("secret-not-bound", [])]


def test_the_password_is_in_no_process_once_it_has_been_used(keyhole, policy, database):
    sources = ("file", "store", "command")
    secrets = [policy.secret(s.upper(), [SHOP], source=s, value=database.password) for s in sources]
    policy.secret()
    server = keyhole.serve()
    for secret in secrets:
        assert wire.query(logged_in(dial(server), secret.placeholder)[0], WHO) == "app shop"
    session = server.pid("postgres")
    status = processes.status(session)
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapEff"], 16)) == ("2", "1", 0)
    names = ("supervisor", "proxy", "broker", "connector", "ca", "postgres")
    for name in names if os.getuid() == 0 else names[:1]:
        pid = server.pid(name)
        seen = processes.read_memory(pid) + Path(f"/proc/{pid}/environ").read_bytes()
        assert name == "ca" or DATABASE_HOST.encode() in seen, name
        assert database.password.encode() not in seen, name
    for file in keyhole.state.rglob("*"):
        assert not file.is_file() or database.password.encode() not in file.read_bytes(), file


@pytest.mark.any_user
def test_tenants_cancel_only_their_own_and_lose_a_revoked_connection(keyhole, database, shop):
    alice, bob = tickets.issue(keyhole, "alice"), tickets.issue(keyhole, "bob")
    server = keyhole.serve("--tickets", "--workers", "2")
    connection, key = logged_in(dial(server, alice), shop.placeholder)
    wire.send_query(connection, "select pg_sleep(600)")
    wait_for(lambda: sleepers(database), "the query")
    wire.cancel(dial(server, bob), key)
    wire.cancel(server.dial().socket, key)
    wire.cancel(dial(server, alice), key[:7] + bytes([key[7] ^ 1]))
    other, _ = logged_in(dial(server, bob), shop.placeholder)
    assert wire.query(other, WHO) == "app shop" and sleepers(database) == 1
    wire.cancel(in_tls(server, dial(server, alice)), key)
    assert b"C57014" in wire.read_until(connection, b"Z")[b"E"]

    # With no proxy support, straight to the port.
    flags = ("-c", keyhole.policy.write(), "--listen", server.listen)
    url = printed_url(keyhole, *flags, "--ticket", "-", input=alice)
    assert psql(url) == psql(url.replace("disable", "prefer")) == "app shop"
    assert "ticket-required" in psql(printed_url(keyhole, *flags))
    assert "secret-not-bound" in psql(url.replace("/shop", "/books"))
    direct, key = logged_in(server.dial().socket, f"{shop.placeholder}:{alice}")
    wire.send_query(direct, "select pg_sleep(600)")
    wait_for(lambda: sleepers(database), "the query")
    wire.cancel(server.dial().socket, key)
    assert b"C57014" in wire.read_until(direct, b"Z")[b"E"]

    tickets.revoke(keyhole, tickets.id_of(alice))
    assert connection.recv(1) == direct.recv(1) == b""
    assert wire.query(other, WHO) == "app shop"


@pytest.mark.any_user
def test_a_connection_follows_reloads_approvals_and_limits(keyhole, policy, database):
    server = keyhole.serve()
    shop = policy.secret("DATABASE_URL", [SHOP, BOOKS], source="command", value=database.password)
    reload(server)
    kept, _ = logged_in(dial(server), shop.placeholder)
    lost = dial(server)
    assert b"Z" in wire.log_in(lost, shop.placeholder, "user", "app", "database", "books")
    policy.document["secrets"]["DATABASE_URL"]["to"] = [SHOP]
    reload(server)
    assert lost.recv(1) == b""
    assert keyhole.records(1)[0]["reason"] == "secret-not-bound"
    assert wire.query(kept, WHO) == "app shop"

    policy.document["limits"] = [{"rule": SERVER, "bytes_up": "10KiB", "per": "1h"}]
    policy.document["ask"] = [f"tcp://{SERVER}"]
    reload(server)
    assert kept.recv(1) == b""
    refused = dial(server)
    Operator(keyhole).settle("--deny")
    assert b"not-approved" in wire.read_until(refused)[b"E"]
    counted = dial(server)
    Operator(keyhole).settle()
    assert wire.query(logged_in(counted, shop.placeholder)[0], WHO) == "app shop"
    wire.send_query(counted, "select 1" + " " * 11000)
    with contextlib.suppress(ConnectionResetError):
        assert counted.recv(1) == b""
    wait_for(lambda: any(e["rule"] == SERVER for e in keyhole.records()), "the limit's record")


def test_a_guest_of_the_gateway_dials_the_servers_own_name(keyhole, team, red, blue, database):
    secret = red.policy.secret("DATABASE_URL", [SHOP], value=database.password)
    team.serve()
    url = printed_url(keyhole, "-c", team.folder / "red.yaml", "--gateway")
    assert url == f"postgresql://app:{secret.placeholder}@{SERVER}/shop?sslmode=disable"
    query = b"\0\7\1\0\0\1\0\0\0\0\0\0\2db\7example\3com\0\0\1\0\1"
    with namespace.visiting("red"), socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.sendto(query, (red.router, 53))
        url += f"&hostaddr={socket.inet_ntoa(resolver.recv(512)[-4:])}"
        assert psql(url) == "app shop"
    with namespace.visiting("blue"):
        assert psql(url) != "app shop"
    (record,) = [each for each in keyhole.records(2) if each["secrets"]]
    assert (record["sandbox"], record["policy"]) == (red.interface, "red")


def test_a_laptop_reaches_it_through_the_service(keyhole, folder, authority, shop):
    server = keyhole.serve("--tickets", *write_identity(folder, authority))
    (folder / "laptop").mkdir()
    laptop = Keyhole(keyhole.binary, folder / "laptop", authority)
    write(ticket := laptop.home / "ticket", tickets.issue(keyhole) + "\n", 0o600)
    flags = ("--via", f"https://{server.listen}", "--ticket", ticket)
    try:
        script = f'psql "${{DATABASE_URL%=*}}=verify-full" -XAtc "{WHO}"'
        result = laptop.run("sh", "-c", script, flags=flags)
    finally:
        laptop.finish()
    assert result.stdout == "app shop\n", result.stderr


def test_a_host_port_may_be_in_cleartext(keyhole, policy, authority):
    with database_server(authority, "127.0.0.1", 5433) as local:
        users = ("app", "old", "plain")
        for user in users:
            rule = f"postgres://{user}@localhost:5433/shop"
            policy.secret(user.upper(), [rule], value=local.password)
        script = f'for url in $APP $OLD $PLAIN; do psql "$url" -XAtc "{WHO}"; done'
        script += f"; psql postgres://app:{local.password}@127.0.0.1:5433/shop -c ''"
        result = keyhole.run("sh", "-c", script, flags=("--host-port", "5433"))
    assert result.stdout.splitlines() == [f"{user} shop" for user in users], result.stderr
    assert "must be the placeholder" in result.stderr
