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
        """The questions, once there are exactly `count`."""

        def read():
            questions = self.listing()
            return len(questions) == count and [questions]

        return wait_for(read, f"{count} questions")[0]

    def answer(self, question, *flags):
        return self.keyhole.command("approve", *flags, question["id"]).returncode

    def settle(self, *flags):
        """Answers the only question, and returns it."""
        [question] = self.waiting(1)
        assert self.answer(question, *flags) == 0
        return question
