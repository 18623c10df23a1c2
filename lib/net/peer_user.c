#include "lib/net/peer_user.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "lib/net/socket.h"

enum {
    LOOPBACK_INDEX = 1, /* in every network namespace */
};

int peer_user_open_table(struct error *error)
{
    int table = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (table < 0)
        error_format_system(error, "cannot open the kernel's table of sockets");
    return table;
}

/* The kernel has queued its one answer by the time that send() returns. Sets errno on failure. */
static bool find_socket(int table, const struct endpoint *own, const struct endpoint *remote,
                        struct inet_diag_msg *found)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = own->address.family == ADDRESS_IPV4 ? AF_INET : AF_INET6,
         .sdiag_protocol = IPPROTO_TCP,
         .id = {.idiag_sport = htons(own->port),
                .idiag_dport = htons(remote->port),
                .idiag_if = LOOPBACK_INDEX,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    memcpy(request.body.id.idiag_src, own->address.bytes, sizeof request.body.id.idiag_src);
    memcpy(request.body.id.idiag_dst, remote->address.bytes, sizeof request.body.id.idiag_dst);

    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_msg socket;
            struct nlmsgerr failure;
        };
    } reply = {0};
    if (send(table, &request, sizeof request, 0) < 0 || recv(table, &reply, sizeof reply, 0) < 0)
        return false;
    if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
        errno = -reply.failure.error;
        return false;
    }
    *found = reply.socket;
    return true;
}

bool peer_user_check_listener(int listener, struct error *error)
{
    struct endpoint own;
    struct inet_diag_msg found;
    int table = peer_user_open_table(error);
    bool ok = table >= 0 && ((socket_local_endpoint(listener, &own) &&
                              find_socket(table, &own, &(struct endpoint){0}, &found)) ||
                             error_system(error, "the kernel's table of sockets lacks this port"));
    descriptor_close(&table);
    return ok;
}

/*
 * What is left of a closed socket has no inode, and is said to be root's. If nothing is left, the
 * kernel answers with any socket that listens on the same port.
 */
static bool is_held_connection(const struct inet_diag_msg *found)
{
    return found->idiag_inode != 0 &&
           (found->idiag_state == TCP_ESTABLISHED || found->idiag_state == TCP_FIN_WAIT1 ||
            found->idiag_state == TCP_FIN_WAIT2);
}

static bool is_connected(int connection)
{
    struct sockaddr_storage address;
    return getpeername(connection, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0;
}

bool peer_user_of_tcp(int table, int connection, const struct endpoint *peer, uid_t *user)
{
    struct endpoint own;
    struct inet_diag_msg found;
    /* After a reset, what was sent can still be read, and another user may have the same ports. */
    if (!socket_local_endpoint(connection, &own) || !find_socket(table, peer, &own, &found) ||
        !is_held_connection(&found) || !is_connected(connection))
        return false;
    *user = found.idiag_uid;
    return true;
}

bool peer_user_of_unix(int connection, uid_t *user)
{
    struct ucred peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return false;
    *user = peer.uid;
    return true;
}
