"""`keyhole secret` keeps what it is given, loses nothing, and feeds the broker."""

import base64
import os
import signal
import subprocess

import pytest

from lab import DEADLINE, namespace, store, wait_for
from lab.faults import small_disk

MS_RDONLY, MS_REMOUNT = 1, 32
PEM = "-----BEGIN KEY-----\nYWJj\nZA==\n-----END KEY-----"

# Stores that format 1 wrote, holding KEY=kept-since-format-1. Never make them again.
OLD_KEY_FILE = "g1RfYSJRy6RhVB3iZY7Pd1LLUsryxI//yJzi7oh2htg="
OLD_PASSPHRASE = "an old passphrase"
OLD_STORES = {
    "key file": """
        a2V5aG9sZS1zdG9yZQoAAAABAAAAAAAAAAAAAAAAADOgZ2Q3UoId/A1Bf0oPNp76PLK4MlHMTP/PLEzV
        KcO8PTQvHc9v2Hs4p9cc3aFZZQAAAAEAAAADS0VZAAAAO0f0Xn8nElFGuTzDv0/6+f4rpLZnntDY9ZhC
        6Kn59l8OcvHxfKWHbDgrs9qWY6Q+qjq5nNIiJyUXltpljgkAdDx5i51PBQC/ElE64bVwKcB/nwn1SlGi
        D1NGxY8=
    """,
    "passphrase": """
        a2V5aG9sZS1zdG9yZQoAAAABAQAAAAMAAQAAAAAAAAg4Uqihc8JRYA0n9M03DmUK94wxo0WsAbv0lMb8
        hbMUfbAuXTnP/kuIbSHK17mcoQAAAAEAAAADS0VZAAAAOw5oH5EDZkCSmQh9NS7GHfsRnWnVg5IMdasL
        VoS1xS0moLngQ+uamQQd7ljbzlu5l1beZvLHCcI0CLlK9duxesn1zxbKVVWBldJRWqqnklowdczqzdIX
        CMSQnY0=
    """,
}


def secret_command(keyhole, *arguments, **options):
    return keyhole.command("secret", *arguments, **options)


def failure(keyhole, *arguments, status=1, input="value", **options):
    result = secret_command(keyhole, *arguments, input=input, **options)
    assert (result.returncode, result.stdout) == (status, ""), result
    return result.stderr


def credentials(keyhole, name, value):
    (keyhole.folder / name).write_text(value)
    keyhole.environment["CREDENTIALS_DIRECTORY"] = str(keyhole.folder)


def value_sent(server, origin, secret):
    """What the origin gets for the placeholder, or the reason for the refusal."""
    status, reason = server.get("/", {"X-Api-Key": secret.placeholder}).outcome
    return dict(origin.requests[-1].fields)["X-Api-Key"] if status == 200 else reason


def test_secrets_are_set_listed_replaced_and_removed(keyhole):
    assert secret_command(keyhole, "list").stdout == ""
    assert secret_command(keyhole, "set", "B", input="first").stdout == "stored B\n"
    store.put(keyhole, "A", "other")
    assert secret_command(keyhole, "set", "B", input="second").stdout == "replaced B\n"
    assert secret_command(keyhole, "list").stdout == "A\nB\n"
    assert secret_command(keyhole, "rm", "A").returncode == 0
    assert "no secret A" in failure(keyhole, "rm", "A")
    assert store.contents(keyhole) == {"B": "second"}
    for file in keyhole.state.iterdir():
        assert file.stat().st_mode & 0o777 == 0o600 and b"second" not in file.read_bytes()


def test_line_ends_are_dropped(keyhole):
    cases = {"a\n": "a", "a\r\n": "a", "a\n\n": "a", PEM: PEM, "x" * 16384 + "\n": "x" * 16384}
    for given, kept in cases.items():
        store.put(keyhole, "A", given)
        assert store.contents(keyhole) == {"A": kept}


def test_a_bad_value_leaves_the_old_one(keyhole):
    store.put(keyhole, "A", "old")
    for value, cause in {"\n": "empty", "x" * 16385: "longer", "a\0b": "NUL"}.items():
        assert cause in failure(keyhole, "set", "A", input=value)
    assert store.contents(keyhole) == {"A": "old"}


def test_a_value_in_an_argument_is_refused_and_not_repeated(keyhole):
    for words in ("set A canary", "set A=canary", "set --value=canary", "set sk-canary", "canary"):
        assert "canary" not in failure(keyhole, *words.split(), status=2)
    assert not (keyhole.state / "store").exists()


def test_import_says_what_it_stored_and_skipped(keyhole):
    store.put(keyhole, "A", "old")
    text = f'\ufeffexport A=1 # note\nEMPTY=\nB=x\nB="{PEM}"\n'
    (keyhole.work / ".env").write_text(text, newline="\r\n")
    assert secret_command(keyhole, "import", ".env").stdout.splitlines() == [
        "replaced A",
        "skipped EMPTY on line 2: empty",
        "skipped B on line 3: set again further down",
        "stored B",
    ]
    assert store.contents(keyhole) == {"A": "1", "B": PEM}


@pytest.mark.parametrize("line", ["B='canary", "B=" + "canary" * 3000], ids=["quote", "long"])
def test_import_is_all_or_nothing(keyhole, line):
    store.put(keyhole, "A", "old")
    message = failure(keyhole, "import", "-", input=f"A=new\n{line}\n")
    assert "line 2" in message and "canary" not in message
    assert store.contents(keyhole) == {"A": "old"}


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("calls", ["write", "fsync", "?rename,?renameat,?renameat2"])
def test_a_kill_at_any_step_loses_nothing(keyhole, calls, is_first):
    for count in range(1, 20):
        keyhole.state = keyhole.folder / f"state-{count}"
        keyhole.environment["KEYHOLE_STATE_DIR"] = str(keyhole.state)
        if not is_first:
            store.put(keyhole, "A", "old")
        strace = ["strace", "-o", os.devnull, "-e", f"inject={calls}:signal=KILL:when={count}"]
        status = subprocess.run(
            [*strace, keyhole.binary, "secret", "set", "A"],
            input=b"new",
            env={**keyhole.environment, "ASAN_OPTIONS": "detect_leaks=0"},
            timeout=DEADLINE,
        ).returncode
        store.put(keyhole, "B", "later")
        found = store.contents(keyhole).get("A")
        assert not (keyhole.state / "store.new").exists()
        if status != -signal.SIGKILL:
            break
        assert found in ("new", None if is_first else "old")
    assert (status, found) == (0, "new") and count > 1


def test_a_full_disk_loses_nothing(keyhole):
    with small_disk(keyhole.state):
        store.put(keyhole, "A", "old")
        with pytest.raises(OSError, match="No space"):
            (keyhole.state / "filler").write_bytes(bytes(256 * 1024))
        assert "No space" in failure(keyhole, "set", "A")
        assert store.contents(keyhole) == {"A": "old"}
        assert not (keyhole.state / "store.new").exists()


def test_a_read_only_state_folder_is_served(keyhole, origin):
    secret = store.stored_secret(keyhole)
    with small_disk(keyhole.state):
        store.put(keyhole, "KEY", secret.value)
        keyhole.serve().stop()
        namespace.call("mount", None, bytes(keyhole.state), None, MS_REMOUNT | MS_RDONLY, None)
        assert "Read-only" in failure(keyhole, "set", "KEY")
        assert value_sent(keyhole.serve(), origin, secret) == secret.value


def test_concurrent_writers_all_succeed(keyhole):
    names = [f"N{index}" for index in range(12)]
    writers = [keyhole.start("secret", "set", name, stdin=subprocess.PIPE) for name in names]
    for name, writer in zip(names, writers):
        writer.stdin.write(name.encode())
        writer.stdin.close()
    assert [writer.wait(DEADLINE) for writer in writers] == [0] * len(names)
    assert store.contents(keyhole) == {name: name for name in names}


DAMAGE = {
    "emptied": (lambda data: b"", "damaged"),
    "cut": (lambda data: data[:-1], "damaged"),
    "changed": (lambda data: data.replace(b"KEY", b"KEX"), "damaged"),
    "extended": (lambda data: store.with_checksum(data[:-32] + b"x"), "damaged"),
    "newer": (lambda data: store.with_checksum(data[:17] + b"\2" + data[18:-32]), "newer keyhole"),
}


@pytest.mark.parametrize("change, cause", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_store_is_reported_and_never_overwritten(keyhole, change, cause):
    store.put(keyhole, "KEY", store.stored_secret(keyhole).value)
    file = keyhole.state / "store"
    damaged = change(file.read_bytes())
    file.write_bytes(damaged)
    for words in ("set A", "rm KEY", "list", "import -", "init"):
        assert cause in failure(keyhole, *words.split(), input="B=1")
    result = keyhole.run("true")
    assert result.returncode == 125 and cause in result.stderr
    assert file.read_bytes() == damaged


def test_a_wrong_or_missing_key_is_not_taken_for_damage(keyhole):
    store.put(keyhole, "A", "old")
    key = keyhole.state / "store.key"
    original = key.read_bytes()
    key.unlink()
    assert "cannot read the store's key" in failure(keyhole, "set", "A")
    assert not key.exists()
    key.write_text("x" * 44)
    assert "wrong key" in failure(keyhole, "set", "A")
    key.write_bytes(original)
    assert store.contents(keyhole) == {"A": "old"}


def test_a_key_file_that_others_can_read_draws_a_warning(keyhole):
    assert secret_command(keyhole, "set", "A", input="1").stderr == ""
    (keyhole.state / "store.key").chmod(0o640)
    assert "others can read" in secret_command(keyhole, "set", "A", input="1").stderr


def test_a_linked_store_is_read_but_never_cut_off_from_its_target(keyhole):
    store.put(keyhole, "A", "kept")
    link = keyhole.state / "store"
    link.symlink_to(link.rename(keyhole.state / "elsewhere"))
    assert "symbolic link" in failure(keyhole, "set", "B")
    assert "symbolic link" in failure(keyhole, "rm", "A")
    assert link.is_symlink() and secret_command(keyhole, "list").stdout == "A\n"


def test_neither_a_store_nor_a_dangling_link_is_made_anew(keyhole):
    store.put(keyhole, "A", "old")
    assert "already exists" in failure(keyhole, "init", "--passphrase")
    file = keyhole.state / "store"
    file.unlink()
    file.symlink_to("unmounted")
    assert str(file) in failure(keyhole, "set", "A")
    assert file.is_symlink()


def test_a_systemd_credential_can_be_the_key(keyhole, origin):
    secret = store.stored_secret(keyhole)
    init = ("init", "--credential", "store-key")
    assert "CREDENTIALS_DIRECTORY" in failure(keyhole, *init)
    credentials(keyhole, "store-key", "x" * 31)
    assert "too short" in failure(keyhole, *init)
    credentials(keyhole, "store-key", "x" * 32)
    assert secret_command(keyhole, *init).returncode == 0
    store.put(keyhole, "KEY", secret.value)
    assert value_sent(keyhole.serve(), origin, secret) == secret.value
    assert not (keyhole.state / "store.key").exists()
    credentials(keyhole, "store-key", "y" * 32)
    assert "wrong credential" in failure(keyhole, "set", "KEY")


@pytest.mark.parametrize("kind", OLD_STORES)
def test_a_store_of_format_1_still_opens(keyhole, origin, kind):
    secret = store.stored_secret(keyhole)
    keyhole.state.mkdir(0o700)
    (keyhole.state / "store").write_bytes(base64.b64decode(OLD_STORES[kind]))
    (keyhole.state / "store.key").write_text(OLD_KEY_FILE)
    credentials(keyhole, "keyhole-passphrase", OLD_PASSPHRASE + "\n")
    assert value_sent(keyhole.serve(), origin, secret) == "kept-since-format-1"


def test_a_running_server_follows_the_store(keyhole, origin):
    secret = store.stored_secret(keyhole)
    store.put(keyhole, "KEY", secret.value)
    server = keyhole.serve()
    seen = {value_sent(server, origin, secret)}

    def sends(expected):
        seen.add(value := value_sent(server, origin, secret))
        return value == expected

    store.put(keyhole, "KEY", "rotated-value")
    wait_for(lambda: sends("rotated-value"), "the new value")
    assert seen == {secret.value, "rotated-value"}
    assert secret_command(keyhole, "rm", "KEY").returncode == 0
    wait_for(lambda: sends("secret-unavailable"), "a refusal")
    assert secret.placeholder not in seen
