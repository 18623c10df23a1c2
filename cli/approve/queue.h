/* The requests that wait in other processes. These calls turn the loop until they have a reply. */
#pragma once

#include "cli/instances/instances.h"
#include "supervisor/control/request.h"

/* A request's place in some instance's queue. It lasts until the loop next turns. */
struct queue_entry {
    struct instance *instance;
    const char *id;
    uint64_t asked;
};

/* Of every instance whose queue is known, oldest first. The caller frees the array. */
struct queue_entry *queue_entries(const struct instances *instances, size_t *count);

/* Null if no instance is known to hold it. */
struct instance *queue_holder(const struct instances *instances, const char *id);

/* Into an empty request, which stays empty if it no longer waits or the instance fails. */
MUST_CHECK bool queue_fetch(struct instance *instance, const char *id, struct held_request *held);

MUST_CHECK bool queue_answer(struct instance *instance, const char *id, enum approval_answer answer,
                             struct error *error);
/* Such as "approved once". */
const char *queue_describe_answer(enum approval_answer answer);
