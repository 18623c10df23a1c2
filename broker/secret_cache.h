/*
 * Keeps a policy context's secrets fresh. Nothing is polled: a use of an ageing value asks the
 * supervisor to fetch it again, and the first worker reads the answer and gives every worker a new
 * keyring.
 */
#pragma once

#include "broker/keyring.h"
#include "ipc/control.h"
#include "worker/worker.h"

/* In milliseconds. It goes on while the machine sleeps, as a token's clock does. */
uint64_t clock_with_sleep(void);

/* On that clock. */
struct freshness {
    uint64_t refresh_at;
    uint64_t expires_at;
    uint64_t trusted_until; /* no 401 renews it before then */
    uint64_t renewed_at;    /* the cache's `update_count` when the value came */
    uint32_t answers;       /* how many the supervisor has sent */
    bool asked;
    bool doubted; /* an origin answered 401, so requests wait for the next answer */
    bool failed;  /* the last answer was not a value */
};

/* One per policy context. */
struct secret_cache {
    uint32_t generation;
    struct keyring *keyring; /* null until a secret has been loaded */
    struct freshness freshness[POLICY_SECRET_LIMIT];
    uint64_t update_count;
    struct list waits;
};

/* It lives in its owner, who may remove the link to stop waiting. */
struct secret_cache_wait {
    struct link link;
    secret_set missing;
    void (*ready)(struct secret_cache_wait *wait);
};

/* Those of `secrets` whose value may not be used as it is. */
secret_set secret_cache_find_expired(const struct secret_cache *secret_cache, secret_set secrets);
/* Those of `secrets` that have expired and whose source failed when last asked. */
secret_set secret_cache_find_failed(const struct secret_cache *secret_cache, secret_set secrets);

/* Asks for those of `secrets` that are due, and returns the expired ones that are on their way. */
secret_set secret_cache_refresh(struct secret_cache *secret_cache, secret_set secrets);
/* Asks for a new value, unless one has come since `update_count` or this was done a moment ago. */
void secret_cache_doubt(struct secret_cache *secret_cache, size_t index, uint64_t update_count);
/* Calls back once each of `missing` has had an answer, good or bad. */
void secret_cache_await(struct secret_cache *secret_cache, secret_set missing,
                        struct secret_cache_wait *wait);

/* On the first worker's thread: takes an answer, and tells the supervisor how it went. */
void secret_cache_receive(struct policy_version *version, const struct control_message *message);
