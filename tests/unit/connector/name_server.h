/* A stand-in DNS server on the test's own loop, for UDP and TCP. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/loop.h"

struct zone_entry {
    const char *name;      /* null ends the zone; a name that is not in it does not exist */
    const char *addresses; /* separated by spaces */
    uint32_t ttl;
    bool aliased; /* the addresses are behind a CNAME */
    uint32_t alias_ttl;
    bool truncated; /* over UDP */
    bool garbled;
    bool fails;
};

struct name_server {
    const struct zone_entry *zone;
    bool ignores_ipv4; /* gives no reply to questions for A */
    bool ignores_ipv6;
    unsigned questions;
    unsigned connections;
    unsigned misses; /* questions about names outside the zone */

    struct loop *loop;
    struct watch datagrams;
    struct watch listener;
    struct watch stream;
};

/* `where` is ADDRESS:PORT. */
void name_server_start(struct name_server *server, struct loop *loop, const char *where,
                       const struct zone_entry *zone);
void name_server_stop(struct name_server *server);
