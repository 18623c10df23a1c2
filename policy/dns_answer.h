/* The made-up answers of the sandbox's DNS server (RFC 1035 section 4.1). */
#pragma once

#include "lib/base/buffer.h"
#include "policy/policy.h"

/* A longer datagram is a format error, and a longer query over TCP ends its connection. */
#define DNS_QUERY_LIMIT 1232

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

/* Whether the address stands for names, and is no host's real one. */
bool dns_names_cover(const struct address *gateway, const struct address *address);
