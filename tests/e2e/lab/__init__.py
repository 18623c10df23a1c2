"""A small stand-in Internet inside a sealed network namespace, and keyhole as its user sees it.

The tests, the demo and the benchmark share it. What the last two import passes mypy --strict.
"""

import os
import time
from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")

# How long a test waits for something that should happen at once. Only a failure takes this long.
DEADLINE = int(os.environ.get("KEYHOLE_TEST_DEADLINE", "20"))

CHILDREN = ["connector", "ca", "broker", "proxy"]

HOST = "api.example.com"
OTHER_HOST = "other.example.com"

# The address guard takes these for public. In the namespace they lead only to the stand-ins.
ORIGIN_IPV4 = "11.0.0.10"
ORIGIN_IPV6 = "2600:0:0:1::10"
OWN_ADDRESS = "11.0.1.1"
RESOLVER = "127.0.0.53"


def wait_for(condition: Callable[[], Value | None], what: str) -> Value:
    """Returns the first true value of condition()."""
    end = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.003)
    return value
