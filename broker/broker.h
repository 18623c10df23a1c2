/*
 * The broker: the only process that holds secrets and the CA key. It believes nothing that the
 * proxy says, judges each request again, and talks only to hosts that have a secret bound.
 */
#pragma once

#include "broker/mint.h"
#include "broker/vault.h"
#include "ca/authority.h"
#include "role/role.h"

struct broker {
    struct role role;
    struct vault *vault;
    struct authority_files authority_files;
    struct authority *authority;
};

struct broker_worker {
    struct worker worker;
    struct mint_budgets budgets;
};

static inline struct broker *broker_of(const struct worker *worker)
{
    return CONTAINER_OF(worker->role, struct broker, role);
}

int broker_main(int argc, char **argv);
