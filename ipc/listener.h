/* A socket that the supervisor has opened for the proxy to serve. */
#pragma once

enum listener_kind {
    LISTENER_PROXY,       /* TCP or Unix: clients know that they speak to a proxy */
    LISTENER_OWN_PROXY,   /* the same, for keyhole's own user and root alone */
    LISTENER_TRANSPARENT, /* TCP: clients believe that they speak to the origin */
    LISTENER_DNS_UDP,
    LISTENER_DNS_TCP,
    LISTENER_DIVERTED, /* TCP: as transparent, but nftables has sent every port here */
    LISTENER_RESETS,   /* raw: the kernel's answers to connections that nothing listens for */
    LISTENER_KIND_COUNT,
};

struct listener {
    enum listener_kind kind;
    int descriptor; /* non-blocking */
};
