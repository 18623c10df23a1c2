#include "supervisor/reload.h"

enum {
    PATIENCE = 60 * 1000, /* milliseconds, for a role to answer; helpers have their own timeout */
};

static bool *awaited(struct reload *reload, const struct child *role)
{
    return role == reload->catalogue->broker ? &reload->awaits_broker : &reload->awaits_proxy;
}

static void await(struct reload *reload, struct child *role)
{
    *awaited(reload, role) = true;
    child_send(role, CONTROL_SYNC, 0, NULL, -1);
    timer_set(&reload->deadline, PATIENCE);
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

/* A role that is not running starts again with what is in force then. */
static void commit(struct reload *reload, struct child *role)
{
    if (!role->pid)
        return;
    catalogue_commit(reload->catalogue, role);
    await(reload, role);
}

static bool is_waiting(const struct reload *reload)
{
    return reload->awaits_proxy || reload->awaits_broker ||
           (reload->state == RELOAD_STAGING && !reload->has_failed &&
            !catalogue_is_provided(reload->catalogue, SELECT_NEW));
}

/* After a failure the same steps commit the old set again, which retires what was staged. */
void reload_advance(struct reload *reload)
{
    struct catalogue *catalogue = reload->catalogue;
    if (reload->state == RELOAD_STAGING && !is_waiting(reload)) {
        if (!reload->has_failed)
            reload->has_failed = !catalogue_check_secrets(catalogue, SELECT_NEW, &reload->failure);
        if (!reload->has_failed && reload->proxy_has_refused)
            child_kill(catalogue->proxy);
        catalogue_settle(catalogue, !reload->has_failed);
        rotation_settle(&reload->rotation, !reload->has_failed, catalogue->broker);
        reload->state = RELOAD_COMMITTING_BROKER;
        commit(reload, catalogue->broker);
    }
    if (reload->state == RELOAD_COMMITTING_BROKER && !is_waiting(reload)) {
        reload->state = RELOAD_COMMITTING_PROXY;
        rotation_finish(&reload->rotation, catalogue->proxy);
        commit(reload, catalogue->proxy);
    }
    if (reload->state == RELOAD_COMMITTING_PROXY && !is_waiting(reload))
        finish(reload);
}

void reload_begin(struct reload *reload, struct policy_set *set)
{
    struct catalogue *catalogue = reload->catalogue;
    REQUIRE(reload->state == RELOAD_IDLE);
    reload->has_failed = !catalogue_propose(catalogue, set, &reload->failure);
    if (reload->has_failed) {
        catalogue_settle(catalogue, false);
        finish(reload);
        return;
    }
    reload->state = RELOAD_STAGING;
    reload->proxy_has_refused = false;
    catalogue_stage(catalogue, SELECT_NEW, catalogue->proxy);
    catalogue_stage(catalogue, SELECT_NEW, catalogue->broker);
    rotation_stage(&reload->rotation, catalogue->broker);
    reload->has_failed = !catalogue_connect(catalogue, SELECT_NEW, &reload->failure);
    catalogue_provide(catalogue, SELECT_NEW);
    await(reload, catalogue->proxy);
    await(reload, catalogue->broker);
}

bool reload_take(struct reload *reload, struct child *role, const struct control_message *message)
{
    if (!*awaited(reload, role))
        return false;
    bool is_committing =
        reload->state == RELOAD_COMMITTING_BROKER || reload->state == RELOAD_COMMITTING_PROXY;
    if (message->type == CONTROL_SYNCED)
        *awaited(reload, role) = false;
    else if (message->type != CONTROL_FAILED || is_committing)
        return false;
    else if (role == reload->catalogue->broker)
        fail(reload, message->text);
    else
        reload->proxy_has_refused = true;
    reload_advance(reload);
    return true;
}

void reload_lose_role(struct reload *reload, const struct child *role)
{
    *awaited(reload, role) = false;
    if (reload->state == RELOAD_STAGING && role == reload->catalogue->broker)
        fail(reload, "the broker stopped meanwhile");
    reload_advance(reload);
}

/* A role that will not take a policy must not go on with the old one. */
static void on_deadline(struct timer *timer)
{
    struct reload *reload = CONTAINER_OF(timer, struct reload, deadline);
    if (reload->awaits_proxy)
        child_kill(reload->catalogue->proxy);
    if (reload->awaits_broker)
        child_kill(reload->catalogue->broker);
}

void reload_init(struct reload *reload)
{
    timer_init(&reload->deadline, reload->catalogue->loop, on_deadline);
}

void reload_abandon(struct reload *reload)
{
    timer_cancel(&reload->deadline);
    rotation_abandon(&reload->rotation);
    reload->state = RELOAD_IDLE;
}
