/*
 * The broker: the only process that holds secrets and the CA key. It believes nothing that the
 * proxy says, judges each request again, and talks only to hosts that have a secret bound.
 */
#pragma once

#include "broker/login.h"
#include "broker/mint.h"
#include "broker/secret_cache.h"
#include "broker/signer.h"
#include "credentials/store/store.h"
#include "worker/child_process.h"

struct broker {
    struct role role;
    struct signer signer;
};

struct broker_worker {
    struct worker worker;
    struct authority *authority;
};

struct broker_edition {
    struct edition edition;
    uint8_t (*entry_keys)[STORE_KEY_SIZE]; /* by secret, in locked memory; null without a store */
    struct keyring *keyring;               /* the newest; null until a secret has been loaded */
    secret_set reread;                     /* files that are being given a second look */
    uint32_t answers[POLICY_SECRET_LIMIT]; /* how many the supervisor has sent */
};

struct broker_realm {
    struct realm realm;
    struct supply supply;
    struct login login;
    struct mint_budgets budgets;
};

static inline struct broker *broker_of(const struct worker *worker)
{
    return CONTAINER_OF(worker->role, struct broker, role);
}

static inline struct broker_edition *broker_edition_of(struct edition *edition)
{
    return CONTAINER_OF(edition, struct broker_edition, edition);
}

static inline struct supply *supply_of(struct realm *realm)
{
    return &CONTAINER_OF(realm, struct broker_realm, realm)->supply;
}

int broker_main(int argc, char **argv);
