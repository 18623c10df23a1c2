#include "cli/approve/queue.h"

#include <stdlib.h>

static int compare_age(const void *left, const void *right)
{
    uint64_t a = ((const struct queue_entry *)left)->asked;
    uint64_t b = ((const struct queue_entry *)right)->asked;
    return (a > b) - (a < b);
}

struct queue_entry *queue_entries(const struct instances *instances, size_t *count)
{
    struct queue_entry *entries = NULL;
    *count = 0;
    LIST_EACH (link, &instances->all) {
        struct instance *instance = INSTANCE_OF(link);
        for (size_t i = 0; i < json_array_size(instance->queue); i++) {
            const json_t *item = json_array_get(instance->queue, i);
            entries = resize_array(entries, *count + 1, sizeof *entries);
            entries[(*count)++] = (struct queue_entry){instance, protocol_string(item, "id"),
                                                       protocol_number(item, "asked")};
        }
    }
    if (entries)
        qsort(entries, *count, sizeof *entries, compare_age);
    return entries;
}

struct instance *queue_holder(const struct instances *instances, const char *id)
{
    LIST_EACH (link, &instances->all) {
        struct instance *instance = INSTANCE_OF(link);
        for (size_t i = 0; i < json_array_size(instance->queue); i++) {
            if (strcmp(protocol_string(json_array_get(instance->queue, i), "id"), id) == 0)
                return instance;
        }
    }
    return NULL;
}

bool queue_fetch(struct instance *instance, const char *id, struct held_request *held)
{
    struct error error;
    bool ok = instance_call(instance, json_pack("{ssss}", "command", "show", "id", id), &error) &&
              request_decode(instance->reply, held);
    if (!ok)
        request_free(held);
    return ok;
}

bool queue_answer(struct instance *instance, const char *id, enum approval_answer answer,
                  struct error *error)
{
    static const char *const commands[] = {
        [APPROVAL_ONCE] = "approve", [APPROVAL_RUN] = "approve-for-run", [APPROVAL_NO] = "deny"};
    bool is_sent = instance->state == INSTANCE_IDLE;
    if (instance_call(instance, json_pack("{ssss}", "command", commands[answer], "id", id), error))
        return true;
    if (is_sent && !instance->reply)
        return error_wrap(error, "the answer was sent and may count, but is not confirmed");
    return error_wrap(error, "the answer was not taken");
}

const char *queue_describe_answer(enum approval_answer answer)
{
    static const char *const words[] = {[APPROVAL_ONCE] = "approved once",
                                        [APPROVAL_RUN] = "approved for this run",
                                        [APPROVAL_NO] = "refused"};
    return words[answer];
}
