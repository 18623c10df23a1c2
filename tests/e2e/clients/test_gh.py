"""gh under the github presets, against a stand-in for GitHub's API."""

import pytest

from lab.github import API, GitHub, json_reply
from lab.programs import flags_and_path

APP = "--repo acme/app"
CREATE = f"gh pr create {APP} --head topic --title Oil --body '\"'"
WRITE = "github-write=acme/app"


def run(programs, preset, *commands):
    """Runs them all in one sandbox, and fails if one does."""
    flags, path = flags_and_path("gh", [preset])
    script = "\n".join(["exec 2>&1 </dev/null", *commands])
    result = programs.keyhole.run("sh", "-ec", script, flags=flags, env={"PATH": path})
    programs.keyhole.check_output(result.stdout)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture
def token(programs):
    return programs.store_key("GH_TOKEN")


@pytest.fixture
def github(programs, token):
    return GitHub(programs.stand_in_for(API))


def test_github_reads_by_graphql_and_by_rest_and_gh_shows_why_it_does_not_write(
    programs, github, token
):
    github.origin.routes["/repos/acme/app"] = json_reply({"id": 42})
    commands = (f"gh pr list {APP}", "gh api repos/acme/app", f"! {CREATE}")
    output = run(programs, "github", *commands).stdout
    assert "Fix the door" in output and '{"id": 42}' in output
    assert "graphql_mutations does not list createPullRequest" in output
    assert {each["Authorization"] for each in github.origin.requests} == {f"token {token}"}
    assert github.mutations == []


def test_github_write_works_on_a_pull_request_and_not_on_a_strangers_issue(programs, github):
    result = run(
        programs,
        WRITE,
        f"{CREATE} --assignee test --label bug --reviewer test",
        f"gh pr edit 7 {APP} --add-label bug --title Grease",
        f"gh pr comment 7 {APP} --body Done",
        f"gh pr comment 7 {APP} --edit-last --body Undone",
        f"gh pr ready 7 {APP} --undo",
        f"gh pr close 7 {APP}",
        "! gh issue comment 3 --repo stranger/tool --body Hello",
    )
    assert result.stdout.count("https://github.com/Acme/App/pull/7") == 4
    assert "github-write does not cover stranger/tool" in result.stdout
    assert "to allow it: --preset 'github-write=stranger/tool'" in result.stderr
    inputs = dict(github.mutations)
    assert inputs["createPullRequest"]["title"] == "Oil"
    assert inputs["replaceActorsForAssignable"]["actorLogins"] == ["test"]
    assert inputs["requestReviewsByLogin"]["userLogins"] == ["test"]
    assert inputs["addLabelsToLabelable"]["labelIds"] == ["LA_1"]
    for name in ("convertPullRequestToDraft", "closePullRequest"):
        assert inputs[name] == {"pullRequestId": "PR_app"}
    assert inputs["addComment"] == {"subjectId": "PR_app", "body": "Done"}
    assert inputs["updateIssueComment"] == {"id": "IC_app", "body": "Undone"}
