/*
 * Fetches secrets for the broker without reading them: opens a file or the store, or runs a helper,
 * and delivers a descriptor.
 */
#pragma once

#include "lib/net/loop.h"
#include "policy/policy.h"

struct sources;

/* Shared by all policies, so that the store is unlocked once. */
struct store_access {
    int key; /* -1 until a policy needs it; the owner closes it */
    bool may_prompt;
};

struct sources_owner {
    void *context;
    /* The descriptor lasts for the call; or it is -1, and `problem` says why. */
    void (*deliver)(void *context, size_t index, int descriptor, const char *problem);
    void (*warn)(void *context, const char *text);
    /* The connector's end of a token helper's channel. It stays the caller's. */
    void (*introduce)(void *context, int channel);
};

/* `policy_file` is for our own helpers. It, the policy and `store` outlive the result. */
MUST_CHECK struct sources *sources_new(struct loop *loop, const struct policy *policy,
                                       int policy_file, struct store_access *store,
                                       struct sources_owner owner, struct error *error);
/* Whether no fetch is under way, so that freeing need not wait. Takes null. */
bool sources_are_idle(const struct sources *sources);
/* Runs the loop until no helper is left. Takes null. */
void sources_free(struct sources *sources);

/* The store's key, to be passed on unread; -1 if the policy does not use the store. */
int sources_store_key(const struct sources *sources);

/* Delivers once, perhaps before it returns. Joins a fetch of that secret that is under way. */
void sources_fetch(struct sources *sources, size_t index);
