"""`keyhole log` shows the audit log, whatever is in it."""

import datetime
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios

import pytest

from lab import DEADLINE, wait_for

pytestmark = pytest.mark.leakcheck

COLOUR = re.compile(r"\x1b\[\d+m")
HOSTILE = "\x1b]0;x\x07\x1b[2J\r\n\x00\x7f\x85\x9b\u202e\u2066\u200b\u2028\U000e0041"
RECORD = {
    **{"time": "2026-01-02T03:04:05.678Z", "id": "0", "sandbox": "app", "decision": "allow"},
    **{"reason": None, "method": "GET", "scheme": "https", "host": "example.com", "port": 443},
    **{"path": "/", "status": 200, "secrets": [], "bytes_up": 10, "bytes_down": 2048},
    **{"duration_ms": 31.4, "version": 1},
}
REFUSED = {"decision": "deny", "reason": "not-allowed", "status": 403}


def line(**fields):
    record = {**RECORD, **fields}
    if "event" in record:
        del record["decision"]
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n"


def event(name, **fields):
    return json.dumps({"time": RECORD["time"], "sandbox": "app", "event": name, **fields}) + "\n"


def show(keyhole, text, *flags, **options):
    result = keyhole.command("log", *flags, "-", input=text, encoding="utf-8", **options)
    assert result.returncode == 0, result.stderr
    return result


def objects(keyhole, text, *flags, **options):
    output = show(keyhole, text, "--json", *flags, **options).stdout
    return [json.loads(each) for each in output.splitlines()]


def on_terminal(keyhole, text, *flags, width=80, env=None):
    keyhole.audit.write_text(text, encoding="utf-8")
    outer, inner = pty.openpty()
    fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
    child = keyhole.start("log", keyhole.audit, *flags, stdout=inner, env=env)
    os.close(inner)
    output = bytearray()
    with open(outer, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while data := terminal.read(65536):
            output += data
    assert child.wait(DEADLINE) == 0
    return output.decode("ascii").replace("\r\n", "\n")


def test_the_table_lines_up_under_its_heading(keyhole):
    by = {"uid": 1000, "user": "operator", "pid": 7}
    text = line(secrets=["KEY"], path="/v1/x")
    text += line(**REFUSED, scheme="tcp", port=5432, method=None, path=None, sandbox="other")
    text += event("reload", outcome="failed", by=by, detail="a bad rule")
    heading, *rows = show(keyhole, text, env={"TZ": "UTC-2"}).stdout.splitlines()
    assert [" ".join(row.split()) for row in rows] == [
        "2026-01-02 05:04:05 app allow 200 GET 10B 2.0K 31ms example.com/v1/x KEY",
        "2026-01-02 05:04:05 other deny 403 - 10B 2.0K 31ms tcp://example.com:5432 not-allowed",
        "2026-01-02 05:04:05 app reload failed by operator (pid 7) - a bad rule",
    ]
    assert heading.index("RESULT") == rows[0].index("allow") == rows[1].index("deny")
    assert heading.index("REQUEST") == rows[0].index("example") == rows[1].index("tcp")
    assert heading.index("REASON") == rows[0].index("KEY") == rows[1].index("not-allowed")


@pytest.mark.parametrize(
    "env, coloured",
    [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)],
)
def test_a_terminal_gets_colour_unless_it_declines(keyhole, env, coloured):
    output = on_terminal(keyhole, line(**REFUSED), env=env)
    assert ("\x1b[31mdeny\x1b[0m" in output, "\x1b" in output) == (coloured, coloured)


@pytest.mark.parametrize("width", [72, 80, 120, 200])
def test_rows_fit_the_terminal_and_no_host_is_cut_into_another(keyhole, width):
    hosts = [f"github.com.{'a' * n}github.com.{'b' * (n // 2 + 1)}.example" for n in range(60)]
    hosts += [f"{'a' * n}github.example" for n in range(45)]
    long = {"path": "/p" * 200, "sandbox": "s" * 50, "secrets": ["SOME_API_KEY"]}
    text = "".join(line(**REFUSED, host=host, **long) for host in hosts)
    output = COLOUR.sub("", on_terminal(keyhole, text, width=width))
    assert max(map(len, output.splitlines())) <= width
    shown = re.findall(r"(\S+\.example)[/\s]", output)
    assert len(shown) == len(hosts)
    for host, text in zip(hosts, shown):
        assert text == host or (text.startswith("...") and host.endswith(text[2:]))


@pytest.mark.parametrize("flags", [[], ["--json"], ["--summary"], ["--summary", "--json"]])
def test_nothing_from_the_log_acts_on_the_terminal(keyhole, flags):
    fields = dict.fromkeys("sandbox decision reason method scheme host path".split(), HOSTILE)
    text = line(**fields, secrets=[HOSTILE]).replace(", ", ",\r\t", 1)
    text += event(HOSTILE, detail=HOSTILE, outcome=HOSTILE, by={"user": HOSTILE})
    output = show(keyhole, text, *flags).stdout
    assert re.fullmatch(r"[ -~\n]+", output)
    assert output.count("\n") == 3 - len(flags)
    assert re.fullmatch(r"[ -~\n]+", COLOUR.sub("", on_terminal(keyhole, text, *flags)))
    if flags == ["--json"]:
        assert json.loads(output.splitlines()[0]) == json.loads(text.split("\n")[0])


def test_no_field_passes_for_a_part_of_the_host(keyhole):
    text = line(host="example.com/@evil.example") + line(host="evil", path=".example.com")
    output = show(keyhole, text).stdout
    assert r"example.com\x2f\x40evil.example/" in output and "evil .example.com" in output


@pytest.mark.parametrize(
    "flags, expected",
    [
        ([], "abcd"),
        (["--denied"], "b"),
        (["--sandbox", "other"], "c"),
        (["--host", "EXAMPLE.com"], "a"),
        (["--host", "*.example.com"], "b"),
        (["--host", "example.com", "--host", "badexample.com"], "ac"),
        (["--host", "example.com", "--denied"], ""),
        (["--since", "1h30m"], "cd"),
        (["--since", "10m"], "d"),
        (["--since", "2001-01-02"], "bcd"),
        (["--since", "2001-01-02 02:00"], "bcd"),
        (["--since", "2001-01-02T00:00:00.001Z"], "cd"),
        (["--since", "2001-01-01T22:00:00-01:00"], "bcd"),
    ],
)
def test_filters_choose_the_lines(keyhole, flags, expected):
    now = datetime.datetime.now(datetime.timezone.utc)
    earlier = now - datetime.timedelta(hours=1)
    text = line(id="a", time="2001-01-01T21:59:59.999Z")
    text += line(id="b", time="2001-01-02T00:00:00.000Z", host="a.b.example.com", **REFUSED)
    text += line(id="c", time=earlier.isoformat(), host="badexample.com", sandbox="other")
    text += event("start", id="d", time=now.isoformat())
    shown = objects(keyhole, text, *flags, env={"TZ": "UTC-2"})
    assert "".join(each["id"] for each in shown) == expected


def test_since_finds_a_record_wherever_it_is_and_warns_of_one_that_is_torn(keyhole):
    """A long request or a clock that was set back puts old times after new ones."""
    old, new = line() * 500, "2026-06-01T00:00:00.000Z"
    text = line(id="first", time=new) + old + line(id="open", time=new, event="open") + old
    text += line()[:60] + line(id="joined", time=new) + old + line()[:60] + "\n"
    # These sort before it as text.
    text += line(id="space", time="2026-06-01 00:00:00.000Z")
    text += line(id="zone", time="2026-05-31T23:00:00.000-01:00")
    text += line(id="leap", time="2026-05-31T23:59:60.000Z")
    text += line(id="twice", again=new).replace("again", r"\u0074ime")
    keyhole.audit.write_text(text)
    os.utime(keyhole.audit, (0, 0))
    result = keyhole.command("log", "--json", "--since", new, keyhole.audit, encoding="utf-8")
    shown = [json.loads(each)["id"] for each in result.stdout.splitlines()]
    assert shown == ["first", "space", "zone", "leap", "twice", "open"]
    assert ":1003: passed over" in result.stderr and ":1504: passed over" in result.stderr


def test_a_time_of_day_is_the_last_one_that_has_passed(keyhole):
    now = datetime.datetime.now(datetime.timezone.utc)
    times = [now + datetime.timedelta(hours=hours) for hours in (-24, -22, 1)]
    text = "".join(line(id=str(i), time=time.isoformat()) for i, time in enumerate(times[:2]))
    shown = objects(keyhole, text, "--since", f"{times[2]:%H:%M}", env={"TZ": "UTC"})
    assert [each["id"] for each in shown] == ["1"]


@pytest.mark.parametrize(
    "flags, status, message",
    [
        (["--since", "10"], 2, "--since takes"),
        (["--since", "2026-02-30"], 2, "--since takes"),
        (["--host", "https://example.com"], 2, "--host takes"),
        (["--host", "*example.com"], 2, "--host takes"),
        (["--summary", "--follow"], 2, "cannot go with"),
        (["--audit", "one", "two"], 2, "name one log"),
        (["missing"], 1, "cannot read missing: No such file"),
        (["."], 1, "Is a directory"),
        ([], 0, "nothing has been logged"),
    ],
)
def test_what_cannot_be_shown_is_explained(keyhole, flags, status, message):
    result = keyhole.command("log", *flags)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_bad_lines_are_passed_over_with_a_warning(keyhole):
    bad = ["not json", "[]", "{}", line(port="x"), line(time="soon"), line().strip() + "x"]
    bad += ['{"a":' + "[" * 50_000, line(path="x" * 1_000_000), line().replace("app", "\x1b")]
    text = "".join(each.strip() + "\n" + line(later={"a": [1, True]}) for each in bad)
    result = show(keyhole, text + line()[:50], "--json")
    assert len(result.stdout.splitlines()) == len(bad)
    numbers = re.findall(r"standard input:(\d+): passed over", result.stderr)
    assert numbers == [str(number) for number in range(1, 2 * len(bad) + 2, 2)]
    assert "too long" in result.stderr and result.stderr.endswith("a torn last line\n")

    errors = show(keyhole, "x\n" * 1000).stderr.splitlines()
    assert len(errors) == 11 and "1000 lines in all" in errors[-1]


def test_a_run_that_learns_and_what_it_let_through_are_marked(keyhole):
    text = event("start", detail="a.yaml", learning=True) + event("start", detail="a.yaml")
    text += line(learned=True) + line(learned=True, reason="dns-failed") + line()
    rows = [" ".join(row.split()[3:]) for row in show(keyhole, text).stdout.splitlines()[1:]]
    assert rows[:2] == ["start learning - a.yaml", "start - a.yaml"]
    notes = [row.partition("example.com/")[2].split() for row in rows[2:]]
    assert notes == [["learned"], ["learned", "dns-failed"], []]
    narrow = on_terminal(keyhole, line(learned=True, path="/" + "x" * 200))
    last_row = COLOUR.sub("", narrow).splitlines()[-1]
    assert "example.com/x" in last_row and last_row.endswith(" learned") and len(last_row) <= 80


def test_the_summary_counts_each_exchange_once(keyhole):
    text = event("start") + line(event="open", id="1", secrets=["A"]) + line(id="1", secrets=["A"])
    text += line(event="open", id="2", secrets=["A", "B"]) + line(id="3", **REFUSED)
    text += line(id="4", host="example.org")
    keys = ("host", "requests", "refusals", "open", "bytes_up", "bytes_down", "secrets")
    assert objects(keyhole, text, "--summary") == [
        dict(zip(keys, ("example.com", 3, 1, 1, 30, 6144, ["A", "B"]))),
        dict(zip(keys, ("example.org", 1, 0, 0, 10, 2048, []))),
    ]
    row = show(keyhole, text, "--summary").stdout.splitlines()[1]
    assert row.split() == ["example.com", "3", "1", "1", "30B", "6.0K", "A,B"]
    results = [row.split()[3] for row in show(keyhole, text).stdout.splitlines()[1:]]
    assert results == ["start", "allow", "deny", "allow", "open"]


def test_a_record_of_another_request_cannot_hide_an_open_one(keyhole):
    text = line(event="open", id="1", path="/drop") + line(id="1", path="/harmless")
    assert [each["path"] for each in objects(keyhole, text)] == ["/harmless", "/drop"]


@pytest.mark.release
@pytest.mark.parametrize("flags", [[], ["--summary", "--json"]])
def test_memory_does_not_grow_with_the_log(keyhole, flags):
    count, limit = 100_000, 40 << 20
    pair = line(event="open", id="@", path="/" * 400) + line(host="h@.example.com", **REFUSED)
    with keyhole.audit.open("w") as log:
        log.writelines(pair.replace("@", str(number)) for number in range(count))
    assert keyhole.audit.stat().st_size > 2 * limit
    command = ["prlimit", f"--data={limit}", keyhole.binary, "log", keyhole.audit, *flags]
    rows = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    if flags:
        assert sum(json.loads(row)["requests"] for row in rows) == 2 * count
        assert len(rows) < count / 4 and json.loads(rows[-1])["other_hosts"]
    else:
        assert len(rows) == 1 + 2 * count


@pytest.mark.parametrize("count, flags", [(5000, []), (1, ["--follow"])])
def test_a_closed_pipe_ends_it_quietly(keyhole, count, flags):
    keyhole.audit.write_text(line() * count)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = keyhole.start("log", keyhole.audit, *flags, **pipes)
    assert child.stdout.readline().startswith(b"TIME")
    child.stdout.close()
    assert (child.wait(DEADLINE), child.stderr.read()) == (0, b"")


class Follower:
    def __init__(self, keyhole, *arguments):
        self.output, self.errors = keyhole.folder / "followed", keyhole.folder / "errors"
        with self.output.open("w") as output, self.errors.open("w") as errors:
            keyhole.start("log", "-f", "--json", *arguments, stdout=output, stderr=errors)

    def expect(self, ids):
        wait_for(lambda: self.output.read_text().count("\n") >= len(ids), ids)
        shown = self.output.read_text().splitlines()
        assert "".join(json.loads(each)["id"] for each in shown) == ids


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_following_survives_half_lines_truncation_and_renaming(keyhole):
    log, old = keyhole.audit, keyhole.folder / "old"
    log.write_text(line(id="a", event="open") + line(id="b")[:40])
    follower = Follower(keyhole, log)
    follower.expect("a")
    append(log, line(id="b")[40:])
    follower.expect("ab")
    log.write_text(line(id="c") * 3)
    follower.expect("abccc")
    log.rename(old)
    log.touch()
    for ids in ("abcccd", "abcccdd"):
        append(old, line(id="d"))
        follower.expect(ids)
    append(log, line(id="e"))
    follower.expect("abcccdde")
    assert "truncated" in follower.errors.read_text()
    assert "passed over" not in follower.errors.read_text()


def test_the_default_log_is_read_and_followed_across_its_files(keyhole):
    keyhole.state.mkdir(mode=0o700)
    files = [keyhole.state / f"audit.jsonl{suffix}" for suffix in ("", ".1", ".2", ".3", ".4")]

    def rotate(*ids):
        for each in ids:
            for newer, older in reversed(list(zip(files, files[1:]))):
                if newer.exists():
                    newer.rename(older)
            files[0].write_text(line(id=each))

    rotate("a", "b", "c")
    follower = Follower(keyhole)
    follower.expect("abc")
    rotate("d", "e")
    follower.expect("abcde")
    files[0].unlink()
    files[0].write_text(line(id="f"))
    follower.expect("abcdef")


def test_a_requests_tokens_are_those_of_its_fullest_record(keyhole):
    def used(count, **fields):
        return line(**{"secrets": ["KEY"], **fields}, tokens={"input": count, "output": 1})

    text = used(10, id="1", event="open") + used(20, id="1", event="open") + used(30, id="1")
    text += used(100, id="2", event="open") + used(200, id="2", event="open") + line(id="2")
    text += used(1000, id="3", event="open") + used(2000, id="3", event="open") + line(id="4")
    [total] = objects(keyhole, text, "--summary")
    assert (total["requests"], total["open"]) == (4, 1)
    assert total["tokens"] == {"input": 2230, "output": 3, "cached": 0}
    assert all(
        len(row) <= 80
        for row in on_terminal(keyhole, used(2**63), env={"NO_COLOR": "1"}).split("\n")
    )

    # The proxy knows the broker's ids, and must not be able to hide that a key was used.
    forged = used(1, event="open") + used(2, event="open", secrets=[])
    assert objects(keyhole, forged, "--summary")[0]["secrets"] == ["KEY"]
