"""The operator, as a script would play one through `keyhole approve`."""

import json

from lab import wait_for


class Operator:
    def __init__(self, keyhole):
        self.keyhole = keyhole

    def listing(self):
        result = self.keyhole.command("approve", "--list", "--json")
        assert result.returncode == 0, result.stderr
        self.keyhole.check_output(result.stdout)
        return [json.loads(line) for line in result.stdout.splitlines()]

    def waiting(self, count):
        """The approval requests, once there are exactly `count`."""

        def read():
            approvals = self.listing()
            return len(approvals) == count and [approvals]

        return wait_for(read, f"{count} approval requests")[0]

    def answer(self, approval, *flags):
        return self.keyhole.command("approve", *flags, approval["id"]).returncode

    def settle(self, *flags):
        """Answers the only approval request, and returns it."""
        [approval] = self.waiting(1)
        assert self.answer(approval, *flags) == 0
        return approval
