"""`keyhole homes`: listing and removing the homes that sandboxes keep."""

import fcntl
import hashlib
import json
import shutil
import subprocess

from lab import DEADLINE, namespace
from lab.job import PYTHON, output_of, start_job


def homes(keyhole):
    lines = output_of(keyhole.command("homes", "--json")).splitlines()
    return {home["id"]: home for home in map(json.loads, lines)}


def refusal(keyhole, *arguments, status=1):
    result = keyhole.command("homes", "remove", *arguments)
    assert (result.returncode, result.stdout) == (status, ""), result
    return result.stderr


def old_home(keyhole, folder):
    """As the first version left it: named by a hash, and with no label."""
    home = keyhole.state / "homes" / hashlib.blake2b(bytes(folder), digest_size=16).hexdigest()
    for each in (keyhole.state, home.parent, home):
        each.mkdir(0o700, exist_ok=True)
    (home / "notes").write_text("kept\n")
    return home


LITTER = """
import os, sys
os.symlink(sys.argv[2], "link")
os.chdir(os.environ["HOME"])
os.symlink(sys.argv[1], "link")
os.makedirs("closed/inner")
open("closed/inner/data", "wb").write(os.urandom(1 << 20))
os.link("closed/inner/data", "same")
for folder in ("closed/inner", "closed"):
    os.chmod(folder, 0)
for _ in range(30):
    os.mkdir("d" * 200)
    os.chdir("d" * 200)
os.symlink(sys.argv[1], "link")
os.chmod(os.environ["HOME"], 0)
"""


def test_removal_follows_no_link_and_leaves_nothing(keyhole):
    precious, other = keyhole.folder / "precious", keyhole.folder / "other"
    for folder in (precious, other):
        folder.mkdir()
    (precious / "data").write_bytes(b"x" * (4 << 20))
    others_home = old_home(keyhole, other)
    output_of(keyhole.run(PYTHON, "-c", LITTER, precious, other))

    [home] = [each for each in homes(keyhole).values() if each["folder"] == str(keyhole.work)]
    assert 1 << 20 <= home["bytes"] < 2 << 20 and not home["all_counted"]
    assert f"through a link to {other}" in refusal(keyhole, "link")
    assert output_of(keyhole.command("homes", "remove")) == f"removed the home of {keyhole.work}\n"
    assert list(others_home.parent.iterdir()) == [others_home]
    assert (precious / "data").stat().st_size == 4 << 20
    assert "has no home" in refusal(keyhole)


def test_removal_spares_what_is_mounted_in_a_home(keyhole):
    home, cache = old_home(keyhole, keyhole.work), keyhole.folder / "cache"
    for folder in (cache, home / "cache"):
        folder.mkdir()
    (cache / "data").touch()
    with namespace.replaced_file(home / "cache", cache):
        message = refusal(keyhole)
    assert (cache / "data").exists() and (home / "notes").exists()
    assert "something is mounted in it" in message


def test_old_home_opens_whole_and_stays_while_it_is_used(keyhole):
    assert output_of(keyhole.command("homes")).split() == ["SIZE", "FOLDER"]
    project = keyhole.folder / "a\x1b[2J\nb"
    project.mkdir()
    home, by_name, by_id = (
        old_home(keyhole, project.with_name(n)) for n in (project.name, "x", "y")
    )
    assert f"unknown (--id {by_id.name})" in output_of(keyhole.command("homes"))
    assert "32 hex digits" in refusal(keyhole, "--id", "..", status=2)
    output_of(keyhole.command("homes", "remove", "../x/"))
    output_of(keyhole.command("homes", "remove", "--id", by_id.name))
    assert not by_name.exists() and not by_id.exists()

    script = "echo ready; read x; cat ~/notes"
    job, output = start_job(keyhole, "sh", "-c", script, stdin=subprocess.PIPE, cwd=project)
    label = home.with_suffix(".folder")
    assert label.read_text() == f"keyhole-home 1\n{project}"
    assert subprocess.run(["flock", "--nonblock", label, "true"]).returncode == 1
    # A run of the first version holds no lock.
    label.rename(keyhole.folder / "label")
    assert "a running sandbox uses it" in refusal(keyhole, project)
    (keyhole.folder / "label").rename(label)
    job.stdin.close()
    assert output.until("kept\n") == "" and job.wait(DEADLINE) == 0

    # One that is still starting has mounted nothing.
    with label.open() as held:
        fcntl.flock(held, fcntl.LOCK_SH)
        assert "a running sandbox uses it" in refusal(keyhole, project)
    shutil.rmtree(project)
    assert output_of(keyhole.command("homes")).endswith("/a\\x1b[2J\\x0ab (gone)\n")
    output_of(keyhole.command("homes", "remove", project))
    assert homes(keyhole) == {}
