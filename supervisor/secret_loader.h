/*
 * Answers the broker's requests for one policy's secrets without reading them: opens a file or runs
 * a helper, and sends the broker a descriptor. A secret for SSH or Postgres goes only to sessions.
 * When the broker gets the others, it is fetched once, to see that its source works.
 */
#pragma once

#include "supervisor/child.h"
#include "supervisor/supervisor.h"

/* Set the first seven, which outlive it. It lives in its owner. */
struct secret_loader {
    const struct supervisor_options *options;
    struct child *const *children; /* by kind */
    struct store_reader *store;
    const struct policy *policy;
    int policy_file; /* for our own helpers */
    uint32_t generation;
    struct task *on_outcome; /* scheduled when a secret for sessions has been fetched, or not */

    struct source *sources; /* one for each secret; null until it is open */
    bool uses_store;
    bool is_closing;
    bool broker_is_ready; /* the owner clears this when the broker drops the policy, or goes */
    secret_set taken;     /* the broker has said how it went at least once */
    secret_set failing;   /* and the last time, badly */
    struct error first_failure;
};

/* Close it in any case. */
MUST_CHECK bool secret_loader_open(struct secret_loader *loader, struct loop *loop,
                                   struct error *error);
/* Whether no fetch is under way, so that closing need not wait. */
bool secret_loader_is_idle(const struct secret_loader *loader);
/* Runs the loop until no helper is left. */
void secret_loader_close(struct secret_loader *loader);

/* A broker has become ready, and gets every secret. */
void secret_loader_begin(struct secret_loader *loader);

/* False for a message that is not about a secret, or makes no sense. */
MUST_CHECK bool secret_loader_take(struct secret_loader *loader,
                                   const struct control_message *message);

/* Whether every secret has been loaded, or one has failed. */
bool secret_loader_is_settled(const struct secret_loader *loader);

/* It lives in its owner, who may remove the link to stop waiting. */
struct secret_wait {
    struct link link;
    /* The descriptor stays the loader's. It is -1 if the source has failed. */
    void (*ready)(struct secret_wait *wait, int descriptor);
};

/* For a session. Calls back once, perhaps before it returns. */
void secret_loader_ask(struct secret_loader *loader, size_t index, struct secret_wait *wait);
