/*
 * The policies that the supervisor has given to the child processes, each with its generation and
 * the secret loader of its secrets. A new set is proposed, and then adopted or dropped as a whole.
 * A policy that has not changed keeps its generation, and with it its tokens and connections.
 */
#pragma once

#include "supervisor/count_files.h"
#include "supervisor/policy_loader.h"
#include "supervisor/secret_loader.h"

struct registry_entry;

/* Set the first three, and call policy_registry_open(). It lives in the supervisor. */
struct policy_registry {
    struct loop *loop;
    const struct supervisor_options *options;
    struct child *children[CHILD_KIND_COUNT];

    struct list entries;
    struct registry_entry *default_in_force;
    struct registry_entry *default_proposed;
    uint32_t last_generation;
    struct store_reader store;
    struct count_files counts;
    struct timer provide;
    struct timer tidy;
    struct task on_outcome; /* the owner sets its `run`: see struct secret_loader */
};

void policy_registry_open(struct policy_registry *registry);
/* Runs the loop until no helper is left. */
void policy_registry_close(struct policy_registry *registry);

/*
 * The first set stays the caller's, and outlives the policy registry; it may ask for a passphrase.
 * From a later one, the policies that are needed are moved out. Whatever the result, settle the
 * proposal.
 */
MUST_CHECK bool policy_registry_propose(struct policy_registry *registry, struct policy_set *set,
                                        struct error *error);
void policy_registry_settle(struct policy_registry *registry, bool adopt);

enum selection {
    SELECT_IN_FORCE,
    SELECT_NEW, /* proposed, and not in force */
};

void policy_registry_stage(struct policy_registry *registry, enum selection selection,
                           struct child *process);
/* Gives the connector a channel to the broker for each policy that has a proxy login. */
MUST_CHECK bool policy_registry_share_logins(struct policy_registry *registry,
                                             enum selection selection, struct error *error);
/* Tells a child process which policies are in force. */
void policy_registry_commit(struct policy_registry *registry, struct child *process);

/* The broker has these policies, and gets their secrets. */
void policy_registry_provide(struct policy_registry *registry, enum selection selection);
/* Whether each of those secrets has been loaded, or one has failed. */
bool policy_registry_is_provided(const struct policy_registry *registry, enum selection selection);
MUST_CHECK bool policy_registry_check_secrets(const struct policy_registry *registry,
                                              enum selection selection, struct error *error);

/* For a message from the broker. False if it is not about a policy, or makes no sense. */
MUST_CHECK bool policy_registry_take(struct policy_registry *registry,
                                     const struct control_message *message);
void policy_registry_lose_broker(struct policy_registry *registry);

/* Of the policy in force under this name, or null. It may go in any later turn unless it is busy.
 */
struct secret_loader *policy_registry_find(const struct policy_registry *registry,
                                           struct slice name);
bool policy_registry_is_default(const struct policy_registry *registry,
                                const struct secret_loader *loader);
/* Whether one in force has an ssh:// or postgres:// rule. */
bool policy_registry_has_targets(const struct policy_registry *registry);
