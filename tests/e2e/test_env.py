"""Real clients, set up by nothing but `keyhole env`."""

import base64
import subprocess

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, http1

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


def shell(keyhole, server, script, *arguments):
    """Runs a script in a shell that has evaluated the output of `keyhole env`."""
    exports = keyhole.command("env", "-c", keyhole.policy.write(), "--listen", server.listen)
    assert exports.returncode == 0, exports.stderr
    return subprocess.run(
        ["sh", "-ec", exports.stdout + script, "sh", *arguments],
        env=keyhole.environment,
        cwd=keyhole.work,
        capture_output=True,
        text=True,
        timeout=DEADLINE,
    )


def git_server(root, authorization):
    """A route that runs git-http-backend for a client with the right credential."""

    def answer(stream, request):
        body = stream.read_body(request).body
        if request["Authorization"] != authorization:
            challenge = {"WWW-Authenticate": 'Basic realm="git"'}
            return stream.send(http1.reply(b"", challenge, "401 Unauthorized"))
        path, _, query = request.target.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request["Git-Protocol"] or "",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": request["Content-Encoding"] or "",
        }
        output = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
        head, _, content = output.partition(b"\r\n\r\n")
        fields = [line.split(": ", 1) for line in head.decode().split("\r\n")]
        stream.send(http1.reply(content, fields))

    return answer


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
