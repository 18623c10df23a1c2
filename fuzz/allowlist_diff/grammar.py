"""Makes tricky URLs. Each is a tuple of tokens, so that it is still readable once minimised.

No token holds a NUL or anything that some language takes for the end of a line.
"""

import random
from collections.abc import Iterator, Sequence

from .hosts import Allowed, is_address

Tokens = tuple[str, ...]

PLAIN_SCHEME = "https://"
PLAIN_OUTSIDER = "evil.test"

SCHEMES = (
    *("http://", "HTTPS://", "ws://", "ftp://", "https:", "https:/", "https:///", "//", ""),
    *("https:\\\\", "https:/\\", "https://\\", " https://", "\x01https://", "ht\ttps://"),
)
OUTSIDERS = (
    *("evil", "127.0.0.1", "127.1", "2130706433", "0x7f000001", "0177.0.0.1", "0"),
    *("[::1]", "[::ffff:127.0.0.1]", "[::1%25lo]", "localhost", "xn--vil-9la.test"),
)
# Full-width and ideographic forms, which IDNA or NFKC turns into ASCII.
DOTS = ("\u3002", "\uff0e", "\uff61", "%2e", "%252e")
DELIMITERS = ("@", "@", ":", ".", "/", "\\", "#", "?")
ODDITIES = (
    *DOTS,
    *(";", "&", "=", ",", "-", "_", "*", "[", "]", "%", "..", "//", "://", " ", "\t", "\x7f"),
    *("%40", "%2f", "%5c", "%23", "%3f", "%3a", "%00", "%09", "%0a", "%20", "%2540"),
    *("\uff20", "\uff0f", "\uff03", "\uff1f", "\uff1a", "\u2100", "\u00ad", "\u200b", "\u00df"),
    *("x", "0", "80", "443", ":443", ":65979"),
)
# Letters that some case mapping or normalisation folds to ASCII, and some that only look alike.
LOOKALIKES = {
    "a": "\uff41\u0430",
    "e": "\u24d4\u0435",
    "i": "\u0131\u0130",
    "k": "\u212a",
    "o": "\u00ba\u03bf",
    "s": "\u017f",
}


def number_forms(address: str) -> list[str]:
    """Other spellings of an IPv4 address, and near misses: a leading zero means octal."""
    parts = [int(part) for part in address.split(".")]
    number = int.from_bytes(bytes(parts), "big")
    return [
        str(number),
        hex(number),
        str(number + 2**32),
        f"{parts[0]}.{number & 0xFFFFFF}",
        ".".join(f"0{part:o}" for part in parts),
        ".".join(f"{part:03}" for part in parts),
        f"[::ffff:{address}]",
    ]


def spellings(allowed: Allowed) -> list[str]:
    """Hosts that a checker may confuse with this one, rightly or not."""
    host = allowed.example
    forms = [allowed.host, host.upper(), host + ".", "www." + host, "evil" + allowed.host]
    forms += [host[1:], host[:-1], host.replace(".", "x", 1), "x".join(host.rsplit(".", 1))]
    forms += [host.replace(".", dot) for dot in DOTS]
    forms.append(f"%{ord(host[0]):02x}{host[1:]}")
    for letter, others in LOOKALIKES.items():
        forms += [host.replace(letter, other, 1) for other in others if letter in host]
    if is_address(host) and not host.startswith("["):
        forms += number_forms(host)
    return forms


class Grammar:
    def __init__(self, allowlist: Sequence[Allowed], seed: int) -> None:
        self.random = random.Random(seed)
        self.insiders = [allowed.example for allowed in allowlist]
        self.spellings = [form for allowed in allowlist for form in spellings(allowed)]

    def pick(self, usual: Sequence[str], unusual: Sequence[str]) -> str:
        return self.random.choice(usual if self.random.random() < 0.7 else unusual)

    def glue(self) -> list[str]:
        length = self.random.choice((0, 1, 1, 1, 2, 2, 3))
        return [self.pick(DELIMITERS, ODDITIES) for _ in range(length)]

    def url(self) -> Tokens:
        """A scheme, then one to three hosts in any order, each followed by punctuation."""
        hosts = [self.pick(self.insiders, self.spellings)]
        for _ in range(self.random.choice((0, 1, 1, 1, 2))):
            hosts.append(self.pick((PLAIN_OUTSIDER,), OUTSIDERS))
        self.random.shuffle(hosts)
        tokens = [self.pick((PLAIN_SCHEME,), SCHEMES)]
        if self.random.random() < 0.1:
            tokens += self.glue()
        for host in hosts:
            tokens += [host, *self.glue()]
        return tuple(tokens)

    def urls(self) -> Iterator[Tokens]:
        """Never ends, and never repeats a URL."""
        seen: set[str] = set()
        while True:
            tokens = self.url()
            text = "".join(tokens)
            if text not in seen:
                seen.add(text)
                yield tokens
