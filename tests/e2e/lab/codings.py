"""Compresses a body in each content coding. Python has no br or zstd, so their libraries do."""

import ctypes
import gzip
import zlib
from ctypes import byref, c_size_t


def brotli(data):
    output = ctypes.create_string_buffer(len(data) + 1024)
    size = c_size_t(len(output))
    library = ctypes.CDLL("libbrotlienc.so.1")
    assert library.BrotliEncoderCompress(2, 22, 0, c_size_t(len(data)), data, byref(size), output)
    return ctypes.string_at(output, size.value)


def zstd(data):
    output = ctypes.create_string_buffer(len(data) + 1024)
    library = ctypes.CDLL("libzstd.so.1")
    size = library.ZSTD_compress(output, c_size_t(len(output)), data, c_size_t(len(data)), 3)
    assert size > 0
    return ctypes.string_at(output, size)


CODINGS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli, "zstd": zstd}
