/*
 * A command's connections to the user's running instances. Nothing here calls back: the caller
 * turns the loop, and then looks at each instance.
 */
#pragma once

#include "supervisor/control/protocol.h"
#include "supervisor/control/socket.h"

/* In milliseconds. Only an instance that is suspended takes this long over a simple request. */
#define INSTANCE_TIMEOUT 5000

struct instance {
    struct link link;
    enum {
        INSTANCE_GREETING,
        INSTANCE_IDLE,
        INSTANCE_ASKED,
        INSTANCE_GONE,
    } state;
    bool is_skipped;
    char *socket;
    json_t *greeting;     /* null until it has come */
    json_t *reply;        /* to the last request; null until it has come */
    json_t *queue;        /* its waiting requests, as it last listed them; or null */
    struct error problem; /* once it has gone: why, or nothing if it just ended */
    struct stream *stream;
};

#define INSTANCE_OF(each) CONTAINER_OF(each, struct instance, link)

struct instances {
    struct loop *loop;
    struct control_folder folder;
    const char *sandbox; /* if not null, instances with another name count as having ended */
    struct list all;
    struct timer timeout;
    struct watch arrivals; /* on the folder, once they are followed */
    bool has_arrivals;
    bool skips_suspended; /* gathering does not wait for one whose process is stopped */
};

/* Connects to none yet. Whether or not this succeeds, close them. */
MUST_CHECK bool instances_open(struct instances *instances, const char *sandbox,
                               struct error *error);
void instances_close(struct instances *instances);

/* Connects to those that run now, and waits for their greetings. */
MUST_CHECK bool instances_gather(struct instances *instances, struct error *error);

/*
 * Instead of gathering, between turns of the loop: connects to those that have started, has each
 * keep its `queue` up to date, and forgets those that have gone, reporting any that failed.
 */
MUST_CHECK bool instances_follow(struct instances *instances, struct error *error);

/* Sends a request, which it takes, to each idle instance, and waits for their replies. */
void instances_ask(struct instances *instances, json_t *request, uint64_t timeout);

/* Sends a request, which it takes, and waits for a `reply` that is not a failure. */
MUST_CHECK bool instance_call(struct instance *instance, json_t *request, struct error *error);
/* The same for a reply that carries a descriptor, which it returns; or -1. It then hangs up. */
MUST_CHECK int instance_call_for_descriptor(struct instance *instance, json_t *request,
                                            struct error *error);
/* Hangs up, and takes it off the list. */
void instance_free(struct instance *instance);
/* Whether it has gone, and not through a fault. */
bool instance_has_ended(const struct instance *instance);
/* Whether its last request succeeded. */
MUST_CHECK bool instance_check_reply(const struct instance *instance, struct error *error);
/* Its sandbox and pid, or else its socket. The caller frees this. */
char *instance_describe(const struct instance *instance);
/* Reports its failure. */
void instance_report(const struct instance *instance);
