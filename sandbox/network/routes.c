#include "sandbox/network/routes.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>

#include "lib/base/file.h"

enum {
    LOOPBACK_INDEX = 1, /* in every network namespace */
    CREATE = NLM_F_CREATE | NLM_F_EXCL,
};

/* Sends one request and waits for the verdict. On failure errno says why. */
static bool ask(int netlink, uint16_t type, uint16_t flags, struct slice body)
{
    struct nlmsghdr header = {
        .nlmsg_len = (uint32_t)NLMSG_LENGTH(body.length),
        .nlmsg_type = type,
        .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags,
    };
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body.data, body.length}};
    if (sendmsg(netlink, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) < 0)
        return false;

    struct {
        struct nlmsghdr header;
        struct nlmsgerr verdict;
    } reply;
    ssize_t count = recv(netlink, &reply, sizeof reply, 0);
    if (count < 0)
        return false;
    bool understood = count == sizeof reply && reply.header.nlmsg_type == NLMSG_ERROR;
    errno = understood ? -reply.verdict.error : EPROTO;
    return errno == 0;
}

/* ip link set lo up */
static bool raise_loopback(int netlink)
{
    struct ifinfomsg body = {
        .ifi_index = LOOPBACK_INDEX,
        .ifi_flags = IFF_UP,
        .ifi_change = IFF_UP,
    };
    return ask(netlink, RTM_NEWLINK, 0, slice_bytes(&body, sizeof body));
}

/* ip address add ADDRESS/32 dev lo */
static bool add_address(int netlink, const struct address *address)
{
    struct {
        struct ifaddrmsg message;
        struct rtattr attribute;
        uint8_t local[4];
    } body = {
        .message = {.ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = LOOPBACK_INDEX},
        .attribute = {RTA_LENGTH(sizeof body.local), IFA_LOCAL},
    };
    memcpy(body.local, address->bytes, sizeof body.local);
    return ask(netlink, RTM_NEWADDR, CREATE, slice_bytes(&body, sizeof body));
}

/* ip route add local default dev lo */
static bool add_local_default(int netlink, uint8_t family)
{
    struct {
        struct rtmsg message;
        struct rtattr attribute;
        uint32_t interface;
    } body = {
        .message.rtm_family = family,
        .message.rtm_table = RT_TABLE_LOCAL,
        .message.rtm_protocol = RTPROT_BOOT,
        .message.rtm_scope = RT_SCOPE_HOST,
        .message.rtm_type = RTN_LOCAL,
        .attribute = {RTA_LENGTH(sizeof body.interface), RTA_OIF},
        .interface = LOOPBACK_INDEX,
    };
    return ask(netlink, RTM_NEWROUTE, CREATE, slice_bytes(&body, sizeof body));
}

bool routes_make_all_local(const struct address *address, bool *has_ipv6, struct error *error)
{
    SCOPED_DESCRIPTOR netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    bool ok = netlink >= 0 && raise_loopback(netlink) && add_address(netlink, address) &&
              add_local_default(netlink, AF_INET);
    if (!ok)
        error_format_system(error, "cannot set up the sandbox's network");
    /* Without this route IPv6 leads nowhere, so its failure opens nothing. */
    *has_ipv6 = ok && add_local_default(netlink, AF_INET6);
    return ok;
}
