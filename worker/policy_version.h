/*
 * The policies that a role has been given. Each loading of a policy is an edition, with a
 * generation of its own, and every worker has a realm for it (worker/policy_context.h). An edition
 * is staged, then in force, then retired; it is freed once its last realm has gone.
 *
 * All of this runs on the first worker's thread. Other threads only read an edition's policy.
 */
#pragma once

#include <openssl/ssl.h>

#include "ipc/control.h"
#include "lib/base/list.h"

struct role;

/* The role's own edition may be longer, and start with this. */
struct edition {
    struct link link;
    struct role *role;
    uint32_t generation;
    struct policy *policy;
    SSL_CTX *tls; /* towards origins */
    bool is_kept;
    size_t realm_count;
};

/* For tables by generation. */
static inline struct slice edition_key(const uint32_t *generation)
{
    return slice_bytes(generation, sizeof *generation);
}

/* Takes a CONTROL_POLICY. */
MUST_CHECK bool edition_stage(struct role *role, const struct control_message *message,
                              struct error *error);
/* Null if there is none. */
struct edition *edition_find(const struct role *role, uint32_t generation);

void edition_keep(struct role *role, uint32_t generation, bool is_default);
void editions_commit(struct role *role);

/* From any worker, whose realm has gone. */
void edition_release(struct edition *edition);
