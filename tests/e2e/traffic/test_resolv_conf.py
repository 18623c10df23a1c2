"""Without `upstream.dns`, keyhole follows /etc/resolv.conf."""

import pytest

from lab import HOST, ORIGIN_IPV4, RESOLVER, namespace, wait_for
from lab.dns import SILENT

OK = (200, None)
NOWHERE = "127.0.0.54"


@pytest.fixture
def resolv_conf(keyhole, policy, origin):
    """A file that is shown in its place, in the tests' own mount namespace."""
    del policy.upstream["dns"]
    file = keyhole.folder / "resolv.conf"
    file.write_text(f"nameserver {RESOLVER}\nsearch none.test corp.test last.test\n")
    with namespace.replaced_file("/etc/resolv.conf", file):
        yield file


def get(server, host):
    return server.dial(host).get(f"http://{host}/").outcome


def test_a_new_name_server_is_used_without_a_restart(keyhole, path, resolv_conf):
    resolv_conf.write_text(f"nameserver {NOWHERE}\n")
    server = keyhole.serve("--workers", "2")
    assert server.get().outcome == (502, "dns-failed")
    resolv_conf.write_text(f"# a new network\nnameserver nonsense\nnameserver\t{RESOLVER} ;\n")
    wait_for(lambda: server.get().outcome == OK, "the new name server")
    assert {server.get().outcome for _ in range(2)} == {OK}


def test_a_file_that_is_replaced_behind_a_link_is_followed(keyhole, path, origin, folder):
    """As systemd-resolved and NetworkManager do it."""
    del keyhole.policy.upstream["dns"]
    etc, file, draft = folder / "etc", folder / "resolv.conf", folder / "draft"
    etc.mkdir()
    (etc / "resolv.conf").symlink_to(file)
    file.write_text(f"nameserver {NOWHERE}\n")
    with namespace.replaced_file("/etc", etc):
        server = keyhole.serve()
        assert server.get().outcome == (502, "dns-failed")
        draft.write_text(f"nameserver {RESOLVER}\n")
        draft.rename(file)
        wait_for(lambda: server.get().outcome == OK, "the new name server")


@pytest.mark.leakcheck
def test_a_look_up_under_way_starts_again_after_a_change(keyhole, policy, dns, resolv_conf):
    policy.allow("http://wiki")
    dns.zone = {"wiki.none.test": SILENT, "wiki.home.test": [ORIGIN_IPV4]}
    client = keyhole.serve().dial("wiki")
    client.begin("GET", "http://wiki/")
    wait_for(lambda: dns.queries, "the first query")
    resolv_conf.write_text(f"nameserver {RESOLVER}\ndomain home.test\n")
    assert client.read_reply().outcome == OK


@pytest.mark.leakcheck
def test_one_label_is_searched_and_judged_as_written(keyhole, policy, origin, dns, resolv_conf):
    policy.allow("http://wiki", "http://bare", "http://git.corp.test", "http://a.b")
    found = ("wiki.corp.test", "git.corp.test", "a.b.corp.test", "bare")
    dns.zone = dict.fromkeys(found, [ORIGIN_IPV4])
    server = keyhole.serve()
    assert get(server, "wiki") == OK
    assert origin.only_request["Host"] == keyhole.records(1)[0]["host"] == "wiki"
    assert dns.names == {"wiki.none.test", "wiki.corp.test"}
    assert get(server, "bare") == OK
    assert get(server, "git") == get(server, "wiki.corp.test") == (403, "not-allowed")
    assert get(server, "a.b") == (502, "dns-failed")


def test_no_search_where_ndots_is_zero(keyhole, policy, dns, resolv_conf):
    resolv_conf.write_text(resolv_conf.read_text() + "options edns0 ndots:0\n")
    policy.allow("http://db")
    dns.zone = dict.fromkeys(["db", "db.corp.test"], [ORIGIN_IPV4])
    assert get(keyhole.serve(), "db") == OK and dns.names == {"db"}


def test_a_deny_rule_does_not_have_its_host_searched_for(keyhole, policy, dns, resolv_conf):
    policy.allow("http://*")
    policy.deny("wiki.corp.test", "DELETE wiki")
    dns.zone = {"wiki.corp.test": [ORIGIN_IPV4]}
    assert get(keyhole.serve(), "wiki") == (502, "dns-failed")


def test_the_guard_judges_what_a_search_finds(keyhole, policy, dns, decoys, resolv_conf):
    policy.allow("http://wiki")
    policy.upstream["private"] = {"wiki.corp.test": "10.0.0.0/8"}
    dns.zone["wiki.corp.test"] = ["10.0.0.5"]
    assert get(keyhole.serve(), "wiki") == (403, "address-blocked")


def test_a_wildcard_gives_no_short_way_to_a_denied_host(keyhole, policy, dns, resolv_conf):
    policy.allow("http://*")
    policy.deny("wiki.corp.test")
    dns.zone["wiki.corp.test"] = [ORIGIN_IPV4]
    assert get(keyhole.serve(), "wiki") == (502, "dns-failed")
    assert dns.names == {"wiki"}


def test_upstream_dns_replaces_the_whole_file(keyhole, policy, dns, resolv_conf):
    policy.upstream["dns"] = [RESOLVER]
    policy.allow(HOST, "http://wiki")
    dns.zone["wiki.corp.test"] = [ORIGIN_IPV4]
    assert get(keyhole.serve(), "wiki") == (502, "dns-failed")
