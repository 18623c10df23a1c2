"""Fixtures for tests of the real binary. $KEYHOLE names it; scripts/test builds it."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("lab")

from lab import HOST, ORIGIN_IPV4, ORIGIN_IPV6, namespace, parity  # noqa: E402
from lab.certificates import Authority  # noqa: E402
from lab.daemons import ordinary_home  # noqa: E402
from lab.dns import Resolver  # noqa: E402
from lab.http2 import Http2Origin  # noqa: E402
from lab.keyhole import Keyhole  # noqa: E402
from lab.origin import Decoys, Origin  # noqa: E402
from lab.programs import Programs  # noqa: E402
from lab.project import Project  # noqa: E402
from lab.team import Team  # noqa: E402

# Of the real clients, these need nothing from scripts/fetch-clients for their first case.
INSTALLED_CLIENTS = ("test_git_client.py", "test_http_libraries.py")


def restore_signals():
    """A shell's background job or nohup ignores some, and keyhole would rightly pass that on."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def pytest_addoption(pluginmanager):
    pluginmanager.register(parity)


def pytest_configure(config):
    restore_signals()
    try:
        namespace.seal()
    except OSError as error:
        raise pytest.UsageError(str(error)) from error
    # Workers have threads, so they cannot make a user namespace. They use the controller's.
    if config.getoption("numprocesses", None) and not hasattr(config, "workerinput"):
        namespace.hand_down_capabilities(True)


def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).with_name("clients")):
        item.add_marker("clients")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks each file's first suitable case as quick, so that a new file is covered unasked."""
    first = {}
    for item in items:
        markers = {marker.name for marker in item.iter_markers()}
        needs_download = "clients" in markers and item.path.name not in INSTALLED_CLIENTS
        if not needs_download and markers.isdisjoint(("direct", "heavy", "release", "slow")):
            first.setdefault(item.path, item)
    for item in first.values():
        item.add_marker("quick")


def binary_from(variable):
    if not os.access(os.environ.get(variable, ""), os.X_OK):
        pytest.fail(f"set ${variable} to a keyhole binary, or use scripts/test", pytrace=False)
    return Path(os.environ[variable]).resolve()


@pytest.fixture
def keyhole_binary(request):
    is_release = request.node.get_closest_marker("release")
    return binary_from("KEYHOLE_RELEASE" if is_release else "KEYHOLE")


@pytest.fixture(scope="session")
def authority():
    return Authority()


@pytest.fixture(scope="session")
def shared_resolver():
    return Resolver()


@pytest.fixture(scope="session")
def shared_decoys():
    return Decoys()


@pytest.fixture
def dns(shared_resolver):
    shared_resolver.reset()
    return shared_resolver


@pytest.fixture
def decoys(shared_decoys):
    """Fails the test if anything connects to a private or metadata address."""
    shared_decoys.reached()
    yield shared_decoys
    assert shared_decoys.reached() == []


@pytest.fixture
def origin(authority):
    """Serves every name under example.com: HTTPS on 443 and cleartext on 80."""
    server = Origin(authority.server_context())
    for address in (ORIGIN_IPV4, ORIGIN_IPV6):
        server.listen(address, 443)
        server.listen(address, 80, tls=False)
    yield server
    server.stop()


@pytest.fixture
def origin2(authority):
    """The same names in HTTP/2, on 443 only."""
    server = Http2Origin(authority.server_context())
    for address in (ORIGIN_IPV4, ORIGIN_IPV6):
        server.listen(address, 443)
    yield server
    server.stop()


@pytest.fixture
def folder():
    """Not under /tmp, which the sandbox hides."""
    with tempfile.TemporaryDirectory(prefix="keyhole-test-", dir="/var/tmp") as name:
        yield Path(name)


@pytest.fixture
def server_folder():
    with ordinary_home() as home:
        yield home


@pytest.fixture
def keyhole(pytestconfig, keyhole_binary, folder, authority, dns):
    """Fails the test on a bad exit of `serve`, a sanitizer's report, a restart or a logged key."""
    instance = Keyhole(keyhole_binary, folder, authority)
    instance.isolation = pytestconfig.getoption("isolation")
    yield instance
    instance.finish()


@pytest.fixture
def policy(keyhole):
    return keyhole.policy


@pytest.fixture
def programs(keyhole, authority, dns):
    """For real programs. scripts/fetch-clients gets them, and docs/presets.md lists them."""
    instance = Programs(keyhole, authority, dns)
    yield instance
    instance.stop()


@pytest.fixture
def project(keyhole):
    """The working folder, with an identity in the home's .gitconfig. init() makes a repository."""
    previous = os.umask(0o022)
    yield Project(keyhole)
    os.umask(previous)


@pytest.fixture
def team(keyhole, authority):
    instance = Team(keyhole, authority)
    yield instance
    instance.remove()


@pytest.fixture
def red(team):
    return team.tenant("red")


@pytest.fixture
def blue(team):
    return team.tenant("blue")


@pytest.fixture(params=[pytest.param("direct", marks=pytest.mark.direct), "brokered"])
def path(request, policy):
    """Allows HOST twice over: reached by the proxy, and, with a secret bound, by the broker."""
    if request.param == "direct":
        policy.allow(HOST)
    else:
        policy.secret()
    return request.param


@pytest.fixture
def proxy(keyhole, path, origin):
    """A running server that allows HOST, once for each path."""
    return keyhole.serve()


@pytest.fixture
def puppet_proxy(keyhole):
    keyhole.use_puppet("proxy")
