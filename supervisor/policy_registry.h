/*
 * The policies that the supervisor has given to the roles, each with its generation and the
 * provision of its secrets. A new set is proposed, and then adopted or dropped as a whole. A policy
 * that has not changed keeps its generation, and with it its tokens and connections.
 */
#pragma once

#include "cli/policy_options.h"
#include "supervisor/secret_loader.h"

struct listing;

/* Set the fields down to `context`, and call catalogue_open(). It lives in the supervisor. */
struct catalogue {
    struct loop *loop;
    struct child *proxy;
    struct child *broker;
    unsigned workers;
    bool names_policies;     /* in messages about their secrets */
    bool withholds;          /* every request for a secret is turned down */
    struct metrics *metrics; /* or null */
    void (*notice)(void *context, const char *text);
    void *context;

    struct list listings;
    struct listing *default_in_force;
    struct listing *default_proposed;
    uint32_t last_generation;
    struct store_access store;
    struct timer provide;
    struct timer tidy;
};

void catalogue_open(struct catalogue *catalogue);
/* Runs the loop until no helper is left. */
void catalogue_close(struct catalogue *catalogue);

/*
 * The first set stays the caller's, and outlives the catalogue; it may ask for a passphrase. From a
 * later one, the policies that are needed are moved out. Whatever the result, settle the proposal.
 */
MUST_CHECK bool catalogue_propose(struct catalogue *catalogue, struct policy_set *set,
                                  struct error *error);
void catalogue_settle(struct catalogue *catalogue, bool adopt);

enum selection {
    SELECT_IN_FORCE,
    SELECT_NEW, /* proposed, and not in force */
};

void catalogue_stage(struct catalogue *catalogue, enum selection selection, struct child *role);
/* Gives the two roles a channel for each worker and each policy that has a proxy login. */
MUST_CHECK bool catalogue_connect(struct catalogue *catalogue, enum selection selection,
                                  struct error *error);
/* Tells a role which policies are in force. */
void catalogue_commit(struct catalogue *catalogue, struct child *role);

/* The broker has these policies, and gets their secrets. */
void catalogue_provide(struct catalogue *catalogue, enum selection selection);
/* Whether each of those secrets has been loaded, or one has failed. */
bool catalogue_is_provided(const struct catalogue *catalogue, enum selection selection);
MUST_CHECK bool catalogue_check_secrets(const struct catalogue *catalogue, enum selection selection,
                                        struct error *error);

/* For a message from the broker. False if it is not about a policy, or makes no sense. */
MUST_CHECK bool catalogue_take(struct catalogue *catalogue, const struct control_message *message);
void catalogue_lose_broker(struct catalogue *catalogue);

/* Of the first set's default policy, in the form of CONTROL_POLICY. It stays the catalogue's. */
int catalogue_first_file(const struct catalogue *catalogue);
