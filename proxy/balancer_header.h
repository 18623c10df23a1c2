/*
 * The PROXY protocol, versions 1 and 2: the header in which a balancer names its client. Sections
 * are those of HAProxy's doc/proxy-protocol.txt. No I/O.
 */
#pragma once

#include "lib/url/address.h"

enum {
    BALANCER_HEADER_LIMIT = 4096, /* version 2 allows 64 KiB, but a header fits in one segment */
};

enum balancer_result {
    BALANCER_INCOMPLETE, /* so all of the input is header, and it is shorter than the limit */
    BALANCER_MALFORMED,
    BALANCER_COMPLETE,
};

struct balancer_header {
    size_t length;
    /* ADDRESS_NONE for LOCAL, UNKNOWN, and anything but TCP. A mapped address comes out as IPv4. */
    struct address client;
};

/* Reads the header at the start of `input`. What follows it has no effect on the result. */
MUST_CHECK enum balancer_result balancer_header_parse(struct slice input,
                                                      struct balancer_header *header);
