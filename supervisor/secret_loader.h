/* The supervisor's half of keeping secrets fresh: it answers the broker's requests for them. */
#pragma once

#include "supervisor/child.h"
#include "supervisor/monitor/metrics.h"
#include "supervisor/sources.h"

/* One for each policy. It lives in its owner. */
struct secret_loader {
    const struct policy *policy;
    uint32_t generation;
    struct child *broker;
    struct child *connector;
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
MUST_CHECK bool secret_loader_open(struct secret_loader *loader, struct loop *loop, int policy_file,
                                   struct store_reader *store, struct error *error);
void secret_loader_close(struct secret_loader *loader);

/* A broker has become ready, and gets every secret; or it has gone. */
void secret_loader_begin(struct secret_loader *loader);
void secret_loader_pause(struct secret_loader *loader);

/* False for a message that is not about a secret, or makes no sense. */
MUST_CHECK bool secret_loader_take(struct secret_loader *loader,
                                   const struct control_message *message);

/* Whether every secret has been loaded, or one has failed. */
bool secret_loader_is_settled(const struct secret_loader *loader);
