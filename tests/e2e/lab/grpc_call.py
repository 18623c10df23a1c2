"""`serve` is a real gRPC server, and `call` a real client. Each reads its setting as a JSON line.

It is a program because gRPC's threads and fork handlers would outlast a test.
"""

import concurrent.futures
import json
import queue
import socket
import sys

import grpc

from lab import DEADLINE, HOST, ORIGIN_IPV4


def shout(requests, context):
    count = 0
    for count, request in enumerate(requests, 1):
        yield request.upper()
    context.set_trailing_metadata([("x-count", str(count))])


def refuse(request, context):
    context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")


def serve(port, key, certificate):
    methods = {
        "Shout": grpc.stream_stream_rpc_method_handler(shout),
        "Refuse": grpc.unary_unary_rpc_method_handler(refuse),
    }
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(2))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("lab", methods)])
    credentials = grpc.ssl_server_credentials([(key.encode(), certificate.encode())])
    server.add_secure_port(f"{ORIGIN_IPV4}:{port}", credentials)
    server.start()
    print("ready", flush=True)
    server.wait_for_termination(DEADLINE)


def converse(channel):
    """Each message waits for the answer to the last, so one that is held back stalls the call."""
    requests = queue.Queue()
    answers = channel.stream_stream("/lab/Shout")(iter(requests.get, None), timeout=DEADLINE)
    replies = []
    for word in (b"one", b"two", b"three"):
        requests.put(word)
        replies.append(next(answers).decode())
    requests.put(None)
    assert list(answers) == []
    return {"replies": replies, "trailers": answers.trailing_metadata()}


def call(port, proxy, ca):
    credentials = grpc.ssl_channel_credentials(ca.encode())
    options = [("grpc.http_proxy", f"http://{proxy}")]
    with grpc.secure_channel(f"{HOST}:{port}", credentials, options) as channel:
        result = converse(channel)
        error = channel.unary_unary("/lab/Refuse").future(b"", timeout=DEADLINE).exception()
        json.dump({**result, "refusal": [error.code().name, error.details()]}, sys.stdout)


if __name__ == "__main__":
    links = {name for _, name in socket.if_nameindex()}
    if links not in ({"lo", "near"}, {"lo", "far"}):
        sys.exit("refusing to run outside the tests' own network namespaces")
    {"serve": serve, "call": call}[sys.argv[1]](**json.loads(input()))
