"""postgres:// secrets, against a real server."""

import pytest

from lab import ORIGIN_IPV4
from lab.postgres import DATABASE_HOST, database_server

SHOP = f"postgres://app@{DATABASE_HOST}/shop"


@pytest.fixture(scope="module")
def database(authority):
    with database_server(authority, ORIGIN_IPV4) as server:
        yield server


def test_psql_logs_in_with_a_placeholder(keyhole, policy, database):
    policy.secret("DATABASE_URL", [SHOP], value=database.password)
    question = "select current_user, ssl from pg_stat_ssl where pid = pg_backend_pid()"
    result = keyhole.run("sh", "-c", f'psql "$DATABASE_URL" -Atc "{question}"')
    assert (result.returncode, result.stdout) == (0, "app|t\n"), result.stderr
    (record,) = keyhole.records(1)
    assert (record["scheme"], record["secrets"]) == ("postgres", ["DATABASE_URL"])
    assert record["rule"] == f"postgres://app@{DATABASE_HOST}:5432/shop"
