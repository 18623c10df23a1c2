"""The swap, for mitmproxy."""

from typing import Any


def requestheaders(flow: Any) -> None:
    if flow.request.headers.get("Authorization") == "Bearer @placeholder":
        flow.request.headers["Authorization"] = "Bearer @key"
