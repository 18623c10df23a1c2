/*
 * The captured credentials, in locked memory. All of the broker's workers share the table, and it
 * knows policies, captures and secrets by name, so it outlasts reloads.
 *
 * A value is used only by the tenant that got it, and is scrubbed from the replies of all of the
 * policy's tenants. Nothing that is still valid makes way for a new value, or an agent could have
 * a value forgotten and then echoed.
 */
#pragma once

#include <stdatomic.h>

#include "broker/capture/reply.h"
#include "broker/scrub/scrubber.h"
#include "lib/base/list.h"

/* Tenants divide these by the rule of lib/base/fair.h, so one alone gets half. */
#define CAPTURED_POLICY_LIMIT 2048
#define CAPTURED_MEMORY_LIMIT ((size_t)64 * 1024 * 1024) /* or half of `ulimit -l`, if less */

#define LEAST_SEARCHED 8 /* a shorter value would match innocent text */

/* To whom values were issued, and how. */
struct issue {
    struct slice policy;
    struct slice sandbox;
    struct slice endpoint; /* the request's URL, without its query */
    struct slice issuers;  /* the names of the secrets that got them, with commas between */
};

/* Whoever holds one may read all but the private members. They never change. */
struct captured {
    struct issue issue;
    struct slice capture; /* its key */
    bool is_refresh;
    bool is_aws;
    bool is_withheld;
    bool has_href;       /* see captured_placeholder_at() */
    struct slice url;    /* or empty */
    struct slice header; /* a further place for it; or empty */
    struct slice value;
    struct slice placeholder; /* it ends with its id */

    /* Private. */
    atomic_size_t references;
    _Atomic uint64_t expires_at;
    struct link link;
    size_t searched; /* so much of the value's end is scrubbed */
    size_t cost;
    uint64_t last_reply; /* the number of the latest that gave it */
    char *memory;
    uint8_t href_key[16];
    struct arena arena;
};

struct captured_scrubber {
    atomic_size_t references;
    struct scrubber *scrubber; /* its hits are CAPTURED_SECRET */
};

/* Keeps all of the values that have no placeholder yet and gives them one, or else keeps none. */
MUST_CHECK bool captured_add(const struct issue *issue, struct minted *minted, size_t count,
                             struct arena *arena, struct error *error);

/* It takes no lock, so a broker that has captured nothing pays next to nothing. */
bool captured_is_empty(void);

/* Null if it has expired, or is not this tenant's. The caller releases it. */
struct captured *captured_find(const struct issue *tenant, struct slice id);
void captured_release(struct captured *captured);
/*
 * Its placeholder for a request to this URL. If it `has_href`, that begins with a MAC of the URL,
 * so a token that a reply gives for many URLs is kept once, and yet goes to no other.
 */
struct slice captured_placeholder_at(const struct captured *captured,
                                     const struct destination *destination, struct slice target,
                                     struct arena *arena);
/* Another has taken its place, so it expires soon. */
void captured_retire(struct captured *captured);
/* The policy's captures by which this tenant has a refresh token from this endpoint. */
capture_set captured_find_endpoint(const struct issue *issue, const struct policy *policy);

/* Null if the policy has no values. The caller releases it, and soon: every new value replaces it.
 */
struct captured_scrubber *captured_scrubber_hold(struct slice policy);
/* Takes null. */
void captured_scrubber_release(struct captured_scrubber *scrubber);

/* When the workers have stopped. */
void captured_free_all(void);
