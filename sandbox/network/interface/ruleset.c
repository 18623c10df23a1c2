#include "sandbox/network/interface/ruleset.h"

/*
 * The empty chains are filled only for an interface with IPv6. A drop in any table is final, so no
 * other table can reopen what this one closes. Of the NAT chains the first to match decides, so
 * ours runs before the usual priority.
 */
static const char chains[] =
    "chain screen_ipv6 {}\n"
    "chain screen {\n"
    "  type filter hook prerouting priority raw - 10\n"
    "  iifname != $interface accept\n"
    /* Whatever rp_filter says: the answer to a forged source would leave by another interface. */
    "  fib saddr . iif oif missing drop\n"
    "  meta nfproto ipv6 jump screen_ipv6\n"
    "  meta nfproto != ipv4 drop\n"
    /* A zone for each port, or a flow tracked before a restart would still go to the old one. */
    "  meta l4proto tcp ct original zone set $traffic accept\n"
    "  udp dport 53 ct original zone set $dns_udp accept\n"
    "  drop\n"
    "}\n"

    "chain divert {\n"
    "  type nat hook prerouting priority dstnat - 10\n"
    "  iifname != $interface accept\n"
    "  udp dport 53 dnat ip to $address : $dns_udp\n"
    "  tcp dport 53 dnat ip to $address : $dns_tcp\n"
    "  meta l4proto tcp dnat ip to $address : $traffic\n"
    "}\n"

    /*
     * A guest may use one port for two destinations, and both are diverted to the same one. The
     * kernel then renumbers the second, but still hands its packets to the first's socket, which it
     * found by the old number. So every connection is renumbered, to below the ports that guests
     * use.
     */
    "chain renumber {\n"
    "  type nat hook input priority 90\n"
    "  iifname $interface meta l4proto tcp snat to :1024-32767\n"
    "}\n"

    /*
     * Only a process with CAP_NET_ADMIN or CAP_NET_RAW can make a socket transparent, so whoever
     * binds one of these ports after keyhole has gone gets nothing.
     */
    "chain deliver {\n"
    "  ct status dnat tcp dport { $traffic, $dns_tcp } socket transparent 1 accept\n"
    "  ct status dnat udp dport $dns_udp socket transparent 1 accept\n"
    "  meta l4proto tcp reject with tcp reset\n"
    "  drop\n"
    "}\n"

    /* Binding the listeners to the interface does not keep out this machine's own processes. */
    "chain input_ipv6 {}\n"
    "chain input {\n"
    "  type filter hook input priority filter - 10\n"
    "  meta nfproto ipv6 jump input_ipv6\n"
    "  iifname $interface goto deliver\n"
    "  meta nfproto != ipv4 accept\n"
    "  ip daddr != $address accept\n"
    "  ct direction reply accept\n"
    "  tcp dport { $traffic, $dns_tcp } reject with tcp reset\n"
    "  udp dport $dns_udp drop\n"
    "}\n"

    /* The proxy has this socket in the host's network, and may send nothing on it but answers. */
    "chain output {\n"
    "  type filter hook output priority filter - 10\n"
    "  udp sport $dns_udp oifname $interface ct direction reply accept\n"
    "  udp sport $dns_udp socket transparent 1 drop\n"
    "}\n"

    "chain forward {\n"
    "  type filter hook forward priority filter - 10\n"
    "  iifname $interface drop\n"
    "  oifname $interface drop\n"
    "}\n";

/* These add to the chains above. Neighbour discovery passes, as ARP does. */
static const char ipv6_rules[] =
    "chain screen_ipv6 {\n"
    "  meta l4proto tcp ct original zone set $traffic accept\n"
    "  icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept\n"
    "}\n"

    "chain divert {\n"
    "  meta l4proto tcp dnat ip6 to $address_ipv6 : $traffic_ipv6\n"
    "}\n"

    "chain input_ipv6 {\n"
    "  iifname $interface icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept\n"
    "  ip6 daddr != $address_ipv6 return\n"
    "  tcp dport != $traffic_ipv6 return\n"
    "  iifname $interface ct status dnat socket transparent 1 accept\n"
    "  ct direction reply return\n"
    "  reject with tcp reset\n"
    "}\n";

void ruleset_write(const char *name, const struct diversion *diversion, struct buffer *commands)
{
    char text[ADDRESS_TEXT_SIZE];
    struct slice address = address_format(&diversion->traffic.local.address, text);
    buffer_printf(commands, "define interface = \"%s\"\n", name);
    buffer_printf(commands, "define address = %.*s\n", SLICE_PRINT(address));
    buffer_printf(commands, "define traffic = %u\n", diversion->traffic.local.port);
    buffer_printf(commands, "define dns_udp = %u\n", diversion->dns_udp.local.port);
    buffer_printf(commands, "define dns_tcp = %u\n", diversion->dns_tcp.local.port);
    ruleset_write_removal(name, commands);
    buffer_printf(commands, "table inet keyhole-%s {\n%s}\n", name, chains);
    const struct endpoint *ipv6 = &diversion->traffic_ipv6.local;
    if (ipv6->address.family == ADDRESS_NONE)
        return;
    address = address_format(&ipv6->address, text);
    buffer_printf(commands, "define address_ipv6 = %.*s\n", SLICE_PRINT(address));
    buffer_printf(commands, "define traffic_ipv6 = %u\n", ipv6->port);
    buffer_printf(commands, "table inet keyhole-%s {\n%s}\n", name, ipv6_rules);
}

void ruleset_write_removal(const char *name, struct buffer *commands)
{
    buffer_printf(commands, "add table inet keyhole-%s\n", name);
    buffer_printf(commands, "delete table inet keyhole-%s\n", name);
}
