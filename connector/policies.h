/*
 * The policies that the connector has been given. Each is staged, then in force, then retired, and
 * is freed when nothing uses it any more.
 */
#pragma once

#include "connector/dialer.h"
#include "lib/base/table.h"

struct connector_policy {
    struct link link;
    uint32_t generation;
    struct policy *policy;
    struct login_source login;
    bool is_kept;
    size_t references;
};

/* {0} is empty. */
struct connector_policies {
    struct list all;       /* that are staged or in force */
    struct table in_force; /* by name */
};

/* Takes the policy. */
void connector_policies_stage(struct connector_policies *policies, uint32_t generation,
                              struct policy *policy);
/* Null if it has been retired. */
struct connector_policy *connector_policies_find(const struct connector_policies *policies,
                                                 uint32_t generation);
/* Puts those that are marked `is_kept` in force, and retires all others. */
void connector_policies_commit(struct connector_policies *policies);

struct connector_policy *connector_policy_hold(struct connector_policy *policy);
/* Takes null. */
void connector_policy_release(struct connector_policy *policy);
