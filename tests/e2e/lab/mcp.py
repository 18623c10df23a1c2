"""The official MCP SDK's server behind the stand-in origin, and Claude Code as its client."""

import json
import socket
import subprocess
from pathlib import Path

from lab import http1
from lab.agents import ClaudeCode
from lab.programs import FETCHED

SDK = FETCHED / "mcp"
CLIENT = Path(__file__).with_name("mcp_client.cjs")
FRAMING = ("connection", "keep-alive", "content-length", "transfer-encoding")
REVISIONS = {"current": "2026-07-28", "previous": "2025-11-25"}


class SdkServer:
    def __init__(self, origin, folder):
        assert (SDK / "version").exists(), "no MCP SDK: run scripts/fetch-clients"
        self.address = str(folder / "mcp.socket")
        command = ["node", CLIENT.with_name("mcp_server.cjs"), SDK, self.address]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout.readline() == "listening\n"
        origin.routes.update({f"/{name}": self.relay for name in REVISIONS})

    def relay(self, stream, request):
        stream.read_body(request)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self.address)
            server = http1.Stream(connection)
            server.send(http1.encode(request.start, request.fields) + request.body)
            reply = server.read_head()
            kept = [each for each in reply.fields if each[0].lower() not in FRAMING]
            stream.send(http1.encode(reply.start, [*kept, ("Transfer-Encoding", "chunked")]))
            for piece in server.body_pieces(reply):
                stream.send(http1.chunk(piece))
            stream.send(http1.last_chunk())

    def stop(self):
        """Returns the tools, prompts and resources whose code has run."""
        self.process.kill()
        return self.process.communicate()[0].split()


class ClaudeCodeWithMcp(ClaudeCode):
    """A step is a tool's name and its arguments. `offered` has the tools the model was sent."""

    def __init__(self, servers, *script):
        super().__init__(*script)
        self.offered = set()
        settings = {"env": {"ENABLE_TOOL_SEARCH": "false"}}
        self.COMMAND = (
            *self.COMMAND,
            *("--mcp-config", json.dumps({"mcpServers": servers})),
            *("--settings", json.dumps(settings)),
        )

    def calls_for(self, step):
        return [step]

    def answer(self, stream, request):
        super().answer(stream, request)
        self.offered |= {each["name"] for each in json.loads(request.body).get("tools", ())}
