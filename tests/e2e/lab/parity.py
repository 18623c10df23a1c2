"""A pytest plugin that runs the sandbox's tests with another runner: scripts/test --isolation."""

import os
import random
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
# Folders and files whose subject is the sandbox, or a client's way out of it.
SELECTION = (
    "run",
    "workspace",
    "policy/test_allow.py",
    "serve/test_reload_run.py",
    "secrets/test_ssh_clients.py",
    "traffic/test_tunnels.py",
)
# These choose their runners themselves.
EXCEPTIONS = ("run/test_verify.py", "run/test_gvisor.py")

left_out = pytest.StashKey[list]()


def pytest_addoption(parser):
    about = "run only the sandbox's tests, and give every `keyhole run` this runner"
    parser.addoption("--isolation", choices=("gvisor", "vm"), help=about)
    parser.addoption("--sample", type=int, metavar="N", help="of those, run N chosen at random")
    parser.addoption("--seed", type=int, default=0, help="for --sample (default: 0)")


def is_selected(path):
    def is_among(names):
        return any(path.resolve().is_relative_to(TESTS / name) for name in names)

    return is_among(SELECTION) and not is_among(EXCEPTIONS)


def pytest_ignore_collect(collection_path, config):
    is_test = collection_path.match("test_*.py")
    if is_test and config.getoption("isolation") and not is_selected(collection_path):
        return True


def reason_against(item, runner):
    marks = (mark for mark in item.iter_markers("not_under") if runner in mark.args)
    return next((mark.kwargs["reason"] for mark in marks), None)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    runner, count = config.getoption("isolation"), config.getoption("sample")
    if not runner:
        return
    reasons = {item: reason_against(item, runner) for item in items}
    config.stash[left_out] += [f"{item.nodeid}: {why}" for item, why in reasons.items() if why]
    kept = [item for item, why in reasons.items() if not why]
    if count is not None:
        kept = random.Random(config.getoption("seed")).sample(kept, min(count, len(kept)))
    items[:] = kept


def pytest_configure(config):
    config.stash[left_out] = []
    # An emulated guest boots in much less CPU time if it has one CPU, so each worker keeps to one.
    if config.getoption("isolation") == "vm" and hasattr(config, "workerinput"):
        cpus = sorted(os.sched_getaffinity(0))
        number = int(config.workerinput["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, [cpus[number % len(cpus)]])


# Under xdist only the workers collect, and only the controller prints.
def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["left_out"] = session.config.stash[left_out]


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    if lines := getattr(node, "workeroutput", {}).get("left_out"):
        node.config.stash[left_out] = lines


def pytest_terminal_summary(terminalreporter, config):
    if lines := config.stash[left_out]:
        terminalreporter.section(f"{len(lines)} left out under {config.getoption('isolation')}")
        for line in lines:
            terminalreporter.line(line)
