#include "cli/control/actions.h"

#include <stdlib.h>

#include "lib/base/encoding.h"

/* It outlives a caller that hangs up, so that the reload is still logged under its name. */
struct reload_call {
    struct reload_wait wait;
    struct caller *caller; /* or null */
};

static json_t *list_caveats(const struct words *caveats)
{
    json_t *list = json_array();
    for (size_t i = 0; i < caveats->count; i++) {
        /* A path need not be UTF-8. */
        struct buffer text = {0};
        encode_printable(&text, slice_of(caveats->items[i]));
        (void)json_array_append_new(list, json_string(buffer_string(&text)));
        buffer_free(&text);
    }
    return list;
}

static void on_reloaded(struct reload_wait *wait, const char *problem)
{
    struct reload_call *call = CONTAINER_OF(wait, struct reload_call, wait);
    struct caller *caller = call->caller;
    if (caller) {
        json_t *reply = problem ? protocol_failure(problem) : json_object();
        (void)json_object_set_new(reply, "bad_policy", json_boolean(wait->bad_policy));
        (void)json_object_set_new(reply, "caveats", list_caveats(wait->caveats));
        protocol_send(caller->stream, reply);
        caller->reload = NULL;
        stream_wake(caller->stream);
    }
    free(call);
}

static json_t *reload(struct caller *caller, const json_t *request)
{
    (void)request;
    caller->reload = allocate(sizeof *caller->reload);
    *caller->reload = (struct reload_call){{.by = caller->identity, .done = on_reloaded}, caller};
    supervisor_reload(caller->supervisor, &caller->reload->wait);
    return NULL;
}

static const struct {
    const char *command;
    json_t *(*perform)(struct caller *caller, const json_t *request); /* null: it replies later */
} actions[] = {
    {"reload", reload},
};

void actions_perform(struct caller *caller, const json_t *request)
{
    size_t i = 0;
    while (i < COUNT_OF(actions) &&
           strcmp(actions[i].command, protocol_string(request, "command")) != 0)
        i++;
    json_t *reply = i < COUNT_OF(actions) ? actions[i].perform(caller, request)
                                          : protocol_failure("unknown command");
    if (reply)
        protocol_send(caller->stream, reply);
}

void actions_forget(struct caller *caller)
{
    if (caller->reload)
        caller->reload->caller = NULL;
}
