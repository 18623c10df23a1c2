"""Fills keyhole's store, and reads it by docs/formats.md alone, with none of keyhole's code."""

import ctypes
import hashlib
import io
import struct

sodium = ctypes.CDLL("libsodium.so.23")
MAGIC = b"keyhole-store\n"


def put(keyhole, name, value, **options):
    result = keyhole.command("secret", "set", name, input=value, **options)
    assert result.returncode == 0, result.stderr


def stored_secret(keyhole, name="KEY", **keys):
    """Like Policy.secret(), with the store as the source. The caller puts the value there."""
    secret = keyhole.policy.secret(name, **keys)
    (keyhole.policy.folder / keyhole.policy.document["secrets"][name].pop("file")).unlink()
    return secret


def blake2b(data, key=b""):
    return hashlib.blake2b(data, key=key, digest_size=32).digest()


def with_checksum(body):
    return body + blake2b(body)


def decrypt(key, name, sealed):
    size = ctypes.c_ulonglong
    value = ctypes.create_string_buffer(len(sealed) - 40)
    nonce, box = sealed[:24], sealed[24:]
    entry_key = blake2b(b"entry:" + name, key)
    status = sodium.crypto_aead_xchacha20poly1305_ietf_decrypt(
        value, None, None, box, size(len(box)), name, size(len(name)), nonce, entry_key
    )
    assert status == 0
    return value.raw.decode()


def key_of(keyhole):
    """The key of a store that store.key opens."""
    material = (keyhole.state / "store.key").read_bytes().rstrip(b"\r\n")
    return blake2b(b"store:" + material, (keyhole.state / "store").read_bytes()[31:47])


def contents(keyhole):
    """The names and values of a store whose key is in store.key."""
    data = (keyhole.state / "store").read_bytes()
    assert data == with_checksum(data[:-32])
    stream = io.BytesIO(data[:-32])

    def number():
        return int.from_bytes(stream.read(4), "big")

    def string():
        return stream.read(number())

    assert struct.unpack(">14sIBIII", stream.read(31)) == (MAGIC, 1, 0, 0, 0, 0)
    key = key_of(keyhole)
    assert stream.read(16 + 32)[16:] == blake2b(b"check:", key)
    entries = [(string(), string()) for _ in range(number())]
    assert stream.read() == b""
    return {name.decode(): decrypt(key, name, sealed) for name, sealed in entries}
