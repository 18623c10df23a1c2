"""The run's CA, for clients that have a trust store of their own."""

import contextlib
import sqlite3
import ssl

from lab import HOST

GRPC = f"""
import grpc
channel = grpc.secure_channel("{HOST}", grpc.ssl_channel_credentials())
channel.unary_unary("/lab/Call").future(b"", timeout=20).exception()
"""


def authority_of(keyhole):
    return ssl.PEM_cert_to_DER_cert((keyhole.work / "ca.pem").read_text())


def test_each_store_has_this_runs_ca_and_the_home_keeps_none(keyhole):
    own = keyhole.work / ".tools/jdk/lib/security/cacerts"
    own.parent.mkdir(parents=True)
    own.write_text("its own")
    script = """
        cp /.keyhole/ca.pem ~/.pki/nssdb/cert9.db .
        cp "${JAVA_TOOL_OPTIONS#-Djavax.net.ssl.trustStore=}" cacerts
        rm -r .tools
    """
    result = keyhole.run("sh", "-ec", script)
    assert result.returncode == 0, result.stderr
    assert authority_of(keyhole) in (keyhole.work / "cacerts").read_bytes()
    with contextlib.closing(sqlite3.connect(keyhole.work / "cert9.db")) as store:
        assert store.execute("pragma integrity_check").fetchall() == [("ok",)]
        rows = store.execute("select a11, hex(ace536358) from nssPublic").fetchall()
    assert rows == [(authority_of(keyhole), ""), (None, "CE534352")]

    [mount_point] = keyhole.state.glob("homes/*/.pki")
    assert list(mount_point.iterdir()) == []
    mount_point.rmdir()
    mount_point.symlink_to(keyhole.home)
    result = keyhole.run("true")
    assert result.returncode == 125 and "has a symbolic link in the way" in result.stderr


def test_the_search_for_a_jvm_follows_no_link(keyhole):
    """N links to their own folder would be N * N paths for the host to look at."""
    store = keyhole.folder / "jdk/lib/security/cacerts"
    store.parent.mkdir(parents=True)
    store.write_text("its own")
    (keyhole.work / "link").symlink_to(keyhole.folder / "jdk")
    script = """
        echo "${JAVA_TOOL_OPTIONS+set}"
        mkdir -p ~/.gradle/jdks/a && cp -r link/ ~/.gradle/jdks/a/b
    """
    for expected in ("\n", "set\n"):
        result = keyhole.run("sh", "-c", script, flags=["--share", keyhole.folder / "jdk"])
        assert result.stdout == expected, result.stderr


def test_grpc_trusts_the_ca(keyhole, policy, origin2):
    policy.allow(HOST)
    result = keyhole.run("/usr/bin/python3", "-c", GRPC)
    assert [record["path"] for record in keyhole.records()] == ["/lab/Call"], result.stderr
