"""A stand-in for the OAuth servers of OpenAI, GitHub and an MCP server, and for the browser."""

import base64
import json
import subprocess
import threading
from urllib.parse import parse_qsl, urlencode, urlsplit

from lab import DEADLINE, HOST, http1, store
from lab.github import json_reply
from lab.policy import random_value

AUTH_HOST = "login.example.com"
MCP_URL = f"https://{HOST}/mcp"
MCP = f"mcp={MCP_URL}"
CLIENT, CODE, ACCOUNT = "client-1", "code-1", "account-1"
GRANT = f"grant_type=authorization_code&code={CODE}&client_id={CLIENT}&resource={MCP_URL}"
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


def jwt(**claims):
    parts = (json.dumps(each).encode() for each in ({"alg": "RS256"}, claims))
    encoded = (base64.urlsafe_b64encode(each).decode().rstrip("=") for each in parts)
    return ".".join([*encoded, random_value()])


def refusal(status, **members):
    return http1.reply(json.dumps(members).encode(), {"Content-Type": "application/json"}, status)


def parameters(request):
    if request.body.startswith(b"{"):
        return json.loads(request.body)
    return dict(parse_qsl(request.body.decode()))


class Issuer:
    """A refresh token works once, and its second use ends the login.

    `secrets` has the secret part of each token. `refreshes` has the parameters of each refresh.
    `steps` may have a function for "asked" and "rotated", which a refresh calls with its stream
    and its reply; if that returns true, no more is done.
    """

    def __init__(self, origin):
        self.origin = origin
        self.lock = threading.Lock()
        self.secrets, self.refreshes, self.steps = [], [], {}
        self.access_token = self.refresh_token = None
        self.is_revoked = False
        for path in ("/token", "/oauth/token", "/login/oauth/access_token"):
            origin.routes[path] = self.answer

    def issue(self):
        account = {"chatgpt_account_id": ACCOUNT, "chatgpt_plan_type": "plus"}
        claims = {"email": "me@example.com", "https://api.openai.com/auth": account}
        self.access_token, self.refresh_token = jwt(**claims), random_value()
        tokens = {"access_token": self.access_token, "refresh_token": self.refresh_token}
        tokens["id_token"] = jwt(**claims)
        self.secrets += [each.rpartition(".")[2] for each in tokens.values()]
        return json_reply({**tokens, "token_type": "Bearer", "expires_in": 3600})

    def issue_as_github(self):
        self.access_token = "gho_" + random_value()
        self.secrets.append(self.access_token)
        form = urlencode({"access_token": self.access_token, "token_type": "bearer"})
        return http1.reply(form.encode(), {"Content-Type": "application/x-www-form-urlencoded"})

    def answer(self, stream, request):
        form = parameters(stream.read_body(request))
        if form["grant_type"] == "refresh_token":
            self.refresh(stream, {**form, "authorization": request["Authorization"]})
        elif form["grant_type"] == DEVICE_GRANT:
            stream.send(self.issue_as_github())
        elif form.get("code") == CODE:
            self.is_revoked = False
            stream.send(self.issue())
        else:
            stream.send(refusal("400 Bad Request", error="invalid_grant"))

    def refresh(self, stream, form):
        if self.steps.get("asked", lambda *_: False)(stream, None):
            return
        with self.lock:
            self.refreshes.append(form)
            is_current = form["refresh_token"] == self.refresh_token
            self.is_revoked |= not is_current and form["refresh_token"] in self.secrets
            ended = refusal("401 Unauthorized", error="invalid_grant")
            reply = self.issue() if is_current and not self.is_revoked else ended
        if not self.steps.get("rotated", lambda *_: False)(stream, reply):
            stream.send(reply)

    def guard(self, path, route, challenge="Bearer"):
        """Serves `path` by `route`, but only to the newest access token."""

        def answer(stream, request):
            token = (request["Authorization"] or "").rpartition(" ")[2]
            is_valid = token == self.access_token and not self.is_revoked
            if is_valid and callable(route):
                return route(stream, request)
            stream.read_body(request)
            refused = http1.reply(b"{}", {"WWW-Authenticate": challenge}, "401 Unauthorized")
            stream.send(route if is_valid else refused)

        self.origin.routes[path] = answer

    def serve_discovery(self, path, route):
        """RFC 9728, RFC 8414 and RFC 7591, with the authorization server on another host."""
        routes, issuer = self.origin.routes, f"https://{AUTH_HOST}"
        metadata = f"/.well-known/oauth-protected-resource{path}"
        self.guard(path, route, f'Bearer resource_metadata="https://{HOST}{metadata}"')
        resource = {"resource": f"https://{HOST}{path}", "authorization_servers": [issuer]}
        routes[metadata] = json_reply(resource)
        routes["/.well-known/oauth-authorization-server"] = json_reply(
            {
                "issuer": issuer,
                "authorization_endpoint": f"{issuer}/authorize",
                "token_endpoint": f"{issuer}/token",
                "registration_endpoint": f"{issuer}/register",
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }
        )

        def register(stream, request):
            stream.send(json_reply({**parameters(stream.read_body(request)), "client_id": CLIENT}))

        routes["/register"] = register

    def check(self, text):
        assert self.secrets and not [each for each in self.secrets if each in text]


def login_arguments(keyhole, preset, *more):
    return ["login", preset, "-c", keyhole.policy.write(), "--audit", keyhole.audit, *more]


def log_in_with_curl(keyhole, preset=MCP, url=f"https://{AUTH_HOST}/token", flags=()):
    command = ("curl", "-sS", *flags, "-d", GRANT, url)
    result = keyhole.command(*login_arguments(keyhole, preset, "--", *command))
    assert result.returncode == 0, result
    return result


def come_back(authorization_url):
    """What the browser does once the user has agreed."""
    query = dict(parse_qsl(urlsplit(authorization_url).query))
    url = query["redirect_uri"] + "?" + urlencode({"code": CODE, "state": query["state"]})
    command = ["curl", "-sSL", "--noproxy", "*", url]
    return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE).stdout


def stored_login(keyhole):
    """The name and the members of the one login in the store, by docs/formats.md."""
    entries = store.contents(keyhole).items()
    ((name, text),) = (each for each in entries if each[0].startswith("KEYHOLE_LOGIN_"))
    return name, dict(line.split(" ", 1) for line in text.splitlines())


def change_login(keyhole, **changes):
    name, members = stored_login(keyhole)
    text = "\n".join(f"{key} {value}" for key, value in {**members, **changes}.items())
    result = keyhole.command("secret", "set", "--verbatim", name, input=text)
    assert result.returncode == 0, result.stderr
