#include "sandbox/network/resets.h"

#include <linux/filter.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"

enum {
    HEADER_LIMIT = 128, /* bytes of a packet that are passed on */
};

/* Where a family's packets differ, as far as the filter looks. */
struct layout {
    int domain;
    struct sock_filter load_source; /* A = the start of the source address */
    uint32_t loopback;              /* what that is for localhost */
    struct sock_filter find_tcp;    /* X = the offset of the TCP header */
};

static const struct layout ipv4 = {
    AF_INET,
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct ip, ip_src)),
    IN_LOOPBACKNET,
    BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),
};

/* An IPv6 raw socket's packets start at the TCP header. ::1 lies in ::/32, which no host has. */
static const struct layout ipv6 = {
    AF_INET6,
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
             (uint32_t)(SKF_NET_OFF + (int)offsetof(struct ip6_hdr, ip6_src))),
    0,
    BPF_STMT(BPF_LDX | BPF_IMM, 0),
};

/* RFC 9293 section 3.10.7.1: a closed port answers a SYN with RST, ACK and sequence number 0. */
static bool attach_filter(int descriptor, const struct layout *layout)
{
    struct sock_filter code[] = {
        layout->load_source,
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, layout->loopback, 6, 0), /* localhost: ignore */
        layout->find_tcp,
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct tcphdr, th_flags)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_RST | TH_ACK, 0, 3), /* other flags: ignore */
        BPF_STMT(BPF_LD | BPF_W | BPF_IND, offsetof(struct tcphdr, th_seq)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1), /* ends an open connection: ignore */
        BPF_STMT(BPF_RET | BPF_K, HEADER_LIMIT),
        BPF_STMT(BPF_RET | BPF_K, 0), /* ignore */
    };
    struct sock_fprog program = {COUNT_OF(code), code};
    return setsockopt(descriptor, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0 &&
           setsockopt(descriptor, SOL_SOCKET, SO_LOCK_FILTER, &(int){1}, sizeof(int)) == 0;
}

int resets_open(enum address_family family)
{
    const struct layout *layout = family == ADDRESS_IPV4 ? &ipv4 : &ipv6;
    int descriptor = socket(layout->domain, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_TCP);
    if (descriptor >= 0 && !attach_filter(descriptor, layout))
        descriptor_close(&descriptor);
    return descriptor;
}
