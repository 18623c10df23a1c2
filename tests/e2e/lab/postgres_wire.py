"""PostgreSQL's protocol, message by message."""

CANCEL_REQUEST, TLS_REQUEST, GSS_REQUEST, VERSION = 80877102, 80877103, 80877104, 3 << 16


def message(kind, body):
    return kind + (len(body) + 4).to_bytes(4) + body


def startup(*parameters, version=VERSION):
    text = "".join(f"{each}\0" for each in parameters) + "\0"
    return message(b"", version.to_bytes(4) + text.encode())


def receive(connection, count):
    data = b""
    while len(data) < count and (piece := connection.recv(count - len(data))):
        data += piece
    return data


def read_message(connection, is_first=False):
    """Its type and its body. Both are empty at the end of the stream."""
    kind = b"" if is_first else receive(connection, 1)
    return kind, receive(connection, int.from_bytes(receive(connection, 4)) - 4)


def read_until(connection, kinds=b"ZE"):
    """The last body of each type, up to a message of one of `kinds` or the end."""
    seen = {}
    while True:
        kind, seen[kind] = read_message(connection)
        if kind in kinds:
            return seen


def log_in(connection, password, *parameters, version=VERSION):
    """What read_until() gives, with any answer to the startup message."""
    connection.sendall(
        startup(*(parameters or ("user", "app", "database", "shop")), version=version)
    )
    seen = read_until(connection, b"RE")
    if b"R" in seen:
        connection.sendall(message(b"p", password.encode() + b"\0"))
        seen |= read_until(connection)
    return seen


def send_query(connection, text):
    connection.sendall(message(b"Q", text.encode() + b"\0"))


def query(connection, text):
    """The value in the one column of the last row."""
    send_query(connection, text)
    return read_until(connection, b"Z")[b"D"][6:].decode()


def cancel(connection, key):
    """Returns once the other end has closed."""
    connection.sendall(message(b"", CANCEL_REQUEST.to_bytes(4) + key))
    assert connection.recv(1) == b""
