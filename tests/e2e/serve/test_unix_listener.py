"""`serve --listen unix:PATH`."""

import os
import socket
import stat

from lab import HOST, tunnels, wait_for
from lab.client import trusting
from lab.http2 import DATA, END_STREAM, SETTINGS, block_frames, frame, literal, request_fields
from lab.listeners import dial_unix


def test_http2_and_tunnels_pass(keyhole, policy, origin, folder):
    policy.allow(HOST, "tcp://db.example.com:5432")
    server = keyhole.serve("--listen", f"unix:{folder}/socket")

    client = dial_unix(server, folder / "socket")
    assert client.tunnel(f"{HOST}:443").status == 200
    context = trusting(server.ca)
    context.set_alpn_protocols(["h2"])
    client.start_tls(context, HOST)
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0)
    client.send(preface + block_frames(1, literal(request_fields())))
    seen = b""
    while frame(DATA, END_STREAM, 1, b"ok") not in seen and frame(DATA, 0, 1, b"ok") not in seen:
        assert (more := client.socket.recv(65536))
        seen += more

    raw = tunnels.RawServer()
    raw.listen(5432)
    try:
        connection = dial_unix(server, folder / "socket").socket
        connection.sendall(tunnels.SOCKS_GREETING + tunnels.socks_request("db.example.com", 5432))
        assert tunnels.receive(connection, 12)[:4] == b"\5\0\5\0"
        data = os.urandom(50000)
        assert tunnels.finish(connection, data) == tunnels.BANNER + data + tunnels.FAREWELL
    finally:
        raw.close()


def test_the_socket_is_private_unless_a_group_is_named(keyhole, folder):
    path = folder / "socket"
    before = os.umask(0)
    try:
        for flags, mode in [((), 0o600), (("--socket-group", str(os.getgid())), 0o660)]:
            server = keyhole.serve("--listen", f"unix:{path}", *flags)
            assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_gid) == (mode, os.getgid())
            server.stop()
            assert not path.exists()
    finally:
        os.umask(before)


def test_only_a_stale_socket_is_replaced(keyhole, folder):
    (folder / "file").write_text("kept")
    (folder / "link").symlink_to("stale")
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(folder / "stale"))
    with socket.create_server(str(folder / "live"), family=socket.AF_UNIX):
        for name, cause in [("file", "not a socket"), ("link", "not a socket"), ("live", "in use")]:
            before = (folder / name).lstat()
            flags = ("-c", keyhole.policy.write(), "--listen", f"unix:{folder / name}")
            result = keyhole.command("serve", *flags)
            assert result.returncode == 1 and cause in result.stderr, result.stderr
            assert os.path.samestat((folder / name).lstat(), before)

    server = keyhole.serve("--listen", f"unix:{folder}/stale")
    wait_for(lambda: "listening on unix:" in server.output, "the announcement")
    assert dial_unix(server, folder / "stale").fetch().outcome == (403, "not-allowed")
    (folder / "file").rename(folder / "stale")
    server.stop()
    assert (folder / "stale").read_text() == "kept"
