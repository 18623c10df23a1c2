/*
 * Where a request goes. A CONNECT authority, an SNI, a Host field and an absolute target all pass
 * through destination_parse(), and nothing after it reads the original text.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/refusal.h"
#include "lib/url/address.h"

enum scheme {
    SCHEME_HTTPS,
    SCHEME_HTTP,
    SCHEME_TLS, /* not decrypted */
    SCHEME_TCP, /* raw bytes */
    SCHEME_COUNT,
};

#define HOST_LIMIT 253

struct destination {
    enum scheme scheme;
    uint16_t port;
    bool port_was_written;  /* no part of its identity: signed requests need Host as it was */
    struct address address; /* if the host is a literal; else its family is ADDRESS_NONE */
    uint8_t host_length;
    char host[HOST_LIMIT + 1]; /* canonical and NUL-terminated; IPv6 in brackets */
};

const char *scheme_name(enum scheme scheme);
/* 0 for tcp, which has none. */
uint16_t scheme_default_port(enum scheme scheme);
/* Whether it is that of HTTP or HTTPS, which a sandbox serves on every address. */
static inline bool port_is_web(uint16_t port)
{
    return port == 80 || port == 443;
}
/* Ignores case. */
MUST_CHECK bool scheme_parse(struct slice name, enum scheme *scheme);

static inline bool scheme_is_tunnel(enum scheme scheme)
{
    return scheme == SCHEME_TLS || scheme == SCHEME_TCP;
}

/* Splits host[:port] and checks only the port, which is 0 if none is written. */
MUST_CHECK bool authority_split(struct slice authority, struct slice *host, uint16_t *port);

/* Reads host[:port]. Gives REFUSAL_NONE, REFUSAL_USERINFO or REFUSAL_MALFORMED. */
MUST_CHECK enum refusal destination_parse(enum scheme scheme, struct slice authority,
                                          struct destination *destination);
void destination_from_endpoint(enum scheme scheme, const struct endpoint *endpoint,
                               struct destination *destination);

static inline struct slice destination_host(const struct destination *destination)
{
    return (struct slice){destination->host, destination->host_length};
}

/* Compares scheme, host and port. */
bool destination_equal(const struct destination *a, const struct destination *b);

struct destination_key {
    char bytes[4 + HOST_LIMIT];
};

/* The same three and the caller's `kind`, as the key of a table. The slice points into `key`. */
struct slice destination_key(const struct destination *destination, uint8_t kind,
                             struct destination_key *key);

/* Adds the host, and the port if it was written or is not the scheme's own. */
void destination_write_authority(const struct destination *destination, struct buffer *output);
