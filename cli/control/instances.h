/*
 * A command's connections to the user's running instances. Nothing here calls back: the caller
 * turns the loop, and then looks at each instance.
 */
#pragma once

#include "cli/control/protocol.h"
#include "cli/control/socket.h"

/* In milliseconds. Only an instance that is suspended takes this long over a simple request. */
#define INSTANCE_PATIENCE 5000

struct instance {
    struct link link;
    enum {
        INSTANCE_GREETING,
        INSTANCE_IDLE,
        INSTANCE_ASKED,
        INSTANCE_GONE,
    } state;
    char *socket;
    json_t *greeting;     /* null until it has come */
    json_t *reply;        /* to the last request; null until it has come */
    struct error problem; /* once it has gone: why, or nothing if it just ended */
    struct stream *stream;
};

#define INSTANCE_OF(each) CONTAINER_OF(each, struct instance, link)

struct instances {
    struct loop *loop;
    struct control_folder folder;
    const char *sandbox; /* if not null, instances with another name count as having ended */
    struct list all;
    struct timer patience;
};

/* Connects to none yet. Whether or not this succeeds, close them. */
MUST_CHECK bool instances_open(struct instances *instances, const char *sandbox,
                               struct error *error);
void instances_close(struct instances *instances);

/* Connects to each instance that is not in the list yet. */
MUST_CHECK bool instances_discover(struct instances *instances, struct error *error);
/* The same, and then waits for their greetings and forgets those that have ended. */
MUST_CHECK bool instances_gather(struct instances *instances, struct error *error);

/* Sends a request, which it takes, to each idle instance, and waits for their replies. */
void instances_ask(struct instances *instances, json_t *request, uint64_t patience);

/* Sends a request, which it takes, to an idle instance. */
void instance_send(struct instance *instance, json_t *request);
/* Null if its last request succeeded. */
const char *instance_failure(const struct instance *instance);
/* Its sandbox and pid, or else its socket. The caller frees this. */
char *instance_describe(const struct instance *instance);
void instance_free(struct instance *instance);
