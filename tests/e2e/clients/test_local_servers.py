"""Localhost both ways, with real programs: Vite in a browser, and PostgreSQL."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from lab import DEADLINE, wait_for
from lab.daemons import AS_ORDINARY_USER, ordinary_server
from lab.keyhole import ports
from lab.local_ports import is_closed
from lab.programs import FETCHED, SYSTEM_PATH

# A reload of the page would start the count again.
MAIN = """
import { text } from "./text.js";
let updates = 0;
console.log(`showing ${text} after ${updates} updates`);
import.meta.hot.accept("./text.js", (next) => {
  console.log(`showing ${next.text} after ${++updates} updates`);
});
"""
AGENT = """
node "$0" --host ::1 --strictPort </dev/null &
while read -r word; do echo "export const text = '$word';" >text.js; done
"""


@contextlib.contextmanager
def browsing(url, folder):
    """Gives the file to which the page's console goes."""
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking"
    flags += " --enable-logging=stderr --remote-debugging-port=0"
    console = folder / "console"
    with console.open("wb") as log:
        browser = subprocess.Popen(
            ["chromium", *flags.split(), f"--user-data-dir={folder}/browser", url],
            env={"PATH": SYSTEM_PATH, "HOME": str(folder)},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield console
    finally:
        os.killpg(browser.pid, signal.SIGKILL)
        browser.wait()


@pytest.mark.heavy
def test_vite_reloads_a_module_in_the_hosts_browser(keyhole):
    vite, port, output = FETCHED / "vite", next(ports), keyhole.folder / "output"
    assert (vite / "version").exists(), "no vite: run scripts/fetch-clients --heavy"
    (keyhole.work / "index.html").write_text('<script type="module" src="/main.js"></script>')
    (keyhole.work / "main.js").write_text(MAIN)
    (keyhole.work / "text.js").write_text("export const text = 'first';")
    command = ("sh", "-c", AGENT, vite / "node_modules/vite/bin/vite.js")
    flags = ("--share", vite, "--publish", f"{port}:5173")
    with output.open("wb") as log:
        run = keyhole.start(
            *keyhole.run_arguments(*command, flags=flags), stdin=subprocess.PIPE, stdout=log
        )
    wait_for(lambda: "ready in" in output.read_text(), "Vite")

    with browsing(f"http://localhost:{port}/", keyhole.folder) as console:

        def expect(text):
            wait_for(lambda: text in console.read_text(errors="replace"), text)

        expect("showing first after 0 updates")
        expect("[vite] connected")
        run.stdin.write(b"second\n")
        run.stdin.flush()
        expect("showing second after 1 updates")
        (keyhole.work / "text.js").write_text("export const text = 'yours';")
        expect("showing yours after")
        assert console.read_text(errors="replace").count("after 0 updates") == 1
    run.communicate(timeout=DEADLINE)
    assert run.returncode == 0 and is_closed(port)


def test_psql_reaches_the_hosts_database(keyhole, server_folder):
    programs, data = max(Path("/usr/lib/postgresql").glob("*/bin")), server_folder / "data"
    initdb = [*AS_ORDINARY_USER, programs / "initdb", "--no-sync", "-Atrust", "-Utester", data]
    subprocess.run(initdb, check=True, cwd="/", env={})
    query = ("psql", "-hlocalhost", "-Utester", "-Atc", "select 6 * 7", "postgres")

    with ordinary_server("127.0.0.1", 5432, programs / "postgres", "-D", data, "-F", "-k", ""):
        wait_for(lambda: "ready" in (data / "postmaster.pid").read_text(), "postgres")
        assert "Connection refused" in keyhole.run(*query).stderr
        result = keyhole.run(*query, flags=("--host-port", "5432"))
    assert (result.returncode, result.stdout) == (0, "42\n"), result.stderr
    assert [each["rule"] for each in keyhole.records(1)] == ["tcp://localhost:5432"]
