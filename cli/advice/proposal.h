/*
 * Turns observed requests into narrow rules for the operator to consider. All that is observed may
 * be hostile: no text in it acts as a wildcard, as YAML or on a terminal, hosts are never folded,
 * and memory is bounded. No I/O.
 */
#pragma once

#include "lib/base/buffer.h"

/* Of pairs of a destination and a method. Requests that need more are only counted. */
#define PROPOSAL_USE_LIMIT 512

#define PROPOSAL_OPERATION_LIMIT 256

struct observation {
    struct slice method;
    struct slice scheme;
    struct slice host;
    uint16_t port;
    struct slice path; /* without the query */
    bool has_body;
    bool is_websocket;
    struct slice operations; /* each on a line */
    struct slice secrets;    /* that its rule must bind, separated by commas */
};

struct proposal;

struct proposal *proposal_new(void);
/* Takes null. */
void proposal_free(struct proposal *proposal);

/* Keeps none of the observation's text. One with no valid destination is ignored. */
void proposal_add(struct proposal *proposal, const struct observation *observation);
/* The same for a request whose URL needs no new rule. */
void proposal_add_operations(struct proposal *proposal, const struct observation *observation);

/*
 * Adds a policy in YAML: an `allow` list and rules for operations, with warnings and what it leaves
 * out as comments. All of it is printable ASCII. Adds nothing if nothing was observed.
 */
void proposal_write(struct proposal *proposal, struct buffer *yaml);
