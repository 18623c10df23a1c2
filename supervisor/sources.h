/*
 * Fetches secrets for the broker without reading them: opens a file or runs a helper, and delivers
 * a descriptor.
 */
#pragma once

#include "lib/net/loop.h"
#include "policy/policy.h"
#include "supervisor/store_reader.h"

struct sources;

struct sources_owner {
    void *context;
    /*
     * The descriptor lasts for the call. Otherwise it is -1, and `problem` says why, or is null if
     * the stored value that was last delivered still stands.
     */
    void (*deliver)(void *context, size_t index, int descriptor, const char *problem);
    void (*warn)(void *context, const char *text);
    /* The connector's end of a token helper's channel. It stays the caller's. */
    void (*introduce)(void *context, int channel);
};

/* `policy_file` is for our own helpers. It, the policy and `store` outlive the result. */
MUST_CHECK struct sources *sources_new(struct loop *loop, const struct policy *policy,
                                       int policy_file, struct store_reader *store,
                                       struct sources_owner owner, struct error *error);
/* Whether no fetch is under way, so that freeing need not wait. Takes null. */
bool sources_are_idle(const struct sources *sources);
/* Runs the loop until no helper is left. Takes null. */
void sources_free(struct sources *sources);

/* Delivers once, perhaps before it returns. Joins a fetch of that secret that is under way. */
void sources_fetch(struct sources *sources, size_t index);
/* The broker does not have the last value, so the next fetch must deliver one. */
void sources_forget(struct sources *sources, size_t index);
