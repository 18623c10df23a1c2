/*
 * The broker: the only process that holds secrets. It believes nothing that the
 * proxy says, judges each request again, and talks only to hosts that have a secret bound.
 */
#pragma once

#include "broker/secret_cache.h"
#include "worker/child_process.h"

struct broker_version {
    struct policy_version version;
    struct keyring *keyring;               /* the newest; null until a secret has been loaded */
    secret_set loaded;                     /* the last answer for each of these was a value */
    secret_set reread;                     /* files that are being given a second look */
    uint32_t answers[POLICY_SECRET_LIMIT]; /* how many the supervisor has sent */
};

/* One for each policy context. Only the first worker's are used. {0} has no channel. */
struct login_server {
    struct watch channel;
    struct secret_cache_wait fresh;
};

struct broker_policy_context {
    struct policy_context policy_context;
    struct secret_cache secret_cache;
    struct login_server login;
};

static inline struct broker_version *broker_version_of(struct policy_version *version)
{
    return CONTAINER_OF(version, struct broker_version, version);
}

static inline struct secret_cache *secret_cache_of(struct policy_context *policy_context)
{
    return &CONTAINER_OF(policy_context, struct broker_policy_context, policy_context)
                ->secret_cache;
}

/* Takes the descriptor, in place of any earlier one. */
void login_server_attach(struct policy_context *context, int channel);
void login_server_detach(struct login_server *server);

int broker_main(void);
