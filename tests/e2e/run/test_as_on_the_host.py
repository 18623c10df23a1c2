"""What works on the host works inside: the same programs, /etc, the account, global installs."""

import functools
import hashlib
import json
import os
import resource
import shlex
import shutil
import subprocess
import tomllib

import pytest

from lab import namespace
from lab.job import PYTHON, output_of, refusal_to_start, shell

SYSTEM_PATH = "/usr/bin:/bin"
READABLE = 'for path; do cat "$path" >/dev/null 2>&1 && echo "$path"; done; true'


def write(path, text="secret", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def program(path, text="echo mine"):
    return write(path, f"#!/bin/sh\n{text}\n", 0o755)


def link(path, destination):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(destination)
    return path


def search_path(*folders):
    return {"PATH": ":".join([*map(str, folders), SYSTEM_PATH])}


def script_output(keyhole, script, *arguments, **options):
    return output_of(keyhole.run("sh", "-c", script, "sh", *arguments, **options))


@pytest.fixture(autouse=True)
def public_by_default():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


# Programs

DATA = "home/.local/share"
# A name that the system has too: the prefix, what marks it, and the link to it that is on PATH.
TOOLCHAINS = {
    "tac": (f"{DATA}/mise/installs/node/22.1.0", "", f"{DATA}/mise/installs/node/22"),
    "nl": (f"{DATA}/fnm/node-versions/v22.1.0/installation", "lib/node_modules/x", "run/fnm/1"),
    "od": ("home/.sdkman/candidates/gradle/8.5", "", "home/.sdkman/candidates/gradle/current"),
    "pr": ("home/miniforge3/envs/data", "conda-meta/history", ""),
    "ptx": ("linuxbrew/.linuxbrew", "Cellar/x", ""),
    "fmt": ("home/.unheard-of/tools/x/1.2", "", "home/.current"),
    "fold": ("home/sdk/go", "pkg/tool/linux_amd64/compile", ""),
    "sum": ("home/venvs/one", "pyvenv.cfg", ""),
}


def test_toolchain_on_path_runs_whatever_installed_it_and_shows_no_credentials(keyhole, folder):
    home, folders = keyhole.home, []
    private = [write(home / ".local/share/keyrings/login"), write(home / ".sdkman/etc/config")]
    for name, (place, marker, alias) in TOOLCHAINS.items():
        prefix = folder / place
        write(prefix / (marker or "README"))
        write(prefix / "lib/data", "mine\n")
        program(prefix / "lib/real", 'cat "${0%/*}/../lib/data"')
        link(prefix / "bin" / name, "../lib/real")
        spelled = link(folder / alias, prefix) if alias else prefix
        folders.append(spelled / "bin")
        for each in ("etc/npmrc", "pip.conf", ".condarc", "conf/settings.xml", "init.d/x"):
            write(prefix / each)
            private += [prefix / each, spelled / each]
    private.append(home / "miniforge3/envs/data/conda-meta/history")

    # One binary in an archive's own folder, and a link into a toolchain that is not on PATH.
    archive = home / ".local/share/mise/installs/rg/14.1/rg-x86"
    private.append(write(archive / "token"))
    shutil.copy("/usr/bin/pwd", archive / "tsort")
    folders.append(link(archive.parents[1] / "latest", "14.1") / "rg-x86")
    write(home / "node/lib/node_modules/data", "mine\n")
    program(home / "node/bin/rev", f"cat {home}/node/lib/node_modules/data")
    folders.append(link(home / ".local/bin/rev", home / "node/bin/rev").parent)
    # A manager that was cloned, and whose shim runs one of its versions.
    manager = home / ".otherenv"
    private.append(write(manager / ".git/config"))
    real = program(manager / "versions/1/bin/yes")
    folders.append(program(manager / "shims/shuf", str(real)).parent)
    # This makes ~/.local look like a prefix.
    write(home / ".local/lib/python3.11/x")
    folders.append(program(home / ".local/sbin/tool").parent)

    names = " ".join([*TOOLCHAINS, "rev", "shuf"])
    script = f'for name in {names}; do $name; done; tsort; sh -lc "tac"; {READABLE}'
    output = script_output(keyhole, script, *private, env=search_path(*folders))
    assert output.split() == ["mine"] * (len(TOOLCHAINS) + 2) + [str(keyhole.work), "mine"]


def test_many_toolchains_fit_in_a_low_limit_on_open_files(keyhole):
    installs = keyhole.home / ".local/share/mise/installs"
    for number in range(130):
        program(installs / f"tool/1.{number}/bin/tool")
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    lower = functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, (128, hard))
    assert script_output(keyhole, f"ls {installs}/*/*/bin/* | wc -l", preexec_fn=lower) == "130\n"


def test_jdk_of_a_version_manager_trusts_the_ca_under_each_name(keyhole):
    jdk = keyhole.home / ".sdkman/candidates/java/21.0.2-tem"
    write(jdk / "lib/jvm.cfg"), write(jdk / "lib/security/cacerts", "old")
    program(jdk / "bin/java"), write(jdk / "conf/security/java.security", "settings\n")
    private = write(jdk / "conf/management/jmxremote.password")
    outside = {"JAVA_HOME": str(link(jdk.with_name("current"), jdk.name))}
    script = f"""cd $JAVA_HOME; bin/java; cat conf/security/*; {READABLE}
        find . {jdk} -name cacerts -size +1k | wc -l"""
    assert script_output(keyhole, script, private, env=outside) == "mine\nsettings\n2\n"


def test_hidden_program_is_an_error_and_never_the_systems_of_that_name(keyhole, folder):
    home = keyhole.home
    # A project has bin and lib too, and a toolchain's part may be a link to something else.
    project = home / "src/it's 1.2"
    program(project / "bin/tac")
    private = [write(project / "lib/key"), write(project / ".env"), project / "bin/tac"]
    write(home / "clone/.git/HEAD"), write(home / "clone/lib/python3.11/x")
    private.append(program(home / "clone/bin/od"))
    write(home / "venv/pyvenv.cfg"), program(home / "venv/bin/tool")
    private += [write(home / "other/lib/key"), link(home / "venv/lib", home / "other/lib") / "key"]
    # A link that dangles inside is passed over just as a missing folder is.
    link(keyhole.work / "bin/nl", program(home / "scripts/nl"))
    folders = [project / "bin", home / "clone/bin", home / "venv/bin", keyhole.work / "bin"]
    # The command could have made this link to a toolchain.
    private.append(write(home / "chosen/lib/node_modules/x"))
    folders.append(link(keyhole.work / "tools", program(home / "chosen/bin/x").parent))
    outside = search_path(*folders)

    script = f"for name in tac od nl; do env $name; echo $?; done; sh -lc tac; echo $?; {READABLE}"
    result = keyhole.run("sh", "-c", script, "sh", *private, env=outside)
    assert result.stdout.split() == ["127"] * 4, result
    assert f"keyhole: {project}/bin/tac is not in the sandbox" in result.stderr
    hints = [line.partition("to show it, add ")[2] for line in result.stderr.splitlines()]
    flags = shlex.split(" ".join(hints[:3]))
    assert script_output(keyhole, "tac; od; nl", flags=flags, env=outside) == "mine\n" * 3

    result = keyhole.run("tac", env=outside)
    assert result.returncode == 127 and "--share" in result.stderr


def test_what_an_earlier_run_wrote_shows_nothing_more_to_a_later_one(keyhole):
    home, project = keyhole.home, keyhole.home / "project"
    venv = write(home / "other/.venv/pyvenv.cfg").parent
    program(venv / "bin/tool")
    private = [write(venv / "lib/key"), write(project / "scripts/lib/key")]
    private.append(link(project / ".nvmrc", write(home / "other/.nvmrc")))
    (project / "part").mkdir()
    plant = f"mkdir bin scripts/bin; ln -s {venv}/bin/tool bin; touch scripts/pyvenv.cfg"
    script_output(keyhole, plant, cwd=project)
    # A run that was refused has written nothing, so the links in the home still count.
    assert "whole home" in refusal_to_start(keyhole, cwd=home)
    link(home / "bin/linked", program(home / "elsewhere/linked"))

    outside = search_path(project / "bin", project / "scripts/bin", home / "bin")
    options = {"cwd": project / "part", "env": outside, "flags": ["--share", project / "bin"]}
    assert script_output(keyhole, f"linked; {READABLE}", *private, **options) == "mine\n"


def test_link_on_path_to_the_working_folder_gets_round_no_mask(keyhole):
    program(keyhole.work / "tac"), write(keyhole.work / ".env", "TOKEN=hunter2hunter2\n")
    alias = link(keyhole.home / "tools", keyhole.work)
    output = script_output(keyhole, f"tac; cat .env {alias}/.env; true", env=search_path(alias))
    assert output.startswith("mine\nTOKEN=") and "hunter2" not in output


def test_path_as_people_have_it_starts_and_shows_no_logins_or_projects(keyhole, folder):
    home = keyhole.home
    # ~/.local was moved to a larger disk, and a Go project has folders named as Go's own are.
    local = link(home / ".local", write(folder / "disk/lib/python3.11/x").parents[2])
    private = [write(folder / "disk/share/keyrings/login"), local / "share/keyrings/login"]
    private.append(write(home / "service/pkg/tool/main.go"))
    folders = [program(path / "tool").parent for path in (local / "sbin", home / "service/bin")]
    closed, loop = program(folder / "closed/od").parent, link(folder / "loop", "loop")
    closed.chmod(0o100)
    folders += ["", ".", "bin", "~/bin", "/missing", "/" + "x" * 5000, "/etc/passwd", closed, loop]
    # Counted each time, these would be over the limit on hidden programs.
    for name in os.listdir("/usr/bin")[:60]:
        program(folder / "Program Files (x86)" / name)
    outside = search_path(*folders, *[folder / "Program Files (x86)"] * 50)
    script = f"od; echo $?; PATH={SYSTEM_PATH}; {READABLE}"
    result = keyhole.run("/bin/sh", "-c", script, "sh", *private, env=outside)
    closed.chmod(0o700)
    assert result.stdout == "127\n", result


MISE_SETTINGS = """
[env]
TOKEN = "secret"
NOTE = '''
[tools]
inside = "secret"
'''
[tools]
node = "22"  # secret
python = [
  "3.12",
  '3.11',
]
"npm:@scope/x" = { version = "1", install_env = { A = "secret" } }
private = "https://me:secret@example.com/x"
[tools.go]
version = "1.22"
url = "secret"
[settings]
github_token = "secret"
"""


def test_shims_find_the_versions_that_are_named_above_the_working_folder(keyhole):
    home, work = keyhole.home, keyhole.home / "src/project"
    work.mkdir(parents=True)
    write(home / ".config/mise/config.toml", MISE_SETTINGS)
    version = write(home / "src/.python-version", "3.12\n")
    link(home / ".nvmrc", write(home / ".ssh/id"))
    script = "cat ../.python-version ~/.nvmrc; echo $NODENV_VERSION; cat ~/.config/mise/config.toml"
    output = script_output(keyhole, script, cwd=work, env={"NODENV_VERSION": "20"})
    assert output.startswith("3.12\n20\n") and "secret" not in output
    tools = {"node": "22", "python": ["3.12", "3.11"], "npm:@scope/x": "1", "go": "1.22"}
    tools["private"] = "unreadable-in-sandbox"
    assert tomllib.loads(output.split("\n", 2)[2]) == {"tools": tools}

    version.unlink()
    script_output(keyhole, "test ! -e ../.python-version", cwd=work)


# Links


def test_share_is_also_at_the_link_that_named_it_and_no_more_writable_there(keyhole, folder):
    real = keyhole.home / "dotfiles/agent"
    write(real / "fixed/file", "text\n"), write(real / ".env", "TOKEN=hunter2hunter2\n")
    alias = link(keyhole.home / ".agent", "dotfiles/agent")
    other = link(folder / "other", write(folder / "data/file", "data\n").parent)
    flags = ["--share-rw", alias, "--share", real / "fixed", "--share", "../other"]
    script = f"cd ~/.agent; cat fixed/file {other}/file .env; touch new; ! touch fixed/new"
    output = output_of(shell(keyhole, script, *flags))
    assert output.startswith("text\ndata\nTOKEN=") and "hunter2" not in output
    assert [path.parent for path in real.rglob("new")] == [real]

    output_of(shell(keyhole, "rmdir ~/.agent/fixed; rmdir ~/.agent && ln -s /tmp ~/.agent"))
    assert "link in the way" in refusal_to_start(keyhole, *flags)


# The system


def test_file_of_etc_is_shown_only_as_the_distribution_ships_it(keyhole, folder):
    def package(maintainer, name):
        write(folder / "etc" / name, "stock")
        digest = hashlib.md5(b"stock").hexdigest()
        return f"Package: {name}\nMaintainer: {maintainer}\nConffiles:\n /etc/opt/{name} {digest}\n"

    packages = [package("A <a@debian.org>", name) for name in ("stock", "edited", "closed")]
    packages.append(package("IT <it@example.com>", "company"))
    write(folder / "etc/edited", "token"), write(folder / "etc/unlisted")
    (folder / "etc/closed").chmod(0o600)
    status = write(folder / "status", "\n".join(packages))
    with namespace.replaced_file("/var/lib/dpkg/status", status):
        with namespace.replaced_file("/etc/opt", folder / "etc"):
            assert output_of(shell(keyhole, "cd /etc/opt; grep -r .")) == "stock:stock\n"


NAME_SERVICE = """
#include <grp.h>
#include <nss.h>
#include <pwd.h>
int _nss_lab_getpwuid_r(uid_t uid, struct passwd *user) {
    *user = (struct passwd){"remote", "hash", uid, uid, "A: B", "/net/remote", "/bin/sh"};
    return NSS_STATUS_SUCCESS;
}
int _nss_lab_getgrgid_r(gid_t gid, struct group *group) {
    static char *members[1];
    *group = (struct group){"staff", "hash", gid, members};
    return NSS_STATUS_SUCCESS;
}
"""


def test_account_from_a_name_service_and_the_processors_are_known(keyhole, folder):
    source = write(folder / "nss.c", NAME_SERVICE)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libnss_lab.so.2", source], check=True)
    order = write(folder / "nsswitch.conf", "passwd: lab\ngroup: lab\n")
    others = write(folder / "accounts", f"other:x:{os.getuid() + os.getgid() + 1}:1::/:/bin/sh")
    script = """id -un; id -gn; node -p 'os.userInfo().homedir'
        ! grep hash /etc/passwd /etc/group && lscpu -p=cpu | grep -vc '#'"""
    with (
        namespace.replaced_file("/etc/nsswitch.conf", order),
        namespace.replaced_file("/etc/passwd", others),
        namespace.replaced_file("/etc/group", others),
    ):
        output = output_of(shell(keyhole, script, env={"LD_LIBRARY_PATH": str(folder)}))
    cpus = min(4, len(os.sched_getaffinity(0))) if keyhole.isolation == "vm" else os.cpu_count()
    assert output.split() == ["remote", "staff", str(keyhole.home), str(cpus)]


# Global installs


def test_installers_get_a_prefix_on_path_and_the_hosts_packages_stay(keyhole):
    home = keyhole.home
    ask = [PYTHON, "-m", "site", "--user-site"]
    packages = subprocess.run(ask, env=keyhole.environment, capture_output=True, text=True).stdout
    write(home / packages.strip() / "hosts_module.py", "print('host')")
    program(home / ".local/bin/old"), program(home / ".local/bin/tool"), write(home / ".nvm/nvm.sh")
    script = f"""{PYTHON} -c 'import hosts_module'; old
        for folder in $PYTHONUSERBASE/bin $NPM_CONFIG_PREFIX/bin; do
            mkdir -p $folder && cp /bin/echo $folder/tool && hash -r && tool new && rm $folder/tool
        done
        {PYTHON} -c 'import json, os; print(json.dumps(dict(os.environ)))'"""
    output = output_of(shell(keyhole, script, env=search_path(home / ".local/bin"))).splitlines()
    assert output[:4] == ["host", "mine", "new", "new"]
    assert json.loads(output[4])["NPM_CONFIG_PREFIX"].startswith(f"{home}/.nvm/")
    assert not list(home.rglob(".sandbox"))
