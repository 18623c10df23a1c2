/* The supervisor's half of keeping secrets fresh: it answers the broker's requests for them. */
#pragma once

#include "supervisor/child.h"
#include "supervisor/monitor/metrics.h"
#include "supervisor/sources.h"

/* One for each policy. It lives in its owner. */
struct provision {
    const struct policy *policy;
    uint32_t generation;
    struct child *broker;
    bool names_policy;       /* in messages, since others may have secrets of the same names */
    bool withholds;          /* every request for a secret is turned down */
    struct sources *sources; /* null if so */
    struct metrics *metrics; /* or null */
    void (*notice)(void *context, const char *text);
    void *context;

    bool broker_is_ready;
    uint32_t answers[POLICY_SECRET_LIMIT];
    secret_set taken;   /* the broker has said how it went at least once */
    secret_set failing; /* and the last time, badly */
    struct error first_failure;
};

/* Set the fields down to `context` first, except `sources`. */
MUST_CHECK bool provision_open(struct provision *provision, struct loop *loop, int policy_file,
                               struct store_access *store, struct error *error);
void provision_close(struct provision *provision);

/* For the broker; -1 if it needs none. */
int provision_store_key(const struct provision *provision);

/* A broker has become ready, and gets every secret; or it has gone. */
void provision_begin(struct provision *provision);
void provision_pause(struct provision *provision);

/* False for a message that is not about a secret, or makes no sense. */
MUST_CHECK bool provision_take(struct provision *provision, const struct control_message *message);

/* Whether every secret has been loaded, or one has failed. */
bool provision_is_settled(const struct provision *provision);
