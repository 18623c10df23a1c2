#include "proxy/acceptor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/net/peer_user.h"
#include "lib/net/socket.h"
#include "lib/net/spare.h"
#include "proxy/arrival.h"
#include "proxy/client.h"
#include "proxy/dns_stub.h"
#include "proxy/refused_ports.h"

enum {
    REST = 100, /* milliseconds, after running out of descriptors or memory */
};

struct acceptor {
    struct link link;
    struct proxy *proxy;
    struct listener listener;
    const struct gate *gate; /* or null */
    uid_t owner;             /* these two are for LISTENER_OWN_PROXY */
    int socket_table;
    struct refused_ports refused;
    struct dns_names names;
    struct dns_stub *stub; /* owns the descriptor, if there is one */
    struct watch readable;
    struct timer rest;
};

static struct worker *next_worker(struct proxy *proxy)
{
    return proxy->process.workers[proxy->next_worker++ % proxy->process.worker_count];
}

static bool is_wrong_user(const struct acceptor *acceptor, int descriptor,
                          const struct endpoint *peer)
{
    if (acceptor->listener.kind != LISTENER_OWN_PROXY)
        return false;
    uid_t user = 0;
    bool is_known = peer->address.family == ADDRESS_NONE
                        ? peer_user_of_unix(descriptor, &user)
                        : peer_user_of_tcp(acceptor->socket_table, descriptor, peer, &user);
    return !is_known || (user != acceptor->owner && user != 0);
}

static bool has_left_in_silence(int descriptor)
{
    char byte = 0;
    ssize_t count = recv(descriptor, &byte, 1, MSG_PEEK);
    return count == 0 || (count < 0 && errno == ECONNRESET);
}

static void dispatch_explicit(struct acceptor *acceptor, int descriptor,
                              const struct sockaddr *from)
{
    struct endpoint peer = {0};
    bool has_peer = from->sa_family == AF_UNIX || endpoint_from_socket_address(from, &peer);
    bool is_unwanted = has_peer && is_wrong_user(acceptor, descriptor, &peer);
    /* A closed socket has no user any more, so this may be the owner's probe of the port. */
    if (!has_peer || (is_unwanted && has_left_in_silence(descriptor)))
        descriptor_close(&descriptor);
    else
        arrival_give(next_worker(acceptor->proxy), descriptor, &peer.address, is_unwanted);
}

struct diverted {
    const struct gate *gate;
    int descriptor;
};

static void take_diverted(struct worker *worker, const void *message)
{
    const struct diverted *diverted = message;
    client_accept_diverted(worker, diverted->descriptor, diverted->gate);
}

static void dispatch(struct acceptor *acceptor, int descriptor, const struct sockaddr *from)
{
    struct proxy *proxy = acceptor->proxy;
    enum listener_kind kind = acceptor->listener.kind;
    if (kind == LISTENER_PROXY || kind == LISTENER_OWN_PROXY)
        dispatch_explicit(acceptor, descriptor, from);
    else if (kind == LISTENER_TRANSPARENT)
        worker_give(next_worker(proxy), client_accept_transparent, descriptor);
    else if (refused_ports_admit(&acceptor->refused, descriptor))
        worker_post(next_worker(proxy), take_diverted,
                    &(struct diverted){acceptor->gate, descriptor}, sizeof(struct diverted));
}

static void on_resets(struct watch *watch)
{
    struct acceptor *acceptor = CONTAINER_OF(watch, struct acceptor, readable);
    refused_ports_read(&acceptor->refused, acceptor->listener.descriptor);
}

static void on_readable(struct watch *watch)
{
    struct acceptor *acceptor = CONTAINER_OF(watch, struct acceptor, readable);
    struct sockaddr_storage from = {0};
    socklen_t length = sizeof from;
    int descriptor = accept4(acceptor->listener.descriptor, (struct sockaddr *)&from, &length,
                             SOCK_NONBLOCK | SOCK_CLOEXEC);
    descriptor = descriptor_unless_last(descriptor);
    if (descriptor >= 0) {
        dispatch(acceptor, descriptor, (struct sockaddr *)&from);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        watch_stop(watch);
        timer_set(&acceptor->rest, REST);
    }
}

static void on_rested(struct timer *timer)
{
    watch_start(&CONTAINER_OF(timer, struct acceptor, rest)->readable);
}

bool acceptor_add(struct proxy *proxy, struct listener listener, struct error *error)
{
    struct acceptor *acceptor = allocate(sizeof *acceptor);
    acceptor->proxy = proxy;
    acceptor->listener = listener;
    struct link *latest = proxy->process.gates.last;
    acceptor->gate = latest ? CONTAINER_OF(latest, struct gate, link) : NULL;
    acceptor->refused = (struct refused_ports){.proxy = proxy, .gate = acceptor->gate};
    list_append(&proxy->acceptors, &acceptor->link);
    acceptor->owner = geteuid();
    bool needs_table = listener.kind == LISTENER_OWN_PROXY;
    acceptor->socket_table = needs_table ? peer_user_open_table(error) : -1;
    return !needs_table || acceptor->socket_table >= 0;
}

/* The first listener of a gate keeps them for all. */
static struct dns_names *names_behind(struct proxy *proxy, const struct gate *gate)
{
    struct link *link = proxy->acceptors.first;
    while (CONTAINER_OF(link, struct acceptor, link)->gate != gate)
        link = link->next;
    return &CONTAINER_OF(link, struct acceptor, link)->names;
}

void acceptors_start(struct proxy *proxy)
{
    struct loop *loop = proxy->process.workers[0]->loop;
    LIST_EACH (link, &proxy->acceptors) {
        struct acceptor *acceptor = CONTAINER_OF(link, struct acceptor, link);
        int descriptor = acceptor->listener.descriptor;
        struct dns_zone zone = {proxy->gateway, proxy_addresses(proxy, acceptor->gate),
                                refused_ports_assign, &acceptor->refused};
        acceptor->refused.names = names_behind(proxy, acceptor->gate);
        if (acceptor->listener.kind == LISTENER_DNS_UDP) {
            acceptor->stub = dns_stub_serve_udp(loop, descriptor, &zone);
        } else if (acceptor->listener.kind == LISTENER_DNS_TCP) {
            acceptor->stub = dns_stub_serve_tcp(loop, descriptor, &zone);
        } else if (acceptor->listener.kind == LISTENER_RESETS) {
            watch_init(&acceptor->readable, loop, descriptor, WATCH_READ, on_resets);
            watch_start(&acceptor->readable);
        } else {
            timer_init(&acceptor->rest, loop, on_rested);
            watch_init(&acceptor->readable, loop, descriptor, WATCH_READ, on_readable);
            watch_start(&acceptor->readable);
        }
    }
}

void acceptors_close(struct proxy *proxy)
{
    LIST_EACH (link, &proxy->acceptors) {
        struct acceptor *acceptor = CONTAINER_OF(link, struct acceptor, link);
        /* A refused connection is often the last thing that a command does. */
        if (acceptor->listener.kind == LISTENER_RESETS && acceptor->refused.names)
            refused_ports_read(&acceptor->refused, acceptor->listener.descriptor);
    }
    for (struct link *link = NULL; (link = list_shift(&proxy->acceptors));) {
        struct acceptor *acceptor = CONTAINER_OF(link, struct acceptor, link);
        dns_names_free(&acceptor->names);
        watch_stop(&acceptor->readable);
        timer_cancel(&acceptor->rest);
        descriptor_close(&acceptor->socket_table);
        if (acceptor->stub)
            dns_stub_free(acceptor->stub);
        else
            descriptor_close(&acceptor->listener.descriptor);
        free(acceptor);
    }
}
