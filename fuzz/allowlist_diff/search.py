"""Compares the checker with the clients, and shrinks the URLs on which they differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from .clients import Clients
from .grammar import PLAIN_OUTSIDER, PLAIN_SCHEME, Tokens
from .hosts import Allowed
from .programs import ask, is_allow

BATCH_SIZE = 20_000
# One bug shows in thousands of URLs. This many are kept for each set of clients that strays.
SAMPLE_SIZE = 16


@dataclass(frozen=True)
class Finding:
    tokens: Tokens
    # Only the clients that leave the allowlist, each with the host that it goes to.
    goes_to: dict[str, str]

    @property
    def url(self) -> str:
        return "".join(self.tokens)


class Search:
    def __init__(self, allowlist: Sequence[Allowed], checker: Sequence[str], timeout: float):
        self.allowlist = allowlist
        self.checker = checker
        self.timeout = timeout
        self.clients = Clients()
        self.plain = (PLAIN_SCHEME, PLAIN_OUTSIDER, *(allowed.example for allowed in allowlist))
        self.samples: dict[frozenset[str], list[Finding]] = {}
        self.tried = self.allowed = self.strayed = 0

    def accepted(self, urls: Sequence[Tokens]) -> list[Tokens]:
        accepted = []
        for start in range(0, len(urls), BATCH_SIZE):
            batch = urls[start : start + BATCH_SIZE]
            answers = ask(self.checker, ["".join(url) for url in batch], self.timeout)
            accepted += [url for url, answer in zip(batch, answers) if is_allow(answer)]
        return accepted

    def is_outside(self, host: str) -> bool:
        return not any(allowed.covers(host) for allowed in self.allowlist)

    def strays(self, urls: Sequence[Tokens]) -> Iterator[Finding]:
        for url, hosts in zip(urls, self.clients.destinations(["".join(url) for url in urls])):
            if goes_to := {name: host for name, host in hosts.items() if self.is_outside(host)}:
                yield Finding(url, goes_to)

    def examine(self, urls: Sequence[Tokens]) -> None:
        accepted = self.accepted(urls)
        self.tried += len(urls)
        self.allowed += len(accepted)
        for finding in self.strays(accepted):
            self.strayed += 1
            sample = self.samples.setdefault(frozenset(finding.goes_to), [])
            if len(sample) < SAMPLE_SIZE:
                sample.append(finding)

    def cost(self, url: Tokens) -> tuple[int, int, int, Tokens]:
        """A total order, plainest first, so that minimising ends and is repeatable."""
        odd = sum(token not in self.plain for token in url)
        return odd, len(url), sum(map(len, url)), url

    def simpler(self, url: Tokens) -> list[Tokens]:
        """Drops each run of tokens, or puts a plain token in its place. The scheme stays first."""
        candidates = {(PLAIN_SCHEME, *url[1:])}
        for start, end in combinations(range(1, len(url) + 1), 2):
            candidates.add(url[:start] + url[end:])
            candidates.update((*url[:start], plain, *url[end:]) for plain in self.plain[1:])
        limit = self.cost(url)
        return sorted((other for other in candidates if self.cost(other) < limit), key=self.cost)

    def minimised(self) -> list[Finding]:
        """Shrinks every sample in step, so that a round costs few starts of the checker."""
        active = {found.tokens: found for sample in self.samples.values() for found in sample}
        done = {}
        while active:
            options = {url: self.simpler(url) for url in active}
            batch = sorted({other for others in options.values() for other in others})
            proven = {found.tokens: found for found in self.strays(self.accepted(batch))}
            shrunk = {}
            for url, finding in active.items():
                for other in options[url]:
                    if other in proven and proven[other].goes_to.keys() >= finding.goes_to.keys():
                        shrunk[other] = proven[other]
                        break
                else:
                    done[finding.url] = finding
            active = shrunk
        return sorted(done.values(), key=lambda f: (-len(f.goes_to), self.cost(f.tokens)))
