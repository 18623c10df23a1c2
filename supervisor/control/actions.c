#include "supervisor/control/actions.h"

#include <stdlib.h>

#include "supervisor/control/request.h"

/* It outlives a caller that hangs up, so that the reload is still logged under its name. */
struct reload_call {
    struct reload_wait wait;
    struct caller *caller; /* or null */
};

static json_t *list_caveats(const struct words *caveats)
{
    json_t *list = json_array();
    for (size_t i = 0; i < caveats->count; i++)
        (void)json_array_append_new(list, protocol_text(slice_of(caveats->items[i])));
    return list;
}

static void on_reloaded(struct reload_wait *wait, const struct error *problem)
{
    struct reload_call *call = CONTAINER_OF(wait, struct reload_call, wait);
    struct caller *caller = call->caller;
    if (caller) {
        json_t *reply = problem ? protocol_failure(problem->message) : json_object();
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

static json_t *revocations(struct caller *caller, const json_t *request)
{
    (void)request;
    struct error error;
    struct reload_call *call = allocate(sizeof *call);
    *call = (struct reload_call){{.done = on_reloaded}, caller};
    if (!supervisor_read_revocations(caller->supervisor, &call->wait, &error)) {
        free(call);
        return protocol_failure(error.message);
    }
    caller->reload = call;
    return NULL;
}

static json_t *list(struct caller *caller, const json_t *request)
{
    (void)request;
    const struct approvals *approvals = supervisor_approvals(caller->supervisor);
    json_t *queue = json_array();
    for (const struct approval *each = NULL; (each = approvals_next(approvals, each));)
        (void)json_array_append_new(
            queue, json_pack("{sssI}", "id", each->id, "asked", (json_int_t)each->asked));
    return json_pack("{so}", "queue", queue);
}

static void on_queue_changed(struct approvals_watch *watch, const struct approval *approval,
                             enum approval_change change)
{
    (void)approval;
    (void)change;
    struct caller *caller = CONTAINER_OF(watch, struct caller, watch);
    caller->queue_has_changed = true;
    stream_wake(caller->stream);
}

static json_t *watch(struct caller *caller, const json_t *request)
{
    list_remove(&caller->watch.link);
    caller->watch.changed = on_queue_changed;
    approvals_watch(supervisor_approvals(caller->supervisor), &caller->watch);
    return list(caller, request);
}

void actions_send_queue(struct caller *caller)
{
    json_t *message = list(caller, NULL);
    (void)json_object_set_new(message, "event", json_string("queue"));
    protocol_send(caller->stream, message);
    caller->queue_has_changed = false;
}

static json_t *show(struct caller *caller, const json_t *request)
{
    const struct approval *approval = approvals_find(supervisor_approvals(caller->supervisor),
                                                     slice_of(protocol_string(request, "id")));
    return approval ? request_encode(approval) : protocol_failure("it is no longer waiting");
}

static json_t *answer(struct caller *caller, const json_t *request, enum approval_answer choice)
{
    struct error error;
    bool ok = approvals_answer(supervisor_approvals(caller->supervisor),
                               slice_of(protocol_string(request, "id")), choice, &caller->identity,
                               &error);
    return ok ? json_object() : protocol_failure(error.message);
}

static json_t *approve(struct caller *caller, const json_t *request)
{
    return answer(caller, request, APPROVAL_ONCE);
}

static json_t *approve_for_run(struct caller *caller, const json_t *request)
{
    return answer(caller, request, APPROVAL_RUN);
}

static json_t *deny(struct caller *caller, const json_t *request)
{
    return answer(caller, request, APPROVAL_NO);
}

static const struct {
    const char *command;
    json_t *(*perform)(struct caller *caller, const json_t *request); /* null: it replies later */
} actions[] = {
    {"reload", reload},
    {"revocations", revocations},
    {"list", list},
    {"watch", watch},
    /* These take an "id". */
    {"show", show},
    {"approve", approve},
    {"approve-for-run", approve_for_run},
    {"deny", deny},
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
    list_remove(&caller->watch.link);
    if (caller->reload)
        caller->reload->caller = NULL;
}
