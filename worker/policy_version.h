/*
 * The policies that the proxy or the broker has been given. Each loading of a policy is a version,
 * with its own generation number, and every worker has a context for it (worker/policy_context.h).
 * A version is staged, then in force, then retired. It is freed once its last context has gone.
 *
 * All of this runs on the first worker's thread. Other threads only read a version's policy.
 */
#pragma once

#include <openssl/ssl.h>

#include "ipc/control.h"
#include "lib/base/list.h"

struct child_process;

/* A process may have a longer structure that starts with this. */
struct policy_version {
    struct link link;
    struct child_process *process;
    uint32_t generation;
    struct policy *policy;
    SSL_CTX *tls; /* towards origins */
    bool is_kept;
    size_t context_count;
};

/* Takes a CONTROL_POLICY. */
MUST_CHECK bool policy_version_stage(struct child_process *process,
                                     const struct control_message *message, struct error *error);
/* Null if there is none. */
struct policy_version *policy_version_find(const struct child_process *process,
                                           uint32_t generation);

void policy_version_keep(struct child_process *process, uint32_t generation, bool is_default);
void policy_versions_commit(struct child_process *process);

/* From any worker, whose policy context has gone. */
void policy_version_release(struct policy_version *version);
