#include "supervisor/control/actions.h"

#include <stdlib.h>

#include "lib/base/encoding.h"
#include "supervisor/control/release.h"
#include "supervisor/control/request.h"
#include "supervisor/control/running.h"

/* It outlives a caller that hangs up, so that the reload is still logged under its name. */
struct reload_call {
    struct reload_wait wait;
    struct caller *caller; /* or null */
    struct words rules;    /* these two are for "allow" */
    struct approvals *approvals;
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
    if (wait->rules && !problem)
        release_allowed(call->approvals, wait->rules, &wait->by);
    if (caller) {
        json_t *reply = problem ? protocol_failure(problem->message) : json_object();
        (void)json_object_set_new(reply, "bad_policy", json_boolean(wait->bad_policy));
        (void)json_object_set_new(reply, "caveats", list_caveats(wait->caveats));
        protocol_send(caller->stream, reply);
        caller->reload = NULL;
        stream_wake(caller->stream);
    }
    words_free(&call->rules);
    free(call);
}

static json_t *reload(struct caller *caller)
{
    caller->reload = allocate(sizeof *caller->reload);
    *caller->reload =
        (struct reload_call){{.by = caller->identity, .done = on_reloaded}, .caller = caller};
    supervisor_reload(caller->supervisor, &caller->reload->wait);
    return NULL;
}

/* `rules` is a list of percent-encoded texts. */
static json_t *allow(struct caller *caller, const json_t *rules)
{
    if (!caller->options->add_rules)
        return protocol_failure("it has no sandbox; edit its policy, and reload");
    if (json_array_size(rules) == 0)
        return protocol_failure("no rule was given");
    struct reload_call *call = allocate(sizeof *call);
    call->wait =
        (struct reload_wait){.by = caller->identity, .rules = &call->rules, .done = on_reloaded};
    call->caller = caller;
    call->approvals = supervisor_approvals(caller->supervisor);
    for (size_t i = 0; i < json_array_size(rules); i++) {
        SCOPED(buffer_free) struct buffer rule = {0};
        decode_percent(&rule, slice_of(json_string_value(json_array_get(rules, i))), false);
        WORDS_ADD(&call->rules, buffer_string(&rule));
    }
    caller->reload = call;
    supervisor_reload(caller->supervisor, &call->wait);
    return NULL;
}

static json_t *policy_file(const struct caller *caller)
{
    const struct supervisor_options *options = caller->options;
    struct error error = {"it has no sandbox"};
    SCOPED_STRING path =
        options->find_policy_file ? options->find_policy_file(options->context, &error) : NULL;
    if (!path)
        return protocol_failure(error.message);
    SCOPED(buffer_free) struct buffer encoded = {0};
    encode_percent(&encoded, slice_of(path));
    return json_pack("{ss}", "path", buffer_string(&encoded));
}

static json_t *revocations(struct caller *caller)
{
    struct error error;
    struct reload_call *call = allocate(sizeof *call);
    *call = (struct reload_call){{.done = on_reloaded}, .caller = caller};
    if (!supervisor_read_revocations(caller->supervisor, &call->wait, &error)) {
        free(call);
        return protocol_failure(error.message);
    }
    caller->reload = call;
    return NULL;
}

static json_t *list(struct caller *caller)
{
    const struct approvals *approvals = supervisor_approvals(caller->supervisor);
    json_t *queue = json_array();
    for (const struct approval *each = NULL; (each = approvals_next(approvals, each));)
        (void)json_array_append_new(
            queue, json_pack("{sssI}", "id", each->id, "asked", (json_int_t)each->asked));
    return json_pack("{so}", "queue", queue);
}

static void on_queue_changed(struct approvals_watch *watch, const struct approval *arrived)
{
    (void)arrived;
    struct caller *caller = CONTAINER_OF(watch, struct caller, watch);
    caller->queue_has_changed = true;
    stream_wake(caller->stream);
}

static json_t *watch(struct caller *caller)
{
    list_remove(&caller->watch.link);
    caller->watch.changed = on_queue_changed;
    approvals_watch(supervisor_approvals(caller->supervisor), &caller->watch);
    return list(caller);
}

void actions_send_queue(struct caller *caller)
{
    json_t *message = list(caller);
    (void)json_object_set_new(message, "event", json_string("queue"));
    protocol_send(caller->stream, message);
    caller->queue_has_changed = false;
}

static json_t *show(struct caller *caller, struct slice id)
{
    const struct approval *approval = approvals_find(supervisor_approvals(caller->supervisor), id);
    return approval ? request_encode(approval) : protocol_failure("it is no longer waiting");
}

static json_t *answer(struct caller *caller, struct slice id, enum approval_answer choice)
{
    struct error error;
    bool ok = approvals_answer(supervisor_approvals(caller->supervisor), id, choice,
                               &caller->identity, &error);
    return ok ? json_object() : protocol_failure(error.message);
}

/* Null if the reply has been sent, or comes later. */
static json_t *perform(struct caller *caller, const json_t *request)
{
    struct slice command = slice_of(protocol_string(request, "command"));
    struct slice id = slice_of(protocol_string(request, "id"));
    if (slice_is(command, "reload"))
        return reload(caller);
    if (slice_is(command, "allow"))
        return allow(caller, json_object_get(request, "rules"));
    if (slice_is(command, "policy-file"))
        return policy_file(caller);
    if (slice_is(command, "revocations"))
        return revocations(caller);
    if (slice_is(command, "describe"))
        return running_describe(caller);
    if (slice_is(command, "exec"))
        return running_exec(caller, request);
    if (slice_is(command, "publish"))
        return running_publish(caller, request);
    if (slice_is(command, "list"))
        return list(caller);
    if (slice_is(command, "watch"))
        return watch(caller);
    if (slice_is(command, "show"))
        return show(caller, id);
    if (slice_is(command, "approve"))
        return answer(caller, id, APPROVAL_ONCE);
    if (slice_is(command, "approve-for-run"))
        return answer(caller, id, APPROVAL_RUN);
    if (slice_is(command, "deny"))
        return answer(caller, id, APPROVAL_NO);
    return protocol_failure("unknown command");
}

void actions_perform(struct caller *caller, const json_t *request)
{
    json_t *reply = perform(caller, request);
    if (reply)
        protocol_send(caller->stream, reply);
}

void actions_forget(struct caller *caller)
{
    list_remove(&caller->watch.link);
    if (caller->reload)
        caller->reload->caller = NULL;
}
