#include "proxy/acceptor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "proxy/client.h"
#include "proxy/dns_stub.h"

enum {
    REST = 100, /* milliseconds, after running out of descriptors or memory */
};

struct acceptor {
    struct link link;
    struct proxy *proxy;
    struct listener listener;
    struct dns_stub *stub; /* owns the descriptor, if there is one */
    struct watch readable;
    struct timer rest;
};

static void on_readable(struct watch *watch)
{
    struct acceptor *acceptor = CONTAINER_OF(watch, struct acceptor, readable);
    struct proxy *proxy = acceptor->proxy;
    int descriptor =
        accept4(acceptor->listener.descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor >= 0) {
        bool explicit = acceptor->listener.kind == LISTENER_PROXY;
        struct worker *worker =
            proxy->role.workers[proxy->next_worker++ % proxy->role.worker_count];
        worker_give(worker, explicit ? client_accept_explicit : client_accept_transparent,
                    descriptor);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        watch_stop(watch);
        timer_set(&acceptor->rest, REST);
    }
}

static void on_rested(struct timer *timer)
{
    watch_start(&CONTAINER_OF(timer, struct acceptor, rest)->readable);
}

void acceptor_add(struct proxy *proxy, struct listener listener)
{
    struct acceptor *acceptor = allocate(sizeof *acceptor);
    acceptor->proxy = proxy;
    acceptor->listener = listener;
    list_append(&proxy->acceptors, &acceptor->link);
}

void acceptors_start(struct proxy *proxy)
{
    struct loop *loop = proxy->role.workers[0]->loop;
    LIST_EACH (link, &proxy->acceptors) {
        struct acceptor *acceptor = CONTAINER_OF(link, struct acceptor, link);
        int descriptor = acceptor->listener.descriptor;
        if (acceptor->listener.kind == LISTENER_DNS_UDP) {
            acceptor->stub = dns_stub_serve_udp(loop, descriptor, &proxy->gateway);
        } else if (acceptor->listener.kind == LISTENER_DNS_TCP) {
            acceptor->stub = dns_stub_serve_tcp(loop, descriptor, &proxy->gateway);
        } else {
            timer_init(&acceptor->rest, loop, on_rested);
            watch_init(&acceptor->readable, loop, descriptor, WATCH_READ, on_readable);
            watch_start(&acceptor->readable);
        }
    }
}

void acceptors_close(struct proxy *proxy)
{
    for (struct link *link = NULL; (link = list_shift(&proxy->acceptors));) {
        struct acceptor *acceptor = CONTAINER_OF(link, struct acceptor, link);
        watch_stop(&acceptor->readable);
        timer_cancel(&acceptor->rest);
        if (acceptor->stub)
            dns_stub_free(acceptor->stub);
        else
            descriptor_close(&acceptor->listener.descriptor);
        free(acceptor);
    }
}
