/*
 * The sandbox's DNS server. It forwards nothing and keeps no table: every name has the gateway's
 * address, and every other type of query an empty answer.
 */
#pragma once

#include "config/address.h"
#include "lib/base/buffer.h"
#include "lib/net/loop.h"

/* A longer datagram is a format error, and a longer query over TCP ends its connection. */
#define DNS_QUERY_LIMIT 1232
/* Further TCP clients wait in the listener's backlog. */
#define DNS_CONNECTION_LIMIT 64

/* Adds the reply to one query. False if the query deserves none. `gateway` is IPv4. No I/O. */
MUST_CHECK bool dns_stub_answer(struct slice query, const struct address *gateway,
                                struct buffer *reply);

struct dns_stub;

/* Takes a bound UDP socket or a listening TCP socket, non-blocking and IPv4, and answers on it. */
struct dns_stub *dns_stub_serve_udp(struct loop *loop, int descriptor,
                                    const struct address *gateway);
struct dns_stub *dns_stub_serve_tcp(struct loop *loop, int descriptor,
                                    const struct address *gateway);
void dns_stub_free(struct dns_stub *stub);
