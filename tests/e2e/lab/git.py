"""git as the host runs it, and git-http-backend as a route."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from lab import http1

IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def git(*arguments: str | Path) -> str:
    command: list[str | Path] = ["git", *IDENTITY, *arguments]
    return subprocess.check_output(command, env=ENVIRONMENT, text=True).strip()


def git_server(
    root: Path, authorization: str | None
) -> Callable[[http1.Stream, http1.Message], None]:
    """A route that runs git-http-backend for a client with the right credential."""

    def answer(stream: http1.Stream, request: http1.Message) -> None:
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
        fields = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        stream.send(http1.reply(content, fields))

    return answer
