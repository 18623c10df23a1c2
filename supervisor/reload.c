#include "supervisor/reload.h"

enum {
    TIMEOUT =
        60 * 1000, /* milliseconds, for a child process to answer; helpers have their own timeout */
};

static bool *awaited(struct reload *reload, const struct child *process)
{
    return process == reload->registry->broker ? &reload->awaits_broker : &reload->awaits_proxy;
}

static void await(struct reload *reload, struct child *process)
{
    *awaited(reload, process) = true;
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
    reload->done(reload, reload->has_failed ? reload->failure.message : NULL);
}

/* A child process that is not running starts again with what is in force then. */
static void commit(struct reload *reload, struct child *process)
{
    if (!process->pid)
        return;
    policy_registry_commit(reload->registry, process);
    await(reload, process);
}

static bool is_waiting(const struct reload *reload)
{
    return reload->awaits_proxy || reload->awaits_broker ||
           (reload->state == RELOAD_STAGING && !reload->has_failed &&
            !policy_registry_is_provided(reload->registry, SELECT_NEW));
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
            child_kill(registry->proxy);
        policy_registry_settle(registry, !reload->has_failed);
        rotation_settle(&reload->rotation, !reload->has_failed, registry->broker);
        reload->state = RELOAD_COMMITTING_BROKER;
        commit(reload, registry->broker);
    }
    if (reload->state == RELOAD_COMMITTING_BROKER && !is_waiting(reload)) {
        reload->state = RELOAD_COMMITTING_PROXY;
        rotation_finish(&reload->rotation, registry->proxy);
        commit(reload, registry->proxy);
    }
    if (reload->state == RELOAD_COMMITTING_PROXY && !is_waiting(reload))
        finish(reload);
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
    policy_registry_stage(registry, SELECT_NEW, registry->proxy);
    policy_registry_stage(registry, SELECT_NEW, registry->broker);
    rotation_stage(&reload->rotation, registry->broker);
    reload->has_failed = !policy_registry_connect(registry, SELECT_NEW, &reload->failure);
    policy_registry_provide(registry, SELECT_NEW);
    await(reload, registry->proxy);
    await(reload, registry->broker);
}

bool reload_take(struct reload *reload, struct child *process,
                 const struct control_message *message)
{
    if (!*awaited(reload, process))
        return false;
    bool is_committing =
        reload->state == RELOAD_COMMITTING_BROKER || reload->state == RELOAD_COMMITTING_PROXY;
    if (message->type == CONTROL_SYNCED)
        *awaited(reload, process) = false;
    else if (message->type != CONTROL_FAILED || is_committing)
        return false;
    else if (process == reload->registry->broker)
        fail(reload, message->text);
    else
        reload->proxy_has_refused = true;
    reload_advance(reload);
    return true;
}

void reload_lose_process(struct reload *reload, const struct child *process)
{
    *awaited(reload, process) = false;
    if (reload->state == RELOAD_STAGING && process == reload->registry->broker)
        fail(reload, "the broker stopped meanwhile");
    reload_advance(reload);
}

/* A child process that will not take a policy must not go on with the old one. */
static void on_deadline(struct timer *timer)
{
    struct reload *reload = CONTAINER_OF(timer, struct reload, deadline);
    if (reload->awaits_proxy)
        child_kill(reload->registry->proxy);
    if (reload->awaits_broker)
        child_kill(reload->registry->broker);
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
