#include "supervisor/reload.h"

#include "supervisor/sessions.h"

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

static void log_outcome(struct reload *reload, const struct reload_wait *wait,
                        const struct error *problem)
{
    struct audit_action action = {.event = wait->rules ? "allow" : "reload",
                                  .sandbox = slice_of(reload->options->sandbox),
                                  .detail = slice_of(problem ? problem->message : NULL),
                                  .outcome = problem ? "failed" : "reloaded",
                                  .by = &wait->by};
    if (problem || !wait->rules) {
        audit_log_action(reload->log, &action);
        return;
    }
    action.outcome = "allowed";
    for (size_t i = 0; i < wait->rules->count; i++) {
        action.detail = slice_of(wait->rules->items[i]);
        audit_log_action(reload->log, &action);
    }
}

static void answer_all(struct reload *reload, struct list *waits, const struct error *problem)
{
    if (problem)
        words_free(&reload->caveats);
    for (struct link *link = NULL; (link = list_shift(waits));) {
        struct reload_wait *wait = CONTAINER_OF(link, struct reload_wait, link);
        log_outcome(reload, wait, problem);
        metrics_count(reload->options->metrics, problem ? METRICS_RELOAD_FAILED : METRICS_RELOADED);
        wait->caveats = &reload->caveats;
        wait->done(wait, problem);
    }
    words_free(&reload->caveats);
}

static void drop_new_ca(struct reload *reload)
{
    if (reload->has_new_ca)
        authority_files_close(&reload->new_ca);
    reload->has_new_ca = false;
}

static void become_idle(struct reload *reload)
{
    timer_cancel(&reload->deadline);
    drop_new_ca(reload);
    reload->state = RELOAD_IDLE;
}

/* `problem` is null if the new policies are in force. */
static void finish(struct reload *reload, const struct error *problem)
{
    const struct supervisor_options *options = reload->options;
    become_idle(reload);
    if (options->on_reload_ended)
        options->on_reload_ended(options->context, !problem);
    if (!problem)
        child_config_send_port_identity(options, reload->registry->children[CHILD_PROXY]);
    answer_all(reload, &reload->under_way, problem);
    if (reload->next.first)
        timer_set(&reload->due, 0);
}

static void settle_ca(struct reload *reload, bool adopt)
{
    if (!reload->has_new_ca)
        return;
    if (adopt) {
        struct authority_files old = *reload->options->authority;
        *reload->options->authority = reload->new_ca;
        reload->new_ca = old;
        reload->proxy_has_old_ca = true;
        reload->ca_epoch++;
    }
    drop_new_ca(reload);
    child_send(reload->registry->children[CHILD_CA], CONTROL_AUTHORITY_SWITCH,
               adopt ? reload->ca_epoch : 0, NULL, -1);
}

/* A child that is not running starts again with what is in force then. */
static void commit(struct reload *reload, struct child *child)
{
    /* The CA process has switched by now, so the proxy can forget what the old CA signed. */
    if (child->kind == CHILD_PROXY && reload->proxy_has_old_ca) {
        child_send(child, CONTROL_AUTHORITY_SWITCH, reload->ca_epoch, NULL, -1);
        reload->proxy_has_old_ca = false;
    }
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
        settle_ca(reload, !reload->has_failed);
        sessions_follow_policies(reload->tickets->sessions);
        reload->state = RELOAD_COMMITTING;
        reload->next_to_commit = 0;
    }
    while (reload->state == RELOAD_COMMITTING && !is_waiting(reload)) {
        if (reload->next_to_commit == CHILD_KIND_COUNT)
            finish(reload, reload->has_failed ? &reload->failure : NULL);
        else
            commit(reload, registry->children[reload->next_to_commit++]);
    }
}

static void stage(struct reload *reload, struct policy_set *set)
{
    struct policy_registry *registry = reload->registry;
    if (!policy_registry_propose(registry, set, &reload->failure)) {
        policy_registry_settle(registry, false);
        finish(reload, &reload->failure);
        return;
    }
    reload->state = RELOAD_STAGING;
    reload->proxy_has_refused = false;
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++) {
        if (control_is_for(CONTROL_POLICY, kind))
            policy_registry_stage(registry, SELECT_NEW, registry->children[kind]);
    }
    if (reload->has_new_ca)
        child_config_send_authority(&reload->new_ca, registry->children[CHILD_CA]);
    reload->has_failed = !policy_registry_share_logins(registry, SELECT_NEW, &reload->failure);
    policy_registry_provide(registry, SELECT_NEW);
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++)
        await(reload, registry->children[kind]);
}

static void refuse_policy(struct reload *reload, const struct error *problem)
{
    LIST_EACH (link, &reload->under_way)
        CONTAINER_OF(link, struct reload_wait, link)->bad_policy = true;
    finish(reload, problem);
}

/* A CA with the certificates that are in force is not new. */
static bool open_new_ca(struct reload *reload, struct error *error)
{
    const struct supervisor_options *options = reload->options;
    if (!options->open_authority)
        return true;
    if (!options->open_authority(options->context, &reload->new_ca, &reload->caveats, error))
        return false;
    reload->has_new_ca = true;
    if (authority_files_have_same_certificates(options->authority, &reload->new_ca))
        drop_new_ca(reload);
    return true;
}

/* Of the first in the list; null if it wants the policies read again. */
static const struct words *first_rules(const struct list *waits)
{
    return waits->first ? CONTAINER_OF(waits->first, struct reload_wait, link)->rules : NULL;
}

/* Rules to add have a reload to themselves, so that one bad rule fails nobody else. */
static void take_waits(struct reload *reload)
{
    if (first_rules(&reload->next)) {
        list_append(&reload->under_way, list_shift(&reload->next));
        return;
    }
    while (reload->next.first && !first_rules(&reload->next))
        list_append(&reload->under_way, list_shift(&reload->next));
}

static bool load(struct reload *reload, struct policy_set *policies, struct error *error)
{
    const struct supervisor_options *options = reload->options;
    const struct words *rules = first_rules(&reload->under_way);
    return rules ? options->add_rules(options->context, rules, policies, &reload->caveats, error)
                 : options->load(options->context, policies, &reload->caveats, error);
}

static void on_due(struct timer *timer)
{
    struct reload *reload = CONTAINER_OF(timer, struct reload, due);
    if (reload->state != RELOAD_IDLE)
        return;
    take_waits(reload);
    if (reload->options->on_reload_begun)
        reload->options->on_reload_begun(reload->options->context);

    struct error error;
    SCOPED(policy_set_free) struct policy_set policies = {0};
    if (!audit_log_reopen(reload->log, &error)) {
        supervisor_notice(reload->options, "the audit log stays in its old file: %s",
                          error.message);
        audit_log_event(reload->log, "reopen-failed", reload->options->sandbox, error.message);
    }
    /* Before all that can fail, since a key that is removed must go in any case. */
    if (!ticket_watch_read_all(reload->tickets, &error)) {
        finish(reload, &error);
        return;
    }
    if (children_find_unready(reload->registry->children) < CHILD_KIND_COUNT)
        finish(reload, &(struct error){"one of its processes is restarting; try again"});
    else if (!load(reload, &policies, &error))
        refuse_policy(reload, &error);
    else if (!open_new_ca(reload, &error))
        finish(reload, &error);
    else
        stage(reload, &policies);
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
    timer_init(&reload->due, reload->registry->loop, on_due);
}

void reload_add(struct reload *reload, struct reload_wait *wait, bool may_begin)
{
    wait->bad_policy = false;
    list_append(&reload->next, &wait->link);
    if (may_begin)
        timer_set(&reload->due, 0);
}

void reload_abandon(struct reload *reload)
{
    timer_cancel(&reload->due);
    become_idle(reload);
    answer_all(reload, &reload->under_way, &(struct error){"keyhole is stopping"});
}

void reload_close(struct reload *reload)
{
    answer_all(reload, &reload->next, &(struct error){"keyhole is stopping"});
}
