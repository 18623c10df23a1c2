/* How long a connection may take over each of its steps. */
#pragma once

#include <stdint.h>

/* In milliseconds. */
struct timeouts {
    uint32_t connect; /* to resolve, connect and shake hands with an origin */
    uint32_t head;    /* for a client to shake hands, or to send a head that it has begun */
    uint32_t reply;   /* of silence in both directions during an exchange */
    uint32_t idle;    /* between exchanges, for client and pooled connections */
    uint32_t ask;     /* for the operator to answer; 0 without ask rules */
};
