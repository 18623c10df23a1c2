"""gh under the github presets, against a stand-in for GitHub's API."""

import json
import re

import pytest

from lab import http1

PULL_URL = "https://github.com/acme/app/pull/8"
REPOSITORY = {
    "id": "R_1",
    "name": "app",
    "owner": {"login": "acme"},
    "viewerPermission": "WRITE",
    "defaultBranchRef": {"name": "main"},
}
PULLS = {"pullRequests": {"totalCount": 1, "nodes": [{"number": 7, "title": "Fix the door"}]}}
ANSWERS = {
    "RepositoryInfo": {"repository": REPOSITORY},
    "RepositoryNetwork": {"viewer": {"login": "test"}, "repo_000": REPOSITORY},
    "PullRequestList": {"repository": PULLS},
    "PullRequestForBranch": {"repository": {"pullRequests": {"nodes": []}}},
    "PullRequestCreate": {"createPullRequest": {"pullRequest": {"id": "P_8", "url": PULL_URL}}},
}
IN_REPOSITORY = ("--repo", "acme/app")
CREATE = ("gh", "pr", "create", *IN_REPOSITORY, "--head", "topic", "--title", "Oil", "--body", '"')


def json_reply(value):
    return http1.reply(json.dumps(value).encode(), {"Content-Type": "application/json"})


def answer_graphql(stream, request):
    document = json.loads(stream.read_body(request).body)["query"]
    operation = re.search(r"(?:query|mutation) (\w+)", document)
    stream.send(json_reply({"data": ANSWERS.get(operation and operation[1], {})}))


def mutations_at(api):
    return [json.loads(each.body) for each in api.requests if b"mutation" in (each.body or b"")]


@pytest.fixture
def token(programs):
    return programs.store_key("GH_TOKEN")


@pytest.fixture
def api(programs, token):
    origin = programs.stand_in_for("api.github.com")
    origin.routes["/graphql"] = answer_graphql
    origin.routes["/repos/acme/app"] = json_reply(REPOSITORY)
    return origin


def test_github_reads_by_graphql_and_by_rest(programs, api, token):
    assert "Fix the door" in programs.run("gh", "pr", "list", *IN_REPOSITORY, preset="github")
    assert "R_1" in programs.run("gh", "api", "repos/acme/app", preset="github")
    assert {request["Authorization"] for request in api.requests} == {f"token {token}"}


def test_github_refuses_a_mutation_and_gh_shows_why(programs, api):
    output = programs.run(*CREATE, preset="github", succeeds=False)
    assert "graphql_mutations does not list createPullRequest" in output
    assert mutations_at(api) == []


def test_github_write_opens_a_pull_request_and_deletes_no_branch(programs, api):
    assert PULL_URL in programs.run(*CREATE, preset="github-write")

    query = 'query=mutation { deleteRef(input: {refId: "B_1"}) { clientMutationId } }'
    output = programs.run(
        "gh", "api", "graphql", "-f", query, preset="github-write", succeeds=False
    )
    assert "does not list deleteRef" in output
    (mutation,) = mutations_at(api)
    assert mutation["variables"]["input"]["title"] == "Oil"
