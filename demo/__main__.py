"""Shows keyhole at work against stand-in servers, in a network with no link to the outside.

Exits with status 1 if any outcome is not as described.
"""

import argparse
import tempfile
from pathlib import Path

from lab.binary import find_or_build
from lab.command import run_main
from lab.namespace import seal

from .scenes import SCENES
from .stage import Stage


def main() -> None:
    argparse.ArgumentParser(prog="scripts/demo", description=__doc__).parse_args()
    keyhole = find_or_build()
    seal()
    print("This demo is offline: every server is a stand-in, in a network namespace of its own.")

    # Not in /tmp, of which the sandbox gets an empty one.
    with tempfile.TemporaryDirectory(prefix="keyhole-demo-", dir="/var/tmp") as home:
        stage = Stage(keyhole, Path(home))
        for scene in SCENES:
            scene(stage)
    print("\nEverything went as described.")


if __name__ == "__main__":
    run_main("demo", main)
