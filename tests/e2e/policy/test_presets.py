"""What each preset allows, and how it finds its host and its secret."""

import json
import shlex

import pytest

pytestmark = pytest.mark.any_user

ALL = (
    "anthropic openai gemini github npm=npm.example.com pypi crates go maven"
    " apt=apt.example.com huggingface conda=conda.example.com/main"
    " images=docker.io images=oci.example.com/team"
).split()

# Each is METHOD URL, then the reason for a refusal or the secret that may go there, if any.
DECISIONS = """
POST api.anthropic.com/v1/messages?beta=true ANTHROPIC_API_KEY
GET api.anthropic.com/v1/models ANTHROPIC_API_KEY
GET platform.claude.com/v1/oauth/hello
POST api.anthropic.com/v1/files not-allowed
POST api.anthropic.com/api/oauth/claude_cli/create_api_key denied
POST api.openai.com/v1/responses OPENAI_API_KEY
POST api.openai.com/v1/files not-allowed
POST api.openai.com/v1/realtime/client_secrets denied
POST api.openai.com/v1/organization/admin_api_keys denied
POST generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent GEMINI_API_KEY
POST generativelanguage.googleapis.com/upload/v1beta/files not-allowed
POST generativelanguage.googleapis.com/v1alpha/auth_tokens denied
GET github.com/A/b.git/info/refs?service=git-upload-pack
POST github.com/A/b.git/git-upload-pack
GET github.com/a/b/info/refs?service=git-receive-pack not-allowed
POST github.com/a/b/git-receive-pack not-allowed
POST github.com/a/b.git/info/lfs/objects/batch
GET github-cloud.githubusercontent.com/alambic/media/1/ab/cd/abcd
PUT github-cloud.s3.amazonaws.com/alambic/media/1/ab/cd/abcd not-allowed
GET api.github.com/
GET api.github.com/repos/a/b/labels/kind%2Fa%20b
POST api.github.com/repos/a/b/pulls not-allowed
POST api.github.com/gists not-allowed
GET api.github.com/copilot_internal/v2/token denied
POST api.github.com/repos/a/b/actions/runners/registration-token denied
GET npm.example.com/@acme%2fpkg
GET npm.example.com/@acme/pkg/-/pkg-1.0.0.tgz
POST npm.example.com/-/npm/v1/security/advisories/bulk
PUT npm.example.com/pkg not-allowed
GET npm.example.com/-/npm/v1/tokens denied
GET npm.example.com/auth/acme denied
GET npm.example.com/auth
GET npm.example.com/auth/-/auth-1.0.0.tgz
GET pypi.org/simple/pip/
GET pypi.org/pypi/pip/json
GET files.pythonhosted.org/packages/a/b/pip.whl
POST upload.pypi.org/legacy/ not-allowed
GET index.crates.io/config.json
GET static.crates.io/crates/a/1.0.0+x/download
PUT crates.io/api/v1/crates/new not-allowed
GET proxy.golang.org/example.com/!a/@v/list
GET storage.googleapis.com/another-bucket/x not-allowed
GET repo.maven.apache.org/maven2/a/b/1/b-1.pom
PUT repo.maven.apache.org/maven2/a/b/1/b-1.pom not-allowed
GET apt.example.com/./InRelease
GET http://apt.example.com/debian/pool/a.deb
POST apt.example.com/ not-allowed
GET huggingface.co/a/b/resolve/main/config.json
GET huggingface.co/api/models/a/b/xet-write-token/main denied
GET huggingface.co/api/models/a/b/xet-read-token/main
GET cas-server.xethub.hf.co/v1/reconstructions/00
POST cas-server.xethub.hf.co/v1/shards not-allowed
POST huggingface.co/api/models/a/b/commit/main not-allowed
GET huggingface.co/a/b/resolve/refs%2Fpr%2F1/config.json
GET huggingface.co/api/models/a/b/revision/refs%2Fpr%2F1
POST huggingface.co/api/models/a/b/paths-info/main
POST huggingface.co/api/datasets/a/b/paths-info/refs%2Fconvert%2Fparquet
POST huggingface.co/api/models/a/b/commit/refs%2Fpr%2F1 not-allowed
POST huggingface.co/api/models/a/b/paths-info/..%2Fcommit%2Fmain ambiguous-path
GET huggingface.co/api/models/a/b/xet-write-token/refs%2Fpr%2F1 denied
GET conda.example.com/main/noarch/repodata.json.zst
GET conda.example.com/other/noarch/repodata.json not-allowed
POST conda.example.com/main/noarch/a.conda not-allowed
GET auth.docker.io/token?scope=repository:library/a:pull
GET registry-1.docker.io/v2/library/a/manifests/latest
POST registry-1.docker.io/v2/me/a/blobs/uploads/ not-allowed
GET pkg-containers.githubusercontent.com/a not-allowed
GET oci.example.com/v2/
GET oci.example.com/token?service=a
GET oci.example.com/v2/team/a/blobs/sha256:00
GET oci.example.com/v2/other/a/blobs/sha256:00 not-allowed
PUT oci.example.com/v2/team/a/manifests/latest not-allowed
"""

PUSH = "POST github.com/a/b/git-receive-pack"


def flags(keyhole, presets):
    return ["-c", keyhole.policy.write(), *(f"--preset={name}" for name in presets)]


def expect(keyhole, presets, table):
    rows = [line.split() for line in table.strip().splitlines()]
    for method in sorted({row[0] for row in rows}):
        expected = {row[1]: row[2:] for row in rows if row[0] == method}
        urls = [url if "://" in url else f"https://{url}" for url in expected]
        result = keyhole.command(
            "explain", *flags(keyhole, presets), "--json", "--method", method, *urls
        )
        answers = [json.loads(line) for line in result.stdout.splitlines()]
        found = [[each["reason"]] if each["reason"] else each["secrets"] for each in answers]
        assert dict(zip(expected, found)) == expected, result.stderr


def store(keyhole, name):
    assert keyhole.command("secret", "set", name, input=f"real-value-of-{name}").returncode == 0


def variables(keyhole, *presets):
    result = keyhole.command("env", *flags(keyhole, presets))
    assert result.returncode == 0, result.stderr
    return dict(word.split("=", 1) for word in shlex.split(result.stdout) if "=" in word)


def own_secret(policy, name, **keys):
    """One with no `to`."""
    secret = policy.secret(name, **keys)
    del policy.document["secrets"][name]["to"]
    return secret


def test_presets_allow_their_clients_and_no_uploads(keyhole):
    expect(keyhole, ALL, DECISIONS)


def test_a_wider_rule_does_not_open_endpoints_that_mint_credentials(keyhole, policy):
    policy.allow("*")
    denied = [line for line in DECISIONS.splitlines() if line.endswith(" denied")]
    expect(keyhole, ALL, "\n".join(denied))


@pytest.mark.parametrize(
    "presets", [["github-write=a/b"], ["github", "github-write", "github-write=A/*", "github"]]
)
def test_github_write_adds_to_github_and_always_binds_a_token(keyhole, presets):
    table = f"""
        {PUSH} GITHUB_TOKEN
        POST github.com/a/b/git-upload-pack GITHUB_TOKEN
        POST api.github.com/repos/a/b/pulls GITHUB_TOKEN
        PUT api.github.com/repos/a/b/pulls/1/merge not-allowed
        POST api.github.com/repos/A/B/pulls GITHUB_TOKEN
        POST api.github.com/repos/c/b/pulls not-allowed
        POST github.com/c/b/git-receive-pack not-allowed
    """
    expect(keyhole, presets, table)


@pytest.mark.parametrize(
    "preset, host",
    [
        ("github-write=a/b", "github.com"),
        ("npm=forge.example.com/npm", "forge.example.com"),
        ("npm=[2001:db8::1]", "[2001:db8::1]"),
    ],
)
def test_ssh_can_be_allowed_beside_a_preset_and_no_tunnel_to_its_own_port(keyhole, preset, host):
    for port, status in ((22, 0), (443, 2)):
        result = keyhole.command("check", *flags(keyhole, [preset]), f"--allow=tcp://{host}:{port}")
        assert result.returncode == status, result.stderr


def test_a_refused_push_suggests_the_preset_that_makes_it_work(keyhole, policy):
    push = "https://github.com/a/b.git/info/refs?service=git-receive-pack"
    result = keyhole.run("curl", "-s", push, flags=["--preset", "github"])
    assert result.stdout.endswith("allow it with --preset 'github-write=a/b'\n")
    assert "to allow it: --preset 'github-write=a/b'\n" in result.stderr

    def explain(url):
        return keyhole.command("explain", *flags(keyhole, ["github"]), url).stdout

    assert "--preset 'github-write=a/b'" in explain(push)
    assert "--allow 'GET api.github.com/gists'" in explain("https://api.github.com/gists")
    policy.secret("GH_TOKEN", to=["GET api.github.com/user"])
    assert "--allow" in explain(push)


def test_a_secrets_own_rules_are_not_widened_and_no_write_rule_is_left_unbound(keyhole, policy):
    policy.secret("GH_TOKEN", to=["GET api.github.com/repos/me/**"])
    table = f"""
        GET api.github.com/repos/me/b GH_TOKEN
        GET api.github.com/repos/other/b
        {PUSH} not-allowed
    """
    expect(keyhole, ["github-write=a/b"], table)


def test_a_stored_token_is_bound_to_the_hub_and_not_to_download_hosts(keyhole):
    store(keyhole, "HF_TOKEN")
    table = """
        GET huggingface.co/a/b/resolve/main/weights HF_TOKEN
        GET cas-bridge.xethub.hf.co/weights
    """
    expect(keyhole, ["huggingface"], table)


def test_only_the_stored_name_is_set(keyhole):
    store(keyhole, "CLAUDE_CODE_OAUTH_TOKEN")
    found = variables(keyhole, "anthropic", "github")
    assert found["CLAUDE_CODE_OAUTH_TOKEN"].startswith("keyhole-placeholder-")
    assert not {"ANTHROPIC_API_KEY", "GH_TOKEN"} & set(found)
    assert "helper" not in found["GIT_CONFIG_PARAMETERS"]


def test_a_presets_variable_never_replaces_another_secrets_placeholder(keyhole, policy):
    first, second = own_secret(policy, "GITHUB_TOKEN"), policy.secret("GH_TOKEN")
    found = variables(keyhole, "github")
    assert (found["GITHUB_TOKEN"], found["GH_TOKEN"]) == (first.placeholder, second.placeholder)


def test_a_stored_token_reaches_the_mirror_and_a_foreign_one_does_not(keyhole, origin):
    store(keyhole, "NPM_TOKEN")
    script = """
        cat "$NPM_CONFIG_GLOBALCONFIG"
        for token in "$NPM_TOKEN" foreign; do
            curl -so /dev/null -w '%{http_code}\\n' -H "Authorization: Bearer $token" \\
                "${NPM_CONFIG_REGISTRY}pkg"
        done
    """
    result = keyhole.run("sh", "-c", script, flags=["--preset", "npm=npm.example.com:443/a/"])
    assert result.stdout.split() == ["//npm.example.com/a/:_authToken=${NPM_TOKEN}", "200", "403"]
    assert origin.only_request["Authorization"] == "Bearer real-value-of-NPM_TOKEN"


def test_a_cleartext_mirror_gets_no_token(keyhole):
    store(keyhole, "NPM_TOKEN")
    found = variables(keyhole, "npm=http://npm.example.com")
    assert found["NPM_CONFIG_REGISTRY"] == "http://npm.example.com/"
    assert "NPM_TOKEN" not in found


def test_mirrors_come_from_the_policy_and_the_flags(keyhole, policy):
    policy.document["presets"] = ["npm=npm.example.com/a", "apt=https://one.example.com/debian"]
    table = """
        GET npm.example.com/a/pkg
        GET npm.example.com/pkg not-allowed
        GET one.example.com/debian/dists/stable/InRelease
        GET http://one.example.com/debian/dists/stable/InRelease not-allowed
        GET http://two.example.com:8080/x
    """
    expect(keyhole, ["npm", "apt=two.example.com:8080"], table)


@pytest.mark.parametrize(
    "command, status", [(["run", "true"], 125), (["serve"], 1), (["env"], 1), (["check"], 0)]
)
def test_a_missing_secret_names_the_command_that_stores_it(keyhole, command, status):
    result = keyhole.command(command[0], *flags(keyhole, ["anthropic"]), *command[1:])
    assert result.returncode == status
    assert "keyhole secret set ANTHROPIC_API_KEY" in result.stderr


@pytest.mark.parametrize(
    "presets, message",
    [
        (["gitlab"], 'unknown preset "gitlab"; the presets are anthropic, '),
        (["npm"], "write --preset npm=HOST"),
        (["apt"], '"presets: [apt=HOST]"'),
        (["pypi=a.example.com"], "takes no host"),
        (["npm=a.example.com", "npm=b.example.com"], "already has the host a.example.com"),
        (["npm=https://me:hunter2@a.example.com"], "no name or password"),
        (["https://me:hunter2@a.example.com"], "unknown preset"),
        *[
            ([f"github-write={name}"], "write OWNER/REPO")
            for name in ("a", "*/*", "a/b*", "a/..", "https://me:hunter2@github.com/a/b")
        ],
        (["npm=tcp://a.example.com:1"], "scheme"),
        *[
            ([f"npm={host}"], "the host is not valid")
            for host in ("", "*", "*.example.com", 'a/"\n  - "*', "a/**", "a/{url}", "a/../b")
        ],
    ],
)
def test_a_bad_preset_is_an_error(keyhole, presets, message):
    result = keyhole.command("check", *flags(keyhole, presets), env={"PATH": "/absent"})
    assert result.returncode == 2
    assert message in result.stderr and "hunter2" not in result.stderr


def test_a_placeholder_cannot_break_out_of_a_clients_file(keyhole, policy):
    own_secret(policy, "OPENAI_API_KEY", placeholder='0123456789abcdef"')
    result = keyhole.command("check", *flags(keyhole, ["openai"]))
    assert result.returncode == 2 and "leave quotes and backslashes out" in result.stderr


def test_check_prints_the_policy_and_its_presets(keyhole):
    presets = ["github-write=a/b", "npm=npm.example.com"]
    result = keyhole.command("check", "--print", *flags(keyhole, presets), "--allow", "a.test")
    own, allow, write, github, npm = result.stdout.split("\n--- # ")
    assert keyhole.policy.write().read_text() in own
    assert allow == '--allow\nallow:\n  - "a.test"'
    assert write.startswith("preset github-write, with the secret GITHUB_TOKEN\n# Adds push")
    assert '"GET,HEAD https://npm.example.com/**"' in npm
    assert "- GET github.com/*/*/info/refs?service=git-upload-pack\n" in github


def test_verify_needs_none_of_a_presets_secrets(keyhole):
    result = keyhole.command("verify", *flags(keyhole, ["openai", "github"]))
    assert result.returncode == 0, result.stdout + result.stderr
