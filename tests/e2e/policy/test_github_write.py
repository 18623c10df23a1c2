"""Which repositories and branches github-write covers. tests/e2e/clients has gh and git."""

import json
import signal

import pytest

from lab import http1, wait_for
from lab.approvals import Operator
from lab.git import git
from lab.github import API, GitHub, json_reply

OK = (200, None)
DENIED = (403, "denied")
JSON = {"Content-Type": "application/json"}
COMMENT = "mutation($input: AddCommentInput!) { addComment(input: $input) { a } }"
LITERAL = 'addComment(input: {body: "x", subjectId: "%s"}) { a }'
BY_VARIABLE = "addComment(input: {subjectId: $id}) { a }"
OURS, THEIRS = LITERAL % "I_app", LITERAL % "I_tool"
ON_OURS, ON_THEIRS = {"subjectId": "I_app"}, {"subjectId": "I_tool"}
FORK = 'mutation { createPullRequest(input: {repositoryId: "R_app", headRepositoryId: %s}) { a } }'


def body(document, **variables):
    return json.dumps({"query": document, "variables": variables}).encode()


def comment(subject):
    return body(COMMENT, input={"subjectId": subject, "body": "x"})


PERMITTED = [
    comment("I_app"),
    comment("PR_app"),
    body(f"mutation {{ one: {OURS} two: {OURS} }}"),
    body(f"mutation($id: ID!) {{ {BY_VARIABLE} }}", id="I_app"),
    body(FORK % "null"),
    body(FORK % '"R_app"'),
]
REFUSED = [
    *map(comment, ["I_tool", "PR_tool", "D_app", "G_1", "unknown", 'I_app","I_app', 7, None]),
    body(f"mutation {{ {THEIRS} }}"),
    body(f"mutation {{ one: {OURS} two: {THEIRS} }}"),
    body(f"mutation A {{ {OURS} }} mutation B {{ {THEIRS} }}"),
    body(f"mutation {{ ...F }} fragment F on Mutation {{ {THEIRS} }}"),
    body(f"mutation {{ {THEIRS} }}", input={"subjectId": "I_app"}),
    body(f'mutation($id: ID = "I_tool") {{ {BY_VARIABLE} }}'),
    body(f'mutation($id: ID = "I_tool") {{ one: {OURS} {BY_VARIABLE} }}', id=None),
    body(f"mutation($id: ID!) {{ {BY_VARIABLE} }}", id="I_app", ID="I_tool"),
    # GraphQL ignores what is between a dollar sign and the name.
    body(COMMENT.replace(" $input)", " $ input)"), **{" input": ON_OURS, "input": ON_THEIRS}),
    body("mutation { addComment(input: {subjectId: $,id}) }", **{",id": "I_app", "id": "I_tool"}),
    body(COMMENT.replace("!", ' = {subjectId: "I_tool"}')),
    body('mutation { addComment(input: {subjectId: "I_app", subjectId: "I_tool"}) { a } }'),
    body('mutation { addComment(input: {subjectId: "I_app"}, input: {subjectId: "I_tool"}) }'),
    body('mutation { addComment(input: {subjectId: "I_app"}) (input: {subjectId: "I_tool"}) }'),
    body("mutation { %s }" % (OURS * 17)),
    body(FORK % '"R_tool"'),
    body('mutation { deleteRef(input: {refId: "R_app"}) { a } }'),
    body(COMMENT, input={"subjectId": "I_app", "targetId": "I_tool"}),
    comment("I_app").replace(b"I_app", b"I_\\u0061pp"),
    comment("I_app").replace(b'"body"', b'"subjectId": "I_tool", "body"'),
    comment("I_app").replace(b'"body"', b'"subject\\u0049d": "I_tool", "body"'),
    comment("I_app").replace(b'"input"', b'"input": {"subjectId": "I_tool"}, "input"'),
]


@pytest.fixture
def github(programs):
    programs.store_key("GITHUB_TOKEN")
    programs.keyhole.policy.document["presets"] = ["github-write=acme/app"]
    return GitHub(programs.stand_in_for(API))


def post(server, content, target="/graphql"):
    return server.connect(API).request("POST", target, JSON, content)


@pytest.mark.any_user
@pytest.mark.leakcheck
def test_a_mutation_passes_only_if_github_places_each_target_in_the_repository(keyhole, github):
    server = keyhole.serve()
    for content in REFUSED:
        assert post(server, content).outcome == DENIED, content
    assert github.mutations == []
    for content in PERMITTED:
        assert post(server, content).outcome == OK, content
    assert len(github.mutations) == len(PERMITTED) + 1

    lookup = github.origin.requests[0]
    assert lookup["Authorization"] == f"Bearer {keyhole.policy.secrets[0].value}"
    sent = [each for each in keyhole.records(len(REFUSED)) if each["decision"] == "deny"]
    assert sent[0]["operations"] == ["mutation addComment"]
    assert post(server, b"{}", "/repos/ACME/app/issues/3/comments").outcome == OK
    refusal = post(server, b"{}", "/repos/stranger/tool/issues/3/comments")
    assert refusal.outcome == (403, "not-allowed") and b"=stranger/tool'" in refusal.body


@pytest.mark.any_user
@pytest.mark.leakcheck
def test_a_lookup_that_fails_or_is_overtaken_lets_nothing_through(keyhole, policy, github):
    server = keyhole.serve()
    answer = json.dumps({"data": {"nodes": [{"nameWithOwner": "Acme/App"}]}}).encode()
    replies = [
        http1.reply(answer, status="502 Bad Gateway"),
        http1.reply(answer.ljust(17 * 1024)),
        http1.reply(answer[:-1]),
        json_reply({"data": {"nodes": []}}),
        json_reply({"errors": [{"type": "RATE_LIMITED"}]}),
    ]
    for reply in replies:
        github.origin.routes["/graphql"] = reply
        assert post(server, comment("I_app")).outcome == DENIED, reply
    github.origin.reply_and_close("/graphql", http1.reply(answer + b" ")[:-1])
    assert post(server, comment("I_app")).outcome == DENIED

    # The client leaves during one lookup, and a reload drops the repository during another.
    github.origin.routes["/graphql"] = lambda stream, request: stream.read_body(request)
    count = len(github.origin.requests)
    clients = [server.connect(API) for _ in range(2)]
    for client in clients:
        client.begin("POST", "/graphql", JSON, comment("I_app"))
    wait_for(lambda: len(github.origin.requests) == count + 2, "both lookups")
    clients[0].close()
    policy.document["presets"] = ["github-write=acme/other"]
    policy.write()
    server.process.send_signal(signal.SIGHUP)
    assert clients[1].read_reply("POST").outcome == DENIED
    assert not any(b"addComment" in (each.body or b"") for each in github.origin.requests)


@pytest.mark.any_user
def test_the_operator_is_asked_about_the_mutation_and_not_the_lookup(keyhole, policy, github):
    policy.document["ask"] = [f"POST {API}"]
    client = keyhole.serve().connect(API)
    client.begin("POST", "/graphql", JSON, comment("I_app"))
    assert Operator(keyhole).settle()["operations"] == ["mutation addComment"]
    assert client.read_reply("POST").outcome == OK


@pytest.mark.any_user
def test_a_lookup_counts_towards_limits(keyhole, policy, github):
    policy.document["limits"] = [{"rule": API, "requests": 3, "per": "1h"}]
    server = keyhole.serve()
    assert [post(server, comment("I_app")).status for _ in range(2)] == [200, 429]
    assert len(github.mutations) == 1


@pytest.mark.any_user
def test_an_owners_repositories_and_the_users_own_mutations(keyhole, policy, github):
    policy.document["presets"] = ["github-write=ACME/*", "github-write=strange/*"]
    policy.document["graphql_mutations"] = {API: ["closePullRequest"]}
    server = keyhole.serve()
    assert post(server, comment("I_app")).outcome == OK
    assert post(server, comment("I_tool")).outcome == DENIED
    close = body('mutation { closePullRequest(input: {pullRequestId: "PR_tool"}) { a } }')
    assert post(server, close).outcome == OK


def make_repository(folder, url="git@github.com:acme/app.git"):
    git("init", "--quiet", "--initial-branch=main", folder)
    git("-C", folder, "commit", "--quiet", "--allow-empty", "--message=Begin")
    git("-C", folder, "remote", "add", "origin", url)


def allows(keyhole, operation, *flags, repository="acme/app", **options):
    flags = ("--preset", "github-write", *flags, "--operation", operation)
    result = keyhole.command("explain", *flags, f"https://github.com/{repository}", **options)
    assert result.returncode in (0, 1) and "hunter2" not in result.stderr, result.stderr
    return result.returncode == 0


@pytest.mark.any_user
def test_with_none_named_it_covers_the_origin(keyhole):
    work = keyhole.work
    make_repository(work)
    git("-C", work, "config", "url.git@github.com:.insteadOf", "hub:")
    urls = {
        "https://me:hunter2@GitHub.com/Acme/App.git/": True,
        "ssh://git@ssh.github.com:443/acme/app": True,
        "hub:acme/app": True,
        "https://github.com.example.com/acme/app": False,
        "https://example.com/@github.com/acme/app": False,
        "https://github.com/acme/*": False,
        "github.com:acme/app.git": True,
    }
    for url, is_covered in urls.items():
        git("-C", work, "remote", "set-url", "origin", url)
        assert allows(keyhole, "create topic") == is_covered, url

    linked = keyhole.folder / "linked"
    git("-C", work, "worktree", "add", "--quiet", "-b", "topic", linked)
    (linked / "docs").mkdir()
    assert allows(keyhole, "push topic", cwd=linked / "docs")
    assert not allows(keyhole, "create topic", repository="acme/other")
    assert not allows(keyhole, "create topic", "--preset=github-write=acme/other")
    owner = "--preset=github-write=acme/*"
    assert allows(keyhole, "push topic", owner, cwd=linked)
    assert not allows(keyhole, "push topic", owner, repository="acme/b", cwd=linked)
    assert "covers acme/app" in keyhole.command("check", "--preset=github-write").stderr


@pytest.mark.any_user
def test_with_no_repository_to_be_had_it_says_what_to_write(keyhole, policy, programs):
    programs.store_key("GITHUB_TOKEN")
    flags = ("-c", policy.write(), "--preset", "github-write")
    results = [keyhole.command("run", *flags, "true"), keyhole.command("check", *flags)]
    make_repository(keyhole.work)
    results.append(keyhole.command("serve", *flags))
    assert [each.returncode for each in results] == [125, 0, 1]
    assert all("--preset github-write=OWNER/REPO" in each.stderr for each in results)

    result = keyhole.run("true", flags=["--push", "main"])
    assert result.returncode == 125 and "add --preset github-write" in result.stderr
    result = keyhole.command("run", *flags, "--push", "+main", "true")
    assert result.returncode == 125 and '--push: bad pattern "+main"' in result.stderr


def test_a_run_chooses_neither_the_repository_nor_the_branch_for_the_next(keyhole):
    work = keyhole.work
    make_repository(work)
    assert not allows(keyhole, "push main") and allows(keyhole, "push main", "--push", "m*")
    git("-C", work, "branch", "release")
    git("-C", work, "checkout", "--quiet", "-b", "topic")
    assert allows(keyhole, "push topic")
    assert not any(allows(keyhole, each) for each in ("delete topic", "create refs/tags/v1"))

    git("-C", work, "config", "grep.patternType", "fixed")  # It must not hide a run's switch.
    script = "git checkout -q release && git remote set-url origin git@github.com:acme/other"
    assert keyhole.run("sh", "-c", script).returncode == 0
    assert git("-C", work, "branch", "--show-current") == "release"
    assert allows(keyhole, "create new") and not allows(keyhole, "push release")
    git("-C", work, "checkout", "--quiet", "release")
    assert allows(keyhole, "push release")


def test_a_run_cannot_choose_a_branch_that_the_clone_lacks(keyhole):
    """git logs no switch to such a branch."""
    work = keyhole.work
    make_repository(work)
    commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a"
    for script in ("git checkout -q --orphan stable", commit):
        assert keyhole.run("sh", "-c", script).returncode == 0
        assert git("-C", work, "branch", "--show-current") == "stable"
        assert not allows(keyhole, "push stable")


def test_a_run_cannot_have_the_user_check_out_one_branch_under_the_name_of_another(keyhole):
    work = keyhole.work
    make_repository(work)
    git("-C", work, "branch", "release")
    assert (
        keyhole.run("git", "symbolic-ref", "refs/heads/fix", "refs/heads/release").returncode == 0
    )
    git("-C", work, "checkout", "--quiet", "fix")
    assert git("-C", work, "symbolic-ref", "HEAD") == "refs/heads/release"
    assert not allows(keyhole, "push release")
