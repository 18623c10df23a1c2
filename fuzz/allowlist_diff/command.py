"""The command line and the report."""

import argparse
import io
import json
import sys
from collections.abc import Sequence
from itertools import islice

from . import Failure
from .grammar import Grammar
from .hosts import Allowed
from .search import BATCH_SIZE, Finding, Search

EXIT_CLEAN, EXIT_FOUND, EXIT_FAILED, EXIT_INTERRUPTED = 0, 1, 2, 130
JSON_VERSION = 1
SHOWN_LIMIT = 10
TIMEOUT_LIMIT = 86_400


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        usage="%(prog)s --allow HOST [OPTION]... -- CHECKER [ARGUMENT]...",
        description="Finds URLs that CHECKER allows and libcurl, Node or urllib sends elsewhere.",
        epilog="Exits with 0 if it finds none, 1 on a finding, and 2 if it cannot tell.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--allow", action="append", required=True, metavar="HOST", help="or *.HOST; repeatable")
    add("--urls", type=int, default=100_000, metavar="N", help="how many (default: %(default)s)")
    add("--seed", type=int, default=0, metavar="N", help="picks the URLs (default: %(default)s)")
    add("--timeout", type=int, default=60, metavar="SECONDS", help="a batch (default: %(default)s)")
    add("--json", action="store_true", help="print one JSON object")
    add("checker", nargs="+", metavar="CHECKER", help="prints allow or deny for each line of input")
    arguments = parser.parse_args()
    if arguments.urls < 1:
        parser.error("--urls must be at least 1")
    if not 1 <= arguments.timeout <= TIMEOUT_LIMIT:
        parser.error(f"--timeout must be from 1 to {TIMEOUT_LIMIT}")
    return arguments


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def summary(search: Search) -> str:
    return f"{search.tried:,} URLs, {search.allowed:,} allowed, {search.strayed:,} go elsewhere"


def find(search: Search, seed: int, count: int) -> list[Finding]:
    urls = islice(Grammar(search.allowlist, seed).urls(), count)
    try:
        while batch := list(islice(urls, BATCH_SIZE)):
            show_progress(f"{100 * search.tried // count}%: {summary(search)}")
            search.examine(batch)
        if not search.allowed:
            raise Failure("the checker allowed no URL; give it the same hosts as --allow")
        show_progress(f"minimising: {summary(search)}")
        return search.minimised()
    finally:
        show_progress("")


def print_text(search: Search, findings: Sequence[Finding]) -> None:
    for finding in findings[:SHOWN_LIMIT]:
        # Quoted, because these URLs hold controls and characters that look like others.
        print(json.dumps(finding.url))
        for host in dict.fromkeys(finding.goes_to.values()):
            clients = [client for client, other in finding.goes_to.items() if other == host]
            print(f"    goes to {host} in {', '.join(clients)}")
    if len(findings) > SHOWN_LIMIT:
        print(f"and {len(findings) - SHOWN_LIMIT} more, which --json lists")
    print(summary(search))


def print_json(search: Search, findings: Sequence[Finding], seed: int) -> None:
    report = {
        "version": JSON_VERSION,
        "seed": seed,
        "urls": search.tried,
        "allowed": search.allowed,
        "elsewhere": search.strayed,
        "findings": [{"url": finding.url, "goes_to": finding.goes_to} for finding in findings],
    }
    print(json.dumps(report))


def main() -> int:
    arguments = read_arguments()
    try:
        allowlist = [Allowed.parse(text) for text in arguments.allow]
        search = Search(allowlist, arguments.checker, arguments.timeout)
        findings = find(search, arguments.seed, arguments.urls)
        if arguments.json:
            print_json(search, findings, arguments.seed)
        else:
            print_text(search, findings)
        sys.stdout.flush()
    except (Failure, OSError) as failure:
        sys.stdout = io.StringIO()  # Or Python would retry a failed write, and change the status.
        print(f"allowlist-diff: {failure}", file=sys.stderr)
        return EXIT_FAILED
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return EXIT_FOUND if findings else EXIT_CLEAN
