/*
 * Turns a name into addresses: from the hosts file, else a bounded cache, else DNS. Everyone who
 * wants a name at the same time shares one look-up. The addresses have not been put to the guard.
 */
#pragma once

#include "lib/net/address_set.h"
#include "lib/net/loop.h"
#include "lib/url/destination.h"
#include "policy/policy.h"

/* Look-ups in flight. One more is refused as overloaded. */
#define LOOKUP_LIMIT 256

struct resolver;

struct answer {
    struct address_set addresses;
    bool complete;        /* if not, one family is late, and a complete answer will follow */
    enum refusal refusal; /* if complete and empty: dns-failed or overloaded */
    const char *detail;   /* with a refusal: a fixed clause */
};

/* Lives in its owner, who sets `answered`. A later answer begins with the earlier addresses. */
struct resolution {
    struct link link;
    uintptr_t asker; /* see resolver_share() */
    bool may_search; /* a name of one label is first tried under resolv.conf's search domains */
    void (*answered)(struct resolution *resolution, const struct answer *answer);
};

/* Reads system files, so it comes before confinement. */
MUST_CHECK struct resolver *resolver_new(struct loop *loop, const struct policy *policy,
                                         struct error *error);
/* Every resolution must be complete or cancelled. Takes null. */
void resolver_free(struct resolver *resolver);

/*
 * Takes the present text of resolv.conf, unless `upstream.dns` replaces that file. If it has
 * changed, the cache is emptied and open look-ups start again.
 */
void resolver_follow(struct resolver *resolver, struct slice text);

/* Allows LOOKUP_LIMIT look-ups for each channel, of which each `asker` gets its fair share. */
void resolver_share(struct resolver *resolver, size_t channels);

/* May call back before it returns. The callback must not call into the resolver. */
void resolution_start(struct resolver *resolver, const struct destination *destination,
                      struct resolution *resolution);
/* Does nothing to one that is complete. The look-up goes on, and fills the cache. */
void resolution_cancel(struct resolution *resolution);
