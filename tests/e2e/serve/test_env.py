"""Real clients, set up by nothing but `keyhole env`."""

import base64
import hashlib
import os
import re
import shlex
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, registries, tickets
from lab.git import git_server

PYTHON = f"""
import os, urllib.request
request = urllib.request.Request("https://{HOST}/", None, {{"X-Api-Key": os.environ["KEY"]}})
print(urllib.request.urlopen(request).read().decode(), end="")
"""

# Node's own clients ignore proxy variables, so this makes the tunnel as a proxy agent does.
NODE = f"""
const {{ hostname, port }} = new URL(process.env.HTTPS_PROXY);
const tunnel = require("http").request({{ hostname, port, method: "CONNECT", path: "{HOST}:443",
                                          headers: {{ host: "{HOST}:443" }} }});
tunnel.on("connect", (_, socket) => {{
    const options = {{ socket, agent: false, headers: {{ "x-api-key": process.env.KEY }} }};
    require("https").get("https://{HOST}/", options, (reply) => reply.pipe(process.stdout));
}}).end();
"""


def shell(keyhole, server, script, *arguments, input=""):
    """Runs a script in a shell that has evaluated the output of `keyhole env`."""
    exports = keyhole.command(
        "env", "-c", keyhole.policy.write(), "--listen", server.listen, input=input
    )
    assert exports.returncode == 0, exports.stderr
    return subprocess.run(
        ["sh", "-ec", exports.stdout + script, "sh", *arguments],
        env=keyhole.environment,
        cwd=keyhole.work,
        capture_output=True,
        text=True,
        timeout=3 * DEADLINE,
    )


@pytest.mark.parametrize(
    "command",
    [
        [f'curl -sS -H "X-Api-Key: $KEY" https://{HOST}/'],
        ['/usr/bin/python3 -c "$1"', PYTHON],
        ['node -e "$1"', NODE],
    ],
    ids=["curl", "python", "node"],
)
def test_a_client_uses_a_key_that_it_never_holds(keyhole, policy, origin, command):
    secret = policy.secret(placeholder=None)
    server = keyhole.serve()
    result = shell(keyhole, server, *command)
    assert (result.returncode, result.stdout) == (0, "ok"), result.stderr
    assert origin.only_request["X-Api-Key"] == secret.value
    assert secret.value not in shell(keyhole, server, "env").stdout


def test_curl_shows_the_reason_for_a_refusal(keyhole, policy, origin):
    policy.allow(f"http://{HOST}")
    result = shell(keyhole, keyhole.serve(), f"curl -sS http://{HOST}/ https://{OTHER_HOST}/")
    assert result.stdout.startswith("ok"), result.stderr
    assert "not-allowed" in result.stdout and OTHER_HOST in result.stdout


def test_git_clones_with_basic_authentication(keyhole, policy, origin):
    secret = policy.secret()
    basic = base64.b64encode(f"x-access-token:{secret.value}".encode()).decode()
    for path in ("/source/info/refs", "/source/git-upload-pack"):
        origin.routes[path] = git_server(keyhole.work, f"Basic {basic}")
    script = f"""
        git init -q source
        seq 50000 >source/numbers
        git -C source add numbers
        git -C source -c user.name=test -c user.email=test@example.com commit -qm numbers
        git clone -q "https://x-access-token:$KEY@{HOST}/source" copy
        cmp source/numbers copy/numbers
    """
    result = shell(keyhole, keyhole.serve(), script)
    assert result.returncode == 0, result.stderr
    assert origin.requests[-1]["Authorization"] == f"Basic {basic}"


def test_a_default_placeholder_is_stable_and_distinct(keyhole, policy):
    policy.secret("FIRST", placeholder=None)
    policy.secret("SECOND", placeholder=None)
    server = keyhole.serve()
    runs = [shell(keyhole, server, 'echo "$FIRST" "$SECOND"').stdout.split() for _ in range(2)]
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 2 and min(map(len, runs[0])) >= 16


def test_paths_stay_text_in_the_shell(keyhole):
    state = keyhole.folder / "it's $(touch injected) `touch injected`"
    keyhole.environment["KEYHOLE_STATE_DIR"] = str(state)
    server = keyhole.serve()
    assert server.ca in shell(keyhole, server, 'cat "$SSL_CERT_FILE"').stdout
    assert list(keyhole.work.iterdir()) == []


def variables(keyhole, *flags):
    """What `keyhole env` sets, read from the form that has no quoting."""
    result = keyhole.command("env", "--format", "docker", *flags)
    assert result.returncode == 0, result.stderr
    return dict(line.split("=", 1) for line in result.stdout.splitlines())


def test_every_format_carries_the_same_values(keyhole):
    assert keyhole.command("secret", "set", "GH_TOKEN", input="real-" + "7" * 30).returncode == 0
    flags = ["--folder", "a #1", "--preset", f"npm={HOST}", "--preset", "github"]
    expected = variables(keyhole, *flags)
    assert expected["SSL_CERT_FILE"] == f"{keyhole.work}/a #1/bundle.pem"
    for name, skipped in (("shell", "export "), ("dotenv", "")):
        lines = keyhole.command("env", "--format", name, *flags).stdout.splitlines()
        words = [shlex.split(line.removeprefix(skipped)) for line in lines]
        assert dict(word.split("=", 1) for [word] in words) == expected


def test_loopback_is_reached_directly_unless_a_rule_names_it(keyhole):
    (keyhole.work / "deny.yaml").write_text("deny: [127.0.0.1:8080]")
    for flags, names in (
        ([], "localhost,127.0.0.1,::1"),
        (["--allow=[::1]:8080"], "localhost,127.0.0.1"),
        (["--allow=api.localhost"], "127.0.0.1,::1"),
        (["-c", "deny.yaml"], "localhost,::1"),
    ):
        found = variables(keyhole, *flags)
        assert found["NO_PROXY"] == found["no_proxy"] == names


def test_a_container_gets_its_own_paths_and_no_key(keyhole):
    assert keyhole.command("secret", "set", "NPM_TOKEN", input="real-" + "7" * 30).returncode == 0
    found = variables(keyhole, "--folder", "out", "--as", "/mnt/k", "--preset", f"npm={HOST}")
    folder = keyhole.work / "out"
    for name in ("SSL_CERT_FILE", "APT_CONFIG", "NPM_CONFIG_GLOBALCONFIG"):
        assert (folder / Path(found[name]).relative_to("/mnt/k")).is_file()
    assert str(keyhole.folder) not in str(found)
    for path in (folder, *folder.rglob("*")):
        assert path.stat().st_mode & 0o777 == (0o755 if path.is_dir() else 0o644)
        assert path.is_dir() or not re.search(b"PRIVATE KEY|real-7", path.read_bytes())


def test_links_that_a_container_left_are_not_followed(keyhole):
    folder = keyhole.work / "out"
    folder.mkdir()
    (keyhole.home / "precious").write_text("mine")
    (folder / "bundle.pem").symlink_to(keyhole.home / "precious")
    (folder / "files").symlink_to(keyhole.home)
    result = keyhole.command("env", "--folder", folder)
    assert (result.returncode, result.stdout) == (1, "") and "is a link" in result.stderr
    assert [path.read_text() for path in keyhole.home.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "flags, status, message",
    [
        (["--format", "yaml"], 2, "shell, dotenv or docker"),
        (["--as", "/mnt"], 2, "--as needs --folder"),
        (["--folder", "out", "--as", "mnt"], 2, "absolute"),
        (["--folder", "out", "--as", "/a\nLD_PRELOAD=x", "--format", "docker"], 1, "control"),
        (["--folder", "out", "--as", '/a" -javaagent:x'], 1, "double quote"),
        (["--folder", "it's $HOME", "--format", "dotenv"], 1, "cannot carry"),
        (["--preset", "openai"], 1, "keyhole secret set OPENAI_API_KEY"),
    ],
)
def test_what_cannot_be_set_up_prints_no_variable(keyhole, flags, status, message):
    result = keyhole.command("env", *flags)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr


def test_a_file_for_the_home_is_written_in_the_sandbox_alone(keyhole):
    key = "real-" + "7" * 30
    assert keyhole.command("secret", "set", "OPENAI_API_KEY", input=key).returncode == 0
    advice = keyhole.command("env", "--preset", "openai").stderr
    assert "~/.codex/auth.json" in advice and "as its /etc/codex/requirements.toml" in advice

    def run(script):
        return keyhole.run("sh", "-ec", script, flags=["--preset", "openai"])

    victim = keyhole.folder / "victim"
    victim.mkdir()
    check = 'cd; grep -qF "$OPENAI_API_KEY" .codex/auth.json'
    assert run(f"{check}; ln -sf {victim}/file .codex/auth.json").returncode == 0
    assert run(f"{check}; rm -r .codex; ln -s {victim} .codex").returncode == 0
    result = run("true")
    assert result.returncode == 125 and ".codex is a link" in result.stderr
    assert list(victim.iterdir()) == list(keyhole.home.iterdir()) == []


def test_a_variable_leads_to_its_file_in_the_sandbox(keyhole):
    assert keyhole.command("secret", "set", "NPM_TOKEN", input="real-" + "7" * 30).returncode == 0
    script = 'cat "$NPM_CONFIG_GLOBALCONFIG" /var/.npmrc'
    result = keyhole.run("sh", "-c", script, flags=["--preset", f"npm={HOST}"])
    assert result.stdout.count(f"//{HOST}/:_authToken=") == 2, result.stderr


JAVA = f"""
class Get {{
    public static void main(String[] arguments) throws Exception {{
        for (var host : new String[] {{"{HOST}", "{OTHER_HOST}"}}) {{
            var url = java.net.URI.create("https://" + host + "/").toURL();
            var connection = (java.net.HttpURLConnection) url.openConnection();
            System.out.println(connection.getResponseMessage());
        }}
    }}
}}
"""
APT = f"""
    apt="/usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file"
    $apt https://{HOST}/ got >&2; cat got; echo
    ! $apt https://{OTHER_HOST}/ refused 2>&1
"""


@pytest.mark.clients
@pytest.mark.parametrize("mode", ["run", "env"])
@pytest.mark.parametrize("script", ["java Get.java", APT], ids=["java", "apt"])
def test_a_client_with_no_variable_for_a_ca_trusts_it(keyhole, policy, origin, script, mode):
    policy.allow(HOST)
    (keyhole.work / "Get.java").write_text(JAVA)
    if mode == "run":
        result = keyhole.run("sh", "-ec", script)
        assert "Picked up" not in result.stderr
    else:
        keyhole.environment["KEYHOLE_STATE_DIR"] += " with a space"
        result = shell(keyhole, keyhole.serve(), script)
    assert result.stdout.lower().startswith("ok\n"), result.stderr
    assert f"keyhole refused GET https://{OTHER_HOST}/ (not-allowed)" in result.stdout


@pytest.mark.clients
@pytest.mark.heavy
def test_a_jdk_in_the_working_folder_trusts_the_ca(keyhole, policy, origin):
    policy.allow(HOST)
    (keyhole.work / "Get.java").write_text(JAVA)
    system, own = Path(shutil.which("javac")).resolve().parents[1], keyhole.work / "jdk"
    subprocess.run(["cp", "-rs", system, own], check=True)
    # A JVM finds its home by where these really are.
    for name in ("bin/java", "lib/libjli.so", "lib/server/libjvm.so", "lib/security/cacerts"):
        (own / name).unlink()
        shutil.copy(system / name, own / name)
    result = keyhole.run("jdk/bin/java", "Get.java")
    assert result.stdout.lower().startswith("ok\n"), result.stderr
    result = keyhole.run("jdk/bin/java", "Get.java", flags=["--env", "JAVA_TOOL_OPTIONS="])
    assert "unable to find valid certification path" in result.stderr


@pytest.mark.clients
def test_maven_goes_through_the_proxy_with_its_ticket(keyhole, policy, origin):
    policy.allow(HOST)
    origin.routes.update(registries.maven())
    central = f"<repository><id>central</id><url>https://{HOST}/maven2</url></repository>"
    project = f"<parent>{registries.MAVEN_COORDINATES}</parent><artifactId>app</artifactId>"
    (keyhole.work / "pom.xml").write_text(
        registries.pom(f"{project}<repositories>{central}</repositories>")
    )
    keyhole.environment["KEYHOLE_STATE_DIR"] += " with a space"
    ticket = tickets.issue(keyhole)
    script = 'mvn --batch-mode -Duser.home="$HOME" -Dmaven.repo.local=local validate'
    result = shell(keyhole, keyhole.serve("--tickets"), script, input=ticket)
    assert "[INFO] BUILD SUCCESS" in result.stdout, result.stdout + result.stderr
    assert ticket not in result.stdout + result.stderr
    assert {record["decision"] for record in keyhole.records(2)[-2:]} == {"allow"}


def test_a_shared_jvm_gets_a_whole_store_and_no_other_file_is_covered(keyhole):
    jvms = keyhole.folder / "jvms"
    store, link = (jvms / name / "lib/security/cacerts" for name in ("own", "linked"))
    for path in (store, link):
        path.parent.mkdir(parents=True)
    store.write_text("old")
    (jvms / "other").write_text("other")
    link.symlink_to(jvms / "other")
    script = f"cp {store} /.keyhole/ca.pem .; cat {link}"
    result = keyhole.run("sh", "-ec", script, flags=["--share", jvms])
    assert (result.stdout, store.read_text()) == ("other", "old"), result.stderr

    made = (keyhole.work / "cacerts").read_bytes()
    assert ssl.PEM_cert_to_DER_cert((keyhole.work / "ca.pem").read_text()) in made
    prefix = "changeit".encode("utf-16-be") + b"Mighty Aphrodite"
    assert hashlib.sha1(prefix + made[:-20]).digest() == made[-20:]


def test_the_users_account_names_the_sandboxs_home(keyhole):
    expected = [line.split(":") for line in Path("/etc/passwd").read_text().splitlines()]
    for account in expected:
        if account[2] == str(os.getuid()):
            account[5] = str(keyhole.home)
    if all(account[2] != str(os.getuid()) for account in expected):  # ssh needs an account.
        ids = [str(os.getuid()), str(os.getgid())]
        expected.append(["user", "x", *ids, "", str(keyhole.home), "/bin/sh"])
    inside = keyhole.run("cat", "/etc/passwd").stdout
    assert [line.split(":") for line in inside.splitlines()] == expected
