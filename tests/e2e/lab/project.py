"""A working folder with a real repository in it, and a shell in the sandbox to talk to."""

import os
import select
import signal
import stat
import subprocess

from lab import DEADLINE, processes, wait_for

USER = "[user]\n\tname = Test User\n\temail = user@example.com\n"
DEFAULTS = "[init]\n\tdefaultBranch = main\n"


def write(path, text="text\n", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    path.chmod(mode)
    return path


def snapshot(folder, skip=(".git",)):
    """Each path's mode, and its bytes or its link's destination."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [each for each in folders if each not in skip]
        for name in folders + files:
            path = os.path.join(parent, name)
            mode = os.lstat(path).st_mode
            data = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode) and mode & stat.S_IRUSR:
                with open(path, "rb") as file:
                    data = file.read()
            found[os.path.relpath(path, folder)] = (mode, data)
    return found


def files_holding(folder, text):
    found = snapshot(folder, skip=()).items()
    return [name for name, (_, data) in found if isinstance(data, bytes) and text.encode() in data]


class Project:
    """`folder` is where keyhole and git run. A test may point it elsewhere."""

    def __init__(self, keyhole):
        self.keyhole = keyhole
        self.folder = keyhole.work
        self.marker = keyhole.folder / "ran-on-the-host"
        self.settings = write(keyhole.home / ".gitconfig", USER + DEFAULTS)

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, text="text\n", mode=0o644):
        return write(self.folder / name, text, mode)

    def git(self, *arguments, cwd=None, check=True):
        """The host's git, as the user would run it."""
        result = subprocess.run(
            ["git", "-c", "protocol.file.allow=always", *arguments],
            cwd=cwd or self.folder,
            env={**self.keyhole.environment, "GIT_CONFIG_NOSYSTEM": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not check or result.returncode == 0, result
        return result.stdout.rstrip("\n")

    def commit(self, message, files=None, cwd=None):
        for name, text in (files or {message: message + "\n"}).items():
            write((cwd or self.folder) / name, text)
            self.git("add", "--force", name, cwd=cwd)
        self.git("commit", "--quiet", "--message", message, cwd=cwd)
        return self.git("rev-parse", "HEAD", cwd=cwd)

    def init(self, *flags, cwd=None):
        (cwd or self.folder).mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", *flags, cwd=cwd)
        self.commit("first", {"notes.txt": "notes\n", "src/a.c": "a\n"}, cwd=cwd)
        return self

    def log(self, revision="HEAD", cwd=None):
        return self.git("log", "--format=%s", revision, "--", cwd=cwd).splitlines()

    def state(self):
        """All that `undo` and `discard` must put back."""
        queries = (["for-each-ref"], ["symbolic-ref", "HEAD"], ["ls-files", "--stage"])
        queries += (["stash", "list"], ["config", "--local", "--list"])
        return snapshot(self.folder), [self.git(*each, check=False) for each in queries]

    def run(self, script, *flags):
        """Runs a script in the sandbox, which must succeed."""
        result = self.keyhole.run("sh", "-ec", script, flags=flags, cwd=self.folder)
        assert result.returncode == 0, result
        return result

    def command(self, *arguments, status=0):
        """Gives all that `keyhole ARGUMENTS` prints."""
        result = self.keyhole.command(*arguments, cwd=self.folder)
        assert result.returncode == status, result
        return result.stdout + result.stderr

    def held(self, *flags):
        lines = self.command("diff", "--stat", *flags).splitlines()
        return [line.removeprefix("held ") for line in lines if line.startswith("held ")]

    def shell(self, *flags):
        return Shell(self, flags)


class Shell:
    """A run that lasts, so that the host can act while it goes on."""

    def __init__(self, project, flags):
        self.keyhole = project.keyhole
        self.folder = project.folder
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        arguments = self.keyhole.run_arguments("sh", flags=flags)
        self.process = self.keyhole.start(*arguments, cwd=project.folder, bufsize=0, **pipes)
        self("true")

    def attempt(self, script):
        """The script's status and output."""
        self.process.stdin.write(f"(set -e; {script}\n) 2>&1 </dev/null; echo \\\x1e$?\n".encode())
        output = b""
        while not (b"\x1e" in output and output.endswith(b"\n")):
            assert select.select([self.process.stdout], [], [], DEADLINE)[0], output
            output += (piece := self.process.stdout.read(65536))
            assert piece, self.process.stderr.read()
        text, status = output.decode(errors="replace").rsplit("\x1e", 1)
        self.keyhole.check_output(text)
        return int(status), text

    def __call__(self, script):
        status, text = self.attempt(script)
        assert status == 0, text
        return text

    def wait_until(self, script):
        wait_for(lambda: self.attempt(script)[0] == 0, script)

    def touch(self, name):
        """Waits until the host has the new file, which is queued after the earlier changes."""
        self(f"touch {name}")
        wait_for((self.folder / name).exists, f"{name} on the host")

    def end(self, status=0):
        """Gives keyhole's closing lines."""
        errors = self.process.communicate(timeout=3 * DEADLINE)[1].decode()
        self.keyhole.check_output(errors)
        assert self.process.returncode == status, errors
        return errors

    def keeper(self):
        """The process that keeps the working folder."""
        return processes.descendant_named(self.process.pid, "keyhole-files")

    def kill(self, everything):
        keeper = self.keeper()
        if everything:
            os.kill(keeper, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        if everything:
            wait_for(lambda: not processes.is_running(keeper), "the keeper to die")
