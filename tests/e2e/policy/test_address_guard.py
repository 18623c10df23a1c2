"""Every address is judged before it is dialled, and only allowed names are resolved."""

import pytest

from lab import HOST, ORIGIN_IPV4, ORIGIN_IPV6, OTHER_HOST, http1, wait_for
from lab.origin import Decoys, black_hole

pytestmark = [pytest.mark.leakcheck, pytest.mark.usefixtures("decoys")]

BLOCKED = (403, "address-blocked")
UNUSABLE = ["0.0.0.0", "224.0.0.1", "240.0.0.1", "255.255.255.255", "::", "ff02::1", "fe80::1"]
# Mapped, NAT64 and 6to4 forms of a private and of a metadata address.
WRAPPED = [
    *("::ffff:10.0.0.5", "64:ff9b::a00:5", "2002:a00:5::1"),
    *("::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::1"),
]
NOT_PUBLIC = Decoys.PRIVATE + Decoys.METADATA + UNUSABLE + WRAPPED
INTERNAL, CLOSED = "10.2.0.7", "11.0.0.99"


def literal(address):
    return f"[{address}]" if ":" in address else address


def closing(origin):
    """Makes every request need a connection of its own."""
    origin.routes["/"] = http1.reply(fields={"Connection": "close"})


def test_a_name_that_resolves_to_no_public_address_is_refused(keyhole, path, dns):
    names = [f"name{number}.example.com" for number in range(len(NOT_PUBLIC))]
    dns.zone.update({name: [address] for name, address in zip(names, NOT_PUBLIC)})
    if path == "brokered":
        keyhole.policy.secret("EVERYWHERE", to=names)
    keyhole.policy.allow("*.example.com", "http://*.example.com")
    server = keyhole.serve()
    for name in names:
        for scheme in ("https", "http"):
            assert server.dial(name).get(f"{scheme}://{name}/").outcome == BLOCKED, dns.zone[name]


def test_every_host_means_every_public_one(keyhole, policy):
    policy.allow("*")
    server = keyhole.serve()
    for host in map(literal, NOT_PUBLIC):
        assert server.dial(host).get(f"https://{host}/").status == 403, host


def test_a_literal_that_is_not_public_is_refused_despite_a_rule(keyhole, policy, dns):
    hosts = [*map(literal, NOT_PUBLIC), "localhost"]
    policy.allow(*hosts)
    server = keyhole.serve()
    for host in hosts:
        assert server.dial(host).get(f"https://{host}/").outcome == BLOCKED, host
    assert dns.names <= {"localhost"}


def test_other_spellings_of_an_address_are_malformed(keyhole, policy, dns):
    policy.allow("*")
    server = keyhole.serve()
    for host in ("2130706433", "0x7f000001", "0177.0.0.1", "127.1", "0x7f.0.0.1", "[::1%25lo]"):
        assert server.dial(host).get(f"https://{host}/").outcome == (400, "malformed"), host
    assert dns.queries == []


@pytest.mark.parametrize("address", [ORIGIN_IPV4, ORIGIN_IPV6])
def test_a_public_literal_needs_no_resolver(keyhole, policy, origin, dns, address):
    policy.allow(literal(address))
    assert keyhole.serve().get(host=literal(address)).outcome == (200, None)
    seen = origin.only_request
    assert (seen.address, seen.server_name, dns.queries) == (address, None, [])


def test_of_mixed_answers_only_the_public_one_is_dialled(proxy, origin, dns):
    dns.zone[HOST] = ["10.0.0.5", "169.254.169.254", ORIGIN_IPV4, "::1"]
    assert proxy.get().outcome == (200, None)
    assert origin.only_request.address == ORIGIN_IPV4


def test_fallback_never_leads_to_a_blocked_address(proxy, dns):
    dns.zone[HOST] = [CLOSED, "10.0.0.5", "fd12::5"]
    assert proxy.get().outcome in [(502, "connect-failed"), BLOCKED]


def test_a_name_that_is_rebound_is_judged_again(proxy, origin, dns):
    closing(origin)
    dns.ttl = 0
    assert proxy.get().outcome == (200, None)
    dns.zone[HOST] = ["169.254.169.254"]
    assert wait_for(lambda: proxy.get().outcome == BLOCKED, "the first answer to expire")


def test_an_answer_is_cached_for_its_lifetime(proxy, origin, dns):
    closing(origin)
    assert [proxy.get().status for _ in range(3)] == [200] * 3
    assert (len(origin.connections), dns.queries.count((HOST, 1))) == (3, 1)


def test_a_private_range_opens_for_its_name_only(keyhole, path, origin, dns):
    keyhole.policy.allow(OTHER_HOST)
    keyhole.policy.upstream["private"] = {HOST: ["10.2.0.0/16"]}
    origin.listen(INTERNAL, 443)
    dns.zone.update({HOST: ["10.0.0.5", INTERNAL], OTHER_HOST: [INTERNAL]})
    server = keyhole.serve()
    assert server.get().outcome == (200, None)
    assert server.get(host=OTHER_HOST).outcome == BLOCKED
    assert origin.only_request.address == INTERNAL


def test_no_range_opens_a_metadata_address(keyhole, path, dns):
    keyhole.policy.upstream["private"] = {HOST: ["0.0.0.0/0", "::/0"]}
    dns.zone[HOST] = Decoys.METADATA
    assert keyhole.serve().get().outcome == BLOCKED


@pytest.mark.parametrize(
    "answers",
    [[ORIGIN_IPV6], [CLOSED, ORIGIN_IPV6], ["2600::99", ORIGIN_IPV4], [CLOSED, ORIGIN_IPV4]],
    ids=" ".join,
)
def test_the_address_that_accepts_is_used(keyhole, proxy, origin, dns, answers):
    dns.zone[HOST] = answers
    assert proxy.get().outcome == (200, None)
    assert origin.only_request.address == keyhole.records(1)[0]["address"] == answers[-1]


def test_a_silent_address_does_not_use_up_the_timeout(keyhole, path, origin, dns):
    keyhole.policy.timeouts(connect="5m")
    dns.zone[HOST] = [CLOSED, ORIGIN_IPV4]
    with black_hole(CLOSED, 443):
        assert keyhole.serve().get().outcome == (200, None)


def test_a_refused_request_is_never_resolved(keyhole, policy, dns):
    secret = policy.secret()
    policy.allow(f"GET {OTHER_HOST}/public/**")
    policy.deny(f"{HOST}/denied")
    server = keyhole.serve()
    assert server.get(host="stolen-data.example.com").status == 403
    assert server.get("/private", host=OTHER_HOST).status == 403
    assert server.get("/public/x", {"X-Api-Key": secret.placeholder}, OTHER_HOST).status == 403
    assert server.get("/denied").status == 403
    assert server.get("/", {"X-Api-Key": "someone-elses"}).status == 403
    server.connect()
    server.stop()
    assert dns.queries == []
