#include "supervisor/reload_queue.h"

#include <stdlib.h>

#include "supervisor/child_config.h"

static void answer_all(struct reload_queue *queue, struct list *waits, const struct error *problem)
{
    if (problem)
        words_free(&queue->caveats);
    for (struct link *link = NULL; (link = list_shift(waits));) {
        struct reload_wait *wait = CONTAINER_OF(link, struct reload_wait, link);
        audit_log_action(queue->log, &(struct audit_action){
                                         .event = "reload",
                                         .sandbox = slice_of(queue->options->sandbox),
                                         .detail = slice_of(problem ? problem->message : NULL),
                                         .outcome = problem ? "failed" : "reloaded",
                                         .by = &wait->by});
        metrics_count(queue->options->metrics, problem ? METRICS_RELOAD_FAILED : METRICS_RELOADED);
        wait->caveats = &queue->caveats;
        wait->done(wait, problem);
    }
    words_free(&queue->caveats);
}

static void on_reloaded(struct reload *reload, const struct error *problem)
{
    struct reload_queue *queue = CONTAINER_OF(reload, struct reload_queue, reload);
    if (queue->options->on_reload_ended)
        queue->options->on_reload_ended(queue->options->context, !problem);
    if (!problem)
        child_config_send_port_identity(queue->options,
                                        queue->reload.registry->children[CHILD_PROXY]);
    answer_all(queue, &queue->under_way, problem);
    if (queue->next.first)
        timer_set(&queue->due, 0);
}

static void refuse_policy(struct reload_queue *queue, const struct error *problem)
{
    LIST_EACH (link, &queue->under_way)
        CONTAINER_OF(link, struct reload_wait, link)->bad_policy = true;
    on_reloaded(&queue->reload, problem);
}

static void keep_old_log(struct reload_queue *queue, const char *problem)
{
    char *text = format_string("the audit log stays in its old file: %s", problem);
    if (queue->options->on_notice)
        queue->options->on_notice(queue->options->context, text);
    free(text);
    audit_log_event(queue->log, "reopen-failed", queue->options->sandbox, problem);
}

static bool propose_authority(struct reload_queue *queue, struct error *error)
{
    const struct supervisor_options *options = queue->options;
    struct authority_files files;
    if (!options->open_authority)
        return true;
    if (!options->open_authority(options->context, &files, &queue->caveats, error))
        return false;
    rotation_propose(&queue->reload.rotation, &files);
    return true;
}

static void on_due(struct timer *timer)
{
    struct reload_queue *queue = CONTAINER_OF(timer, struct reload_queue, due);
    if (queue->reload.state != RELOAD_IDLE)
        return;
    for (struct link *link = NULL; (link = list_shift(&queue->next));)
        list_append(&queue->under_way, link);
    if (queue->options->on_reload_begun)
        queue->options->on_reload_begun(queue->options->context);

    struct error error;
    struct policy_set policies = {0};
    if (!audit_log_reopen(queue->log, &error))
        keep_old_log(queue, error.message);
    /* Before all that can fail, since a key that is removed must go in any case. */
    if (!ticket_watch_read_all(queue->tickets, &error)) {
        on_reloaded(&queue->reload, &error);
        return;
    }
    if (!queue->options->load)
        on_reloaded(&queue->reload,
                    &(struct error){"this instance cannot read its policy again; restart it"});
    else if (!queue->processes_are_ready(queue))
        on_reloaded(&queue->reload,
                    &(struct error){"one of its processes is restarting; try again"});
    else if (!queue->options->load(queue->options->context, &policies, &queue->caveats, &error))
        refuse_policy(queue, &error);
    else if (!propose_authority(queue, &error))
        on_reloaded(&queue->reload, &error);
    else
        reload_begin(&queue->reload, &policies);
    policy_set_free(&policies);
}

void reload_queue_init(struct reload_queue *queue, struct policy_registry *registry)
{
    queue->reload = (struct reload){
        .registry = registry, .done = on_reloaded, .rotation.in_force = queue->options->authority};
    reload_init(&queue->reload);
    timer_init(&queue->due, registry->loop, on_due);
}

void reload_queue_add(struct reload_queue *queue, struct reload_wait *wait, bool may_begin)
{
    wait->bad_policy = false;
    list_append(&queue->next, &wait->link);
    if (may_begin)
        timer_set(&queue->due, 0);
}

void reload_queue_abandon(struct reload_queue *queue)
{
    timer_cancel(&queue->due);
    reload_abandon(&queue->reload);
    answer_all(queue, &queue->under_way, &(struct error){"keyhole is stopping"});
}

void reload_queue_close(struct reload_queue *queue)
{
    answer_all(queue, &queue->next, &(struct error){"keyhole is stopping"});
}
