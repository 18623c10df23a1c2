#include "sandbox/guest/link.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "lib/base/file.h"
#include "lib/net/socket.h"
#include "sandbox/network/publish/connection.h"

enum {
    /* Each takes two entries of poll(), which allows as many as there may be open files. */
    CONNECTION_LIMIT = 384,
    DIAL_IPV6 = 1 << 16, /* in a FRAME_DIAL's value, above the port */
};

static const struct address *const loopbacks[] = {&loopback_ipv4, &loopback_ipv6};

static void add_wait(struct link_end *end, int descriptor)
{
    end->waits = resize_array(end->waits, end->wait_count + 1, sizeof *end->waits);
    end->waits[end->wait_count++] = (struct pollfd){descriptor, POLLIN, 0};
}

struct link_end link_end_of(struct mux mux, bool is_guest)
{
    struct link_end end = {mux, .last_id = is_guest};
    while (end.wait_count < LINK_OWNER_WAITS)
        add_wait(&end, -1);
    return end;
}

void link_open(struct link_end *end, enum frame_kind kind, uint32_t value, int socket)
{
    end->last_id += 2;
    mux_send(&end->mux, (struct frame){kind, end->last_id, .value = value});
    mux_add_socket(&end->mux, end->last_id, socket);
}

void link_listen(struct link_end *end, uint16_t port)
{
    for (size_t i = 0; i < COUNT_OF(loopbacks); i++) {
        struct error ignored;
        int listener = socket_listen(&(struct endpoint){*loopbacks[i], port}, &ignored);
        if (listener >= 0)
            add_wait(end, listener);
    }
}

/* On loopback this waits only for a server whose queue is full. */
static int dial(const struct endpoint *endpoint)
{
    struct sockaddr_storage remote;
    socklen_t length = endpoint_to_socket_address(endpoint, &remote);
    struct timeval limit = {.tv_sec = 2};
    int server = socket(remote.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (setsockopt(server, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) < 0 ||
        !socket_set_option(server, IPPROTO_TCP, TCP_NODELAY, 1) ||
        connect(server, (struct sockaddr *)&remote, length) < 0 ||
        fcntl(server, F_SETFL, O_NONBLOCK) < 0)
        descriptor_close(&server);
    return server;
}

bool link_dial(struct link_end *end, const struct frame *frame)
{
    if (frame->value > (DIAL_IPV6 | UINT16_MAX) || frame->stream % 2 == end->last_id % 2)
        return false;
    /* A published port leads to either of the guest's addresses. A rule names one of ours. */
    bool is_guest = end->last_id % 2;
    size_t first = frame->value & DIAL_IPV6 ? 1 : 0;
    bool has_room = end->mux.streams.count < CONNECTION_LIMIT;
    int server =
        has_room ? dial(&(struct endpoint){*loopbacks[first], (uint16_t)frame->value}) : -1;
    if (has_room && server < 0 && is_guest)
        server = dial(&(struct endpoint){*loopbacks[!first], (uint16_t)frame->value});
    if (server >= 0)
        mux_add_socket(&end->mux, frame->stream, server);
    else
        mux_send(&end->mux, (struct frame){FRAME_END, frame->stream, .value = 1});
    return true;
}

static void accept_client(struct link_end *end, int listener)
{
    struct endpoint local;
    int client = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (end->mux.streams.count < CONNECTION_LIMIT && socket_local_endpoint(client, &local))
        link_open(end, FRAME_DIAL,
                  local.port | (local.address.family == ADDRESS_IPV6 ? DIAL_IPV6 : 0), client);
    else
        socket_reset(&client);
}

bool link_awaits_data(const struct link_end *end)
{
    LIST_EACH (each, &end->mux.streams) {
        struct endpoint local;
        if (socket_local_endpoint(CONTAINER_OF(each, struct mux_stream, link)->target, &local))
            return true;
    }
    return false;
}

bool link_turn(struct link_end *end, int timeout)
{
    bool ok = mux_turn(&end->mux, end->waits, end->wait_count, timeout);
    for (size_t i = LINK_OWNER_WAITS; i < end->wait_count; i++) {
        if (end->waits[i].revents)
            accept_client(end, end->waits[i].fd);
    }
    return ok;
}
