"""The README's session and the three guides do what they show, against stand-in servers."""

import json
import os
from pathlib import Path

import pytest

from lab import http1, pages
from lab.approvals import Operator
from lab.keyhole import SYSTEM_PATH
from lab.policy import Secret, random_value
from lab.programs import Programs
from lab.project import write

pytestmark = pytest.mark.any_user

REQUEST_ID = "k7d2m9xq4b"  # As a guide shows it.

# Stands in for Claude Code. It asks the model, tries a host, commits a fix and plants a hook.
AGENT = """#!/bin/sh -e
curl -fsS -o /dev/null -H "X-Api-Key: $ANTHROPIC_API_KEY" -d {} \\
    https://api.anthropic.com/v1/messages
curl -sS -o /dev/null https://docs.example.com/prices
echo "# Rounded by run $(git rev-list --count HEAD)." >>cart.py
git commit --quiet --all --message='Round the total'
echo 'make test' >.git/hooks/pre-commit
"""


class Reader:
    """Has a project with a key in its .env, and types the same made-up key at every prompt."""

    def __init__(self, keyhole, project, origin):
        self.keyhole, self.project, self.origin = keyhole, project, origin
        self.key = random_value()
        keyhole.policy.secrets.append(Secret("the reader's key", self.key, placeholder=None))
        keyhole.work = project.folder = keyhole.folder / "shop"
        project.init().commit("Add a cart", {"cart.py": "total = 0\n", ".gitignore": ".env\n"})
        project.write(".env", f"PORT=3000\nBILLING_KEY={self.key}\n")
        programs = write(keyhole.home / ".local/bin/claude", AGENT, 0o755).parent
        path = os.pathsep.join(map(str, [programs, keyhole.binary.parent, SYSTEM_PATH]))
        self.terminal = pages.Terminal(keyhole, path, typed=self.key)
        self.save(pages.File("~/.config/keyhole/policy.yaml", ""))

    def save(self, file):
        """The one change to what a page says: a policy also names the lab's resolver and CA."""
        text = file.text
        if file.path.endswith(".yaml"):
            policy = self.keyhole.policy
            ca_file = str(policy.folder / policy.upstream["ca_file"])
            text += f"upstream: {json.dumps({**policy.upstream, 'ca_file': ca_file})}\n"
        write(self.keyhole.work / Path(file.path.replace("~", str(self.keyhole.home))), text)

    def follow(self, page):
        steps = list(pages.steps_of(page))
        assert steps
        for step in steps:
            if isinstance(step, pages.File):
                self.save(step)
                continue
            if REQUEST_ID in step.line + step.shown:
                [request] = Operator(self.keyhole).waiting(1)
                texts = (
                    each.replace(REQUEST_ID, request["id"]) for each in (step.line, step.shown)
                )
                step = pages.Command(*texts)
            self.terminal.check(step)

    def keyed_requests(self):
        """The requests that reached an origin with the real key."""
        return [
            f"{each.method} {each['Host']}{each.target}"
            for each in self.origin.requests
            if self.key in f"{each['Authorization']} {each['X-Api-Key']}"
        ]


@pytest.fixture
def reader(keyhole, project, authority, dns):
    programs = Programs(keyhole, authority, dns)
    origin = programs.stand_in_for("api.anthropic.com", "api.example.com", "docs.example.com")
    origin.routes["/v1/invoices"] = http1.reply(b'{"invoices": []}\n')
    origin.routes["/v1/invoices/7"] = http1.reply(b"")
    instance = Reader(keyhole, project, origin)
    yield instance
    instance.terminal.close()
    programs.stop()


def test_the_readme_shows_a_real_session(reader, project):
    before = project.state()
    reader.follow("README.md")
    assert reader.keyed_requests() == ["POST api.anthropic.com/v1/messages"]
    assert project.state() == before


def test_run_an_agent_on_your_project(reader, project):
    reader.follow("docs/run-an-agent.md")
    assert reader.keyed_requests() == [
        "POST api.anthropic.com/v1/messages",
        "GET api.example.com/v1/invoices",
        "DELETE api.example.com/v1/invoices/7",
    ]
    assert not (project / ".git/hooks/pre-commit").exists()


def test_serve_a_team(reader):
    reader.follow("docs/serve-a-team.md")
    assert reader.keyed_requests() == ["GET api.example.com/v1/invoices"]


@pytest.mark.release
def test_fuzz_an_allowlist(reader):
    (reader.keyhole.work / "fuzz").symlink_to(pages.CHECKOUT / "fuzz")
    reader.follow("docs/fuzz-an-allowlist.md")
    assert reader.origin.requests == []
