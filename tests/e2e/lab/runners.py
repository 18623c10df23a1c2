"""The flags that choose a runner, for the tests and the benchmark."""

from pathlib import Path

# scripts/fetch-clients unpacks Debian's there. Without it, keyhole boots an installed one.
KERNEL = (Path(__file__).parents[3] / ".cache/clients/kernel").resolve()


def runner_flags(runner: str) -> list[str]:
    """A virtual machine is always emulated, so that no test depends on KVM."""
    if runner != "vm":
        return ["--isolation", runner]
    kernel = ["--kernel", str(KERNEL)] if KERNEL.exists() else []
    return ["--isolation", "vm", "--emulate", *kernel]
