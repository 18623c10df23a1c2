"""Package managers install under their presets, with no flag for trust, and show refusals."""

import pytest

from lab import registries
from lab.registries import GREETING

MIRROR = "mirror.example.com"
PYPI = ("pypi.org", "files.pythonhosted.org")
CRATES = ("index.crates.io", "static.crates.io")
MAVEN = "repo.maven.apache.org"

PIP_INSTALL = ("python3", "-m", "pip", "install", "--target", "site", "greeting")
UV_INSTALL = ("uv", "pip", "install", "--python", "python3", "--target", "site", "greeting")
MAVEN_VALIDATE = ("mvn", "--batch-mode", "--strict-checksums", "validate")


def assert_shows_refusal(output, code):
    assert any("keyhole" in line and code in line for line in output.splitlines()), output


@pytest.fixture
def npm_registry(programs):
    programs.write("package.json", '{"name": "app", "version": "1.0.0"}')
    origin = programs.stand_in_for(MIRROR)
    origin.routes.update(registries.npm(MIRROR))
    return origin


@pytest.mark.parametrize("has_token", [False, True], ids=["anonymous", "token"])
def test_npm_installs_a_scoped_package(programs, keyhole, npm_registry, has_token):
    credential = f"Bearer {programs.store_key('NPM_TOKEN')}" if has_token else None

    programs.run("npm", "install", "@acme/greeting", preset=f"npm={MIRROR}")
    assert GREETING in (keyhole.work / "node_modules/@acme/greeting/index.js").read_text()
    assert set(npm_registry.targets) >= set(npm_registry.routes)
    assert {request["Authorization"] for request in npm_registry.requests} == {credential}


def test_npm_cannot_publish_and_shows_why(programs, npm_registry):
    programs.store_key("NPM_TOKEN")

    output = programs.run("npm", "publish", preset=f"npm={MIRROR}", succeeds=False)
    assert "keyhole" in output and "PUT" in output
    assert {request.method for request in npm_registry.requests} <= {"GET"}


@pytest.fixture
def pypi(programs):
    programs.stand_in_for(*PYPI).routes.update(registries.pypi())


@pytest.mark.parametrize("command", [PIP_INSTALL, UV_INSTALL], ids=["pip", "uv"])
def test_a_python_installer_installs_a_wheel(programs, keyhole, pypi, command):
    programs.run(*command, preset="pypi")
    assert GREETING in (keyhole.work / "site/greeting.py").read_text()


def test_pip_shows_a_refused_download(programs, policy, pypi):
    policy.deny(PYPI[1])
    assert_shows_refusal(programs.run(*PIP_INSTALL, preset="pypi", succeeds=False), "denied")


@pytest.fixture
def crates(programs):
    manifest = '[package]\nname = "app"\nversion = "1.0.0"\n[dependencies]\ngreeting = "1"\n'
    programs.write("Cargo.toml", manifest)
    programs.write("src/lib.rs", "")
    programs.stand_in_for(*CRATES).routes.update(registries.crates())


def test_cargo_gets_a_crate_through_the_sparse_index(programs, keyhole, crates):
    programs.run("cargo", "vendor", preset="crates")
    assert GREETING in (keyhole.work / "vendor/greeting/src/lib.rs").read_text()


def test_cargo_shows_a_refusal(programs, policy, crates):
    policy.deny(CRATES[1])
    assert_shows_refusal(programs.run("cargo", "fetch", preset="crates", succeeds=False), "denied")


@pytest.fixture
def maven_repository(programs):
    """Resolving a parent needs no plugin, so one file makes a repository."""
    parent = f"<parent>{registries.MAVEN_COORDINATES}</parent>"
    programs.write("pom.xml", registries.pom(f"{parent}<artifactId>app</artifactId>"))
    origin = programs.stand_in_for(MAVEN)
    origin.routes.update(registries.maven())
    return origin


def test_maven_resolves_a_parent(programs, maven_repository):
    assert "BUILD SUCCESS" in programs.run(*MAVEN_VALIDATE, preset="maven")
    assert maven_repository.targets == list(maven_repository.routes)


def test_maven_shows_a_refusal(programs, policy, maven_repository):
    policy.deny(f"{MAVEN}/maven2/acme/**")
    assert_shows_refusal(programs.run(*MAVEN_VALIDATE, preset="maven", succeeds=False), "denied")


@pytest.fixture
def apt_get(programs, keyhole, folder):
    """The sandbox has no writable /var, so apt keeps its lists in the working folder."""
    programs.stand_in_for(MIRROR).routes.update(registries.apt(folder))
    (keyhole.work / "lists/partial").mkdir(parents=True)
    places = {"State": "", "State::status": "status", "Cache": "", "Etc::sourcelist": "a.list"}
    options = [f"-oDir::{name}={keyhole.work / place}" for name, place in places.items()]

    def run(scheme, *arguments, **expectation):
        source = f"deb [trusted=yes arch=all] {scheme}://{MIRROR}/debian stable main\n"
        programs.write("a.list", source)
        return programs.run("apt-get", *options, *arguments, preset=f"apt={MIRROR}", **expectation)

    return run


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_apt_updates_and_downloads(keyhole, apt_get, scheme):
    apt_get(scheme, "update", "--error-on=any")
    apt_get(scheme, "download", "greeting")
    assert GREETING.encode() in (keyhole.work / "greeting_1.0_all.deb").read_bytes()


def test_apt_shows_a_refusal(policy, apt_get):
    policy.deny(f"{MIRROR}/debian/dists/**")
    assert_shows_refusal(apt_get("https", "update", succeeds=False), "denied")
