/*
 * The policies that a child process has been given. Each loading of a policy is a policy version,
 * with a generation of its own, and every worker has a policy context for it
 * (worker/policy_context.h). A policy version is staged, then in force, then retired; it is freed
 * once its last policy context has gone.
 *
 * All of this runs on the first worker's thread. Other threads only read a policy version's policy.
 */
#pragma once

#include <openssl/ssl.h>

#include "ipc/control.h"
#include "lib/base/list.h"

struct child_process;

/* The child process's own policy version may be longer, and start with this. */
struct policy_version {
    struct link link;
    struct child_process *process;
    uint32_t generation;
    struct policy *policy;
    SSL_CTX *tls; /* towards origins */
    bool is_kept;
    size_t context_count;
};

/* For tables by generation. */
static inline struct slice policy_version_key(const uint32_t *generation)
{
    return slice_bytes(generation, sizeof *generation);
}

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
