"""Asks the URL parsers of real clients which host each would connect to."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from . import Failure
from .hosts import canonical
from .programs import ask

# A scheme and a host, both empty if the parser refuses the URL.
Parsed = tuple[str, str]
REFUSED = ("", "")

NETWORK_SCHEMES = {"http", "https", "ws", "wss", "ftp"}
NODE_TIMEOUT = 120

# From <curl/urlapi.h>.
CURLUPART_URL = 0
CURLUPART_SCHEME = 1
CURLUPART_HOST = 5
CURLU_GUESS_SCHEME = 1 << 9


class Curl:
    def __init__(self) -> None:
        try:
            self.library = library = ctypes.CDLL("libcurl.so.4")
            library.curl_url.restype = ctypes.c_void_p
        except (OSError, AttributeError) as error:
            raise Failure(f"libcurl 7.62 or later is needed: {error}") from error

    def part(self, handle: ctypes.c_void_p, which: int) -> str:
        text = ctypes.c_char_p()
        self.library.curl_url_get(handle, which, ctypes.byref(text), 0)
        value = text.value or b""
        self.library.curl_free(text)
        return value.decode(errors="replace")

    def parse(self, url: str) -> Parsed:
        handle = ctypes.c_void_p(self.library.curl_url())
        try:
            # A transfer guesses a missing scheme too.
            if self.library.curl_url_set(handle, CURLUPART_URL, url.encode(), CURLU_GUESS_SCHEME):
                return REFUSED
            return self.part(handle, CURLUPART_SCHEME), self.part(handle, CURLUPART_HOST)
        finally:
            self.library.curl_url_cleanup(handle)


def parse_with_urllib(url: str) -> Parsed:
    try:
        parts = urlsplit(url)
        _ = parts.port  # Raises for a port that no client could connect to.
    except ValueError:
        return REFUSED
    return parts.scheme, parts.hostname or ""


def parse_with_node(urls: Sequence[str]) -> list[Parsed]:
    script = Path(__file__).with_name("whatwg.js")
    answers = (line.partition(" ") for line in ask(["node", str(script)], urls, NODE_TIMEOUT))
    return [(scheme, host) for scheme, _, host in answers]


class Clients:
    def __init__(self) -> None:
        self.curl = Curl()

    def destinations(self, urls: Sequence[str]) -> list[dict[str, str]]:
        """For each URL, the canonical host by client. One that would not connect is left out."""
        found: list[dict[str, str]] = [{} for _ in urls]
        for client, results in (
            ("curl", [self.curl.parse(url) for url in urls]),
            ("node", parse_with_node(urls)),
            ("urllib", [parse_with_urllib(url) for url in urls]),
        ):
            for hosts, (scheme, spelling) in zip(found, results):
                if scheme in NETWORK_SCHEMES and (host := canonical(spelling)):
                    hosts[client] = host
        return found
