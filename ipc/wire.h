/*
 * Many exchanges over one Unix stream between a proxy worker and a broker worker. Each exchange has
 * its own credit, so the stream itself is always read and a stalled download blocks nobody.
 *
 * Neither side trusts the other. A message that is not valid HTTP ends its exchange; any other
 * breach ends the wire.
 */
#pragma once

#include "ipc/frame.h"
#include "lib/net/loop.h"

#define WIRE_EXCHANGE_LIMIT 16384
/*
 * Bytes that may be on their way in one direction of an exchange before its source is paused. A
 * narrow source is paused at HTTP_NARROW_WINDOW.
 */
#define WIRE_WINDOW HTTP_WIDE_WINDOW

struct wire;

struct wire_owner {
    void *context;
    /* The broker's: gives the end that takes the request. Null in the proxy. */
    struct http_end *(*accept)(void *context, const struct opening *opening);
    /* The wire has ended, and the owner frees it. `breach` is null if the peer only went away. */
    void (*ended)(void *context, const char *breach);
};

/* Takes a non-blocking socket. */
struct wire *wire_new(struct loop *loop, int descriptor, struct wire_owner owner);
/* Closes every open exchange: in the proxy, with broker-down. Takes null. */
void wire_free(struct wire *wire);

/*
 * The proxy's: an end for one request, which the caller links at once. Null if overloaded. `sent`
 * is called with the caller's own end for each wire_report_sent().
 */
struct http_end *wire_open(struct wire *wire, const struct opening *opening,
                           void (*sent)(struct http_end *end));
/* The broker's, with the end that it gave to the wire: the request has left for the origin. */
void wire_report_sent(struct http_end *end);
