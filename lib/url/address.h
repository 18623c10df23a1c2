/* IP addresses and ranges, and the classes that the address guard sorts them into. */
#pragma once

#include "lib/base/slice.h"

enum address_family {
    ADDRESS_NONE,
    ADDRESS_IPV4,
    ADDRESS_IPV6,
};

/* In network order. IPv4 uses the first four bytes, and the rest are zero. */
struct address {
    enum address_family family;
    uint8_t bytes[16];
};

struct address_range {
    struct address first;
    unsigned prefix_length;
};

struct endpoint {
    struct address address;
    uint16_t port;
};

enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,   /* refused unless upstream.private opens it for the name */
    ADDRESS_FORBIDDEN, /* link-local or cloud metadata: never opened */
};

#define ADDRESS_TEXT_SIZE 46

extern const struct address loopback_ipv4;
extern const struct address loopback_ipv6;

/* A canonical dotted quad, or IPv6 with neither brackets nor zone. */
MUST_CHECK bool address_parse(struct slice text, struct address *address);
/* RFC 5952, without brackets. The result points into `text`. */
struct slice address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
bool address_equal(const struct address *a, const struct address *b);
bool address_is_loopback(const struct address *address);

/* The IPv4 address inside a mapped, NAT64 or 6to4 address; any other address as it is. */
struct address address_unwrap(const struct address *address);
/* The same for a mapped address alone: the only kind that proves an IPv4 sender. */
struct address address_unmap(const struct address *address);
/* Where a connection to it arrives: unmapped, and Linux takes 0.0.0.0 and :: as loopback. */
struct address address_as_dialled(const struct address *address);
/* Unwraps first. */
enum address_class address_classify(const struct address *address);

/* ADDRESS/BITS, or one address. */
MUST_CHECK bool address_range_parse(struct slice text, struct address_range *range,
                                    struct error *error);
bool address_range_contains(const struct address_range *range, const struct address *address);

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);
/* ADDRESS:PORT or [IPV6]:PORT. */
struct endpoint_text {
    char text[ADDRESS_TEXT_SIZE + sizeof "[]:65535"];
};
struct endpoint_text endpoint_format(const struct endpoint *endpoint);
/* ADDRESS, ADDRESS:PORT or [IPV6]:PORT. With a `default_port` of 0 the port is required. */
MUST_CHECK bool endpoint_parse(struct slice text, uint16_t default_port, struct endpoint *endpoint,
                               struct error *error);
