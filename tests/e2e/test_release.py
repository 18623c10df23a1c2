"""The build that users install: its hardening, and its memory under a long transfer."""

import re
import subprocess
import zlib

import pytest

from lab import http1, processes

pytestmark = pytest.mark.release

BLOCK = bytes(range(256)) * 4096
GIBIBYTE = 1 << 30
GROWTH_LIMIT_KIB = 8 * 1024


def send_gibibyte(stream):
    """Returns the length and the checksum. No two blocks are alike, so disorder would show."""
    checksum = 0
    for number in range(GIBIBYTE // len(BLOCK)):
        block = number.to_bytes(4) + BLOCK[4:]
        checksum = zlib.crc32(block, checksum)
        stream.send(block)
    return GIBIBYTE, checksum


def receive(stream, head):
    length = checksum = 0
    for piece in stream.body_pieces(head):
        length, checksum = length + len(piece), zlib.crc32(piece, checksum)
    return length, checksum


def test_a_gibibyte_crosses_each_way_in_constant_memory(proxy, origin):
    received = []

    def swallow_and_return(stream, request):
        received.append(receive(stream, request))
        stream.send(http1.encode("HTTP/1.1 200 OK", {"Content-Length": GIBIBYTE}))
        send_gibibyte(stream)

    origin.routes["/large"] = swallow_and_return
    client = proxy.connect()
    assert client.get().status == 200
    pids = [proxy.pid(role) for role in ("supervisor", "proxy", "broker")]
    before = sum(processes.kibibytes(pid, "VmRSS") for pid in pids)

    client.begin("PUT", "/large", {"Content-Length": GIBIBYTE})
    sent = send_gibibyte(client)
    received.append(receive(client, client.read_head()))

    assert received == [sent, sent]
    assert sum(processes.kibibytes(pid, "VmHWM") for pid in pids) - before < GROWTH_LIMIT_KIB


@pytest.mark.parametrize(
    "pattern",
    [
        r"\(FLAGS_1\).* PIE",
        r"GNU_RELRO",
        r"\(FLAGS\).* BIND_NOW",
        r"GNU_STACK.* RW ",
        r"__stack_chk_fail",
        r"printf_chk",
    ],
)
def test_the_binary_is_hardened(keyhole_binary, pattern):
    options = ["--wide", "--segments", "--dynamic", "--dyn-syms"]
    listing = subprocess.check_output(
        ["readelf", *options, keyhole_binary], env={"PATH": "/usr/bin"}
    )
    assert re.search(pattern, listing.decode())


def test_the_installed_program_works_on_its_own(keyhole, policy, origin):
    build = next(each for each in keyhole.binary.parents if (each / "build.ninja").exists())
    root = keyhole.folder / "root"
    subprocess.run(["meson", "install", "-C", build, "--no-rebuild", "--destdir", root], check=True)
    [keyhole.binary] = root.glob("**/bin/keyhole")
    secret = policy.secret()
    assert keyhole.serve().get("/", {"X-Api-Key": secret.placeholder}).status == 200
    assert origin.only_request["X-Api-Key"] == secret.value
