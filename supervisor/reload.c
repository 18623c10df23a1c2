#include "supervisor/reload.h"

enum {
    TIMEOUT = 60 * 1000, /* milliseconds, for a child to answer; helpers have their own timeout */
};

static void await(struct reload *reload, struct child *process)
{
    reload->awaits[process->kind] = true;
    child_send(process, CONTROL_SYNC, 0, NULL, -1);
    timer_set(&reload->deadline, TIMEOUT);
}

static void fail(struct reload *reload, const char *problem)
{
    if (!reload->has_failed)
        error_format(&reload->failure, "%s", problem);
    reload->has_failed = true;
}

static void finish(struct reload *reload)
{
    reload_abandon(reload);
    reload->done(reload, reload->has_failed ? &reload->failure : NULL);
}

/* A child that is not running starts again with what is in force then. */
static void commit(struct reload *reload, struct child *child)
{
    if (child->kind == CHILD_PROXY)
        rotation_finish(&reload->rotation, child);
    if (child->pid && control_is_for(CONTROL_COMMIT, child->kind))
        policy_registry_commit(reload->registry, child);
    if (child->pid)
        await(reload, child);
}

static bool is_waiting(const struct reload *reload)
{
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++) {
        if (reload->awaits[kind])
            return true;
    }
    return reload->state == RELOAD_STAGING && !reload->has_failed &&
           !policy_registry_is_provided(reload->registry, SELECT_NEW);
}

/* After a failure the same steps commit the old set again, which retires what was staged. */
void reload_advance(struct reload *reload)
{
    struct policy_registry *registry = reload->registry;
    if (reload->state == RELOAD_STAGING && !is_waiting(reload)) {
        if (!reload->has_failed)
            reload->has_failed =
                !policy_registry_check_secrets(registry, SELECT_NEW, &reload->failure);
        if (!reload->has_failed && reload->proxy_has_refused)
            child_kill(registry->children[CHILD_PROXY]);
        policy_registry_settle(registry, !reload->has_failed);
        rotation_settle(&reload->rotation, !reload->has_failed, registry->children[CHILD_CA]);
        reload->state = RELOAD_COMMITTING;
        reload->next_to_commit = 0;
    }
    while (reload->state == RELOAD_COMMITTING && !is_waiting(reload)) {
        if (reload->next_to_commit == CHILD_KIND_COUNT)
            finish(reload);
        else
            commit(reload, registry->children[reload->next_to_commit++]);
    }
}

void reload_begin(struct reload *reload, struct policy_set *set)
{
    struct policy_registry *registry = reload->registry;
    REQUIRE(reload->state == RELOAD_IDLE);
    reload->has_failed = !policy_registry_propose(registry, set, &reload->failure);
    if (reload->has_failed) {
        policy_registry_settle(registry, false);
        finish(reload);
        return;
    }
    reload->state = RELOAD_STAGING;
    reload->proxy_has_refused = false;
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++) {
        if (control_is_for(CONTROL_POLICY, kind))
            policy_registry_stage(registry, SELECT_NEW, registry->children[kind]);
    }
    rotation_stage(&reload->rotation, registry->children[CHILD_CA]);
    reload->has_failed = !policy_registry_share_logins(registry, SELECT_NEW, &reload->failure);
    policy_registry_provide(registry, SELECT_NEW);
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++)
        await(reload, registry->children[kind]);
}

bool reload_take(struct reload *reload, struct child *process,
                 const struct control_message *message)
{
    if (!reload->awaits[process->kind])
        return false;
    if (message->type == CONTROL_SYNCED)
        reload->awaits[process->kind] = false;
    else if (message->type != CONTROL_FAILED || reload->state == RELOAD_COMMITTING)
        return false;
    else if (process->kind != CHILD_PROXY)
        fail(reload, message->text);
    else
        reload->proxy_has_refused = true;
    reload_advance(reload);
    return true;
}

void reload_lose_process(struct reload *reload, const struct child *process)
{
    reload->awaits[process->kind] = false;
    if (reload->state == RELOAD_STAGING && process->kind != CHILD_PROXY) {
        struct error problem;
        error_format(&problem, "the %s stopped meanwhile", child_kind_name(process->kind));
        fail(reload, problem.message);
    }
    reload_advance(reload);
}

/* A child process that will not take a policy must not go on with the old one. */
static void on_deadline(struct timer *timer)
{
    struct reload *reload = CONTAINER_OF(timer, struct reload, deadline);
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++) {
        if (reload->awaits[kind])
            child_kill(reload->registry->children[kind]);
    }
}

void reload_init(struct reload *reload)
{
    timer_init(&reload->deadline, reload->registry->loop, on_deadline);
}

void reload_abandon(struct reload *reload)
{
    timer_cancel(&reload->deadline);
    rotation_abandon(&reload->rotation);
    reload->state = RELOAD_IDLE;
}
