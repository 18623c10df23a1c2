/*
 * Works out the one destination of a request. A CONNECT authority, an SNI, the dialled port, an
 * absolute target and Host may each name it, and all that are present must agree. No I/O.
 */
#pragma once

#include "lib/http/end.h"
#include "policy/decision.h"

/* What a client's connection says about where its requests go. */
struct route {
    enum route_kind {
        ROUTE_PROXY, /* nothing: each request has an absolute target, or is a CONNECT */
        ROUTE_PORT,  /* the scheme and the port; the host is only the address that was dialled */
        ROUTE_FIXED, /* all of it */
    } kind;
    struct destination destination;
    bool contradicted;              /* its CONNECT and its SNI disagree */
    struct tenant *tenant;          /* whose they are, or null; the connection holds a reference */
    struct connection_slot *slot;   /* the connection's, or null */
    char client[ADDRESS_TEXT_SIZE]; /* where it comes from, for the log; or empty */
};

/* From now on, every request goes there. */
void route_fix(struct route *route, const struct destination *destination);

/*
 * Sets `destination` and puts the head's target into origin form, using `arena` if need be. With a
 * failure, `destination` is set only if the request did name a valid one.
 */
MUST_CHECK struct failure route_request(const struct route *route, struct http_head *head,
                                        struct arena *arena, struct destination *destination);

/* The same for a CONNECT. Its scheme is a guess from the port until the client speaks. */
MUST_CHECK struct failure route_connect(const struct route *route, const struct http_head *head,
                                        struct destination *destination);

/*
 * Whether to go on with a CONNECT or a SOCKS5 request. If a tcp:// rule decides it, the scheme
 * becomes SCHEME_TCP, and the tunnel gives the answer.
 */
MUST_CHECK bool route_admit(const struct policy *policy, struct destination *destination);

/* Applies a ClientHello's server name, which may be empty, and gives the name to certify. */
MUST_CHECK struct failure route_secure(struct route *route, struct slice server_name,
                                       struct destination *name);
