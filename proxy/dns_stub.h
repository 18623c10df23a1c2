/*
 * The sandbox's DNS server. It forwards nothing: every name has a made-up address that leads to the
 * proxy, and every other type of query has an empty answer.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/loop.h"
#include "policy/policy.h"

/* A longer datagram is a format error, and a longer query over TCP ends its connection. */
#define DNS_QUERY_LIMIT 1232
/* Further TCP clients wait in the listener's backlog. */
#define DNS_CONNECTION_LIMIT 64

struct dns_zone {
    struct address gateway;      /* IPv4 */
    const struct policy *policy; /* for its tcp:// hosts; or null */
    /* The address of any other name. If this is null, they all have the gateway's. */
    struct address (*assign)(void *context, struct slice name);
    void *context;
};

/* Adds the reply to one query. False if the query deserves none. No I/O. */
MUST_CHECK bool dns_zone_answer(const struct dns_zone *zone, struct slice query,
                                struct buffer *reply);
/* The same, with one address for every name. */
MUST_CHECK bool dns_stub_answer(struct slice query, const struct address *gateway,
                                struct buffer *reply);

struct dns_stub;

/* Takes a bound UDP socket or a listening TCP socket, non-blocking and IPv4, and answers on it. */
struct dns_stub *dns_stub_serve_udp(struct loop *loop, int descriptor, const struct dns_zone *zone);
struct dns_stub *dns_stub_serve_tcp(struct loop *loop, int descriptor, const struct dns_zone *zone);
void dns_stub_free(struct dns_stub *stub);
