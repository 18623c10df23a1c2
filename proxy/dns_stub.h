/*
 * The sandbox's DNS server. It forwards nothing: every name has a made-up address that leads to the
 * proxy, and every other type of query has an empty answer.
 */
#pragma once

#include "lib/net/loop.h"
#include "policy/dns_answer.h"

/* Further TCP clients wait in the listener's backlog. */
#define DNS_CONNECTION_LIMIT 64

struct dns_stub;

/* Takes a bound UDP socket or a listening TCP socket, non-blocking and IPv4, and answers on it. */
struct dns_stub *dns_stub_serve_udp(struct loop *loop, int descriptor, const struct dns_zone *zone);
struct dns_stub *dns_stub_serve_tcp(struct loop *loop, int descriptor, const struct dns_zone *zone);
void dns_stub_free(struct dns_stub *stub);
