#include "supervisor/supervisor.h"

#include <fcntl.h>
#include <stdlib.h>

#include "lib/base/process.h"
#include "supervisor/audit_log.h"
#include "supervisor/child_config.h"
#include "supervisor/ref_keeper.h"
#include "supervisor/reload.h"
#include "supervisor/resolv_watch.h"
#include "supervisor/sessions.h"

enum {
    START_TIMEOUT = 30 * 1000, /* all in milliseconds */
    EXIT_TIMEOUT = 5 * 1000,
    STEADY = 10 * 1000, /* a child process that ran for this long is restarted at once */
    FIRST_BACK_OFF = 50,
    LONGEST_BACK_OFF = 5 * 1000,
};

struct supervised {
    struct child child;
    struct supervisor *supervisor;
    uint64_t started;
    uint64_t back_off;
    struct error failure; /* why it last failed to start, if it said */
    struct timer restart;
    struct timer deadline;
};

struct supervisor {
    struct loop *loop;
    struct supervisor_options options;
    enum {
        PHASE_STARTING,
        PHASE_RUNNING,
        PHASE_STOPPING
    } phase;
    bool is_withdrawn;
    bool has_lost_process; /* while stopping, and with it the records that it held */
    struct audit_log *log;
    struct approvals *approvals;
    struct policy_registry registry;
    struct reload reload;
    struct resolv_watch resolv_watch;
    struct ticket_watch tickets;
    struct ref_keeper refs;
    struct sessions sessions;
    struct supervised children[CHILD_KIND_COUNT];
};

void supervisor_notice(const struct supervisor_options *options, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    options->on_notice(options->context, buffer_string(&text));
    buffer_free(&text);
}

static struct child *child_of(struct supervisor *supervisor, enum child_kind kind)
{
    return &supervisor->children[kind].child;
}

/* Ends in the child's being ready, or else in on_child_exit(). False if there is no process. */
static bool launch(struct supervised *process)
{
    struct supervisor *supervisor = process->supervisor;
    struct child_config config = {&supervisor->options, supervisor->log, supervisor->approvals,
                                  &supervisor->registry, supervisor->tickets.file};
    process->failure.message[0] = '\0';
    process->started = clock_now();
    if (!child_start(&process->child, &process->failure))
        return false;
    timer_set(&process->deadline, START_TIMEOUT);
    if (!ref_keeper_tell(&supervisor->refs, &process->child, &process->failure) ||
        !child_config_send(&config, &process->child, &process->failure))
        child_kill(&process->child);
    return true;
}

/* A child that is not ready is told when it becomes so. */
static void tell_if_ready(struct child *child, enum control_type type, uint32_t number)
{
    if (child->is_ready && control_is_for(type, child->kind))
        child_send(child, type, number, NULL, -1);
}

static void become_ready(struct supervised *process)
{
    struct supervisor *supervisor = process->supervisor;
    struct child *child = &process->child;
    child->is_ready = true;
    timer_cancel(&process->deadline);
    tell_if_ready(child, CONTROL_AUDIT_STATE, audit_log_problem(supervisor->log) != NULL);
    if (supervisor->is_withdrawn)
        tell_if_ready(child, CONTROL_WITHDRAW, 0);
    if (child->kind == CHILD_CONNECTOR)
        resolv_watch_tell(&supervisor->resolv_watch);
    if (!child_config_join(&supervisor->registry, child, supervisor->options.workers,
                           &process->failure))
        child_kill(child);
    sessions_join(&supervisor->sessions, child);
    if (supervisor->phase != PHASE_RUNNING)
        return;
    if (child->kind == CHILD_BROKER)
        policy_registry_provide(&supervisor->registry, SELECT_IN_FORCE);
    tell_if_ready(child, CONTROL_SERVE, 0);
}

/* Only the connector has the broker for a client. Any other breach is put down to the proxy. */
static void take_breach(struct supervised *process, const struct control_message *message)
{
    enum child_kind finder = process->child.kind;
    bool is_brokers = finder == CHILD_CONNECTOR && message->number == CHILD_BROKER;
    supervisor_notice(&process->supervisor->options, "the %s found a breach of protocol: %s",
                      child_kind_name(finder), message->text);
    child_kill(child_of(process->supervisor, is_brokers ? CHILD_BROKER : CHILD_PROXY));
}

static struct supervised *supervised_of(struct child *child)
{
    return CONTAINER_OF(child, struct supervised, child);
}

/* A child process may be compromised, so each message is believed only when it makes sense. */
static void on_child_message(struct child *child, const struct control_message *message)
{
    struct supervised *process = supervised_of(child);
    if (message->type == CONTROL_READY && !process->child.is_ready) {
        become_ready(process);
    } else if (message->type == CONTROL_FAILED && !process->child.is_ready) {
        error_format(&process->failure, "%s", message->text);
    } else if (message->type == CONTROL_BREACH && process->child.is_ready) {
        take_breach(process, message);
    } else if (message->type == CONTROL_CANCEL) {
        sessions_cancel_direct(&process->supervisor->sessions, message->text);
    } else if (child->kind == CHILD_BROKER &&
               policy_registry_take(&process->supervisor->registry, message)) {
        reload_advance(&process->supervisor->reload);
    } else if (!ref_keeper_take(&process->supervisor->refs, child, message) &&
               !ticket_watch_take(&process->supervisor->tickets, child, message) &&
               !reload_take(&process->supervisor->reload, child, message)) {
        child_kill(child);
    }
}

static void on_child_line(struct child *child, const char *line)
{
    supervisor_notice(&supervised_of(child)->supervisor->options, "%s: %s",
                      child_kind_name(child->kind), line);
}

static void schedule_restart(struct supervised *process)
{
    struct supervisor *supervisor = process->supervisor;
    if (clock_now() - process->started > STEADY)
        process->back_off = 0;
    if (process->back_off)
        supervisor_notice(&supervisor->options, "restarting the %s in %u ms: %s",
                          child_kind_name(process->child.kind), (unsigned)process->back_off,
                          process->failure.message);
    else
        supervisor_notice(&supervisor->options, "restarting the %s: %s",
                          child_kind_name(process->child.kind), process->failure.message);
    audit_log_event(supervisor->log, "restart", supervisor->options.sandbox,
                    child_kind_name(process->child.kind));
    metrics_count(supervisor->options.metrics, METRICS_RESTARTED + process->child.kind);
    timer_set(&process->restart, process->back_off);
    process->back_off = size_min(size_max(2 * process->back_off, FIRST_BACK_OFF), LONGEST_BACK_OFF);
}

static void on_child_exit(struct child *child, int status)
{
    struct supervised *process = supervised_of(child);
    bool was_ready = process->child.is_ready;
    process->child.is_ready = false;
    timer_cancel(&process->deadline);
    if (child->kind == CHILD_BROKER)
        policy_registry_lose_broker(&process->supervisor->registry);
    if (child->kind == CHILD_PROXY)
        metrics_lose_proxy(process->supervisor->options.metrics);
    if (control_is_for(CONTROL_VERIFIER, child->kind))
        ticket_watch_lose_process(&process->supervisor->tickets, child);
    reload_lose_process(&process->supervisor->reload, child);
    char *name = format_string("the %s", child_kind_name(child->kind));
    if (!process->failure.message[0])
        process_describe_end(name, status, &process->failure);
    free(name);

    if (process->supervisor->phase == PHASE_RUNNING)
        schedule_restart(process);
    if (process->supervisor->phase == PHASE_STOPPING && was_ready && status != 0) {
        supervisor_notice(&process->supervisor->options, "%s", process->failure.message);
        process->supervisor->has_lost_process |= control_is_for(CONTROL_WORKER, child->kind);
    }
}

static void on_restart(struct timer *timer)
{
    struct supervised *process = CONTAINER_OF(timer, struct supervised, restart);
    /* It would start with policies that the others are about to drop, or do not have yet. */
    if (process->supervisor->reload.state != RELOAD_IDLE)
        timer_set(timer, FIRST_BACK_OFF);
    else if (!launch(process))
        schedule_restart(process);
}

static void on_deadline(struct timer *timer)
{
    struct supervised *process = CONTAINER_OF(timer, struct supervised, deadline);
    error_format(&process->failure, "the %s did not answer in time",
                 child_kind_name(process->child.kind));
    child_kill(&process->child);
}

static void on_record(void *context, const struct audit_record *record)
{
    const struct supervisor_options *options = &((struct supervisor *)context)->options;
    metrics_count_record(options->metrics, record);
    if (options->on_record && !record->lost && !record->is_unlisted)
        options->on_record(options->context, record);
}

static void on_audit_state(void *context, const char *problem)
{
    struct supervisor *supervisor = context;
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++)
        tell_if_ready(child_of(supervisor, kind), CONTROL_AUDIT_STATE,
                      audit_log_problem(supervisor->log) != NULL);
    sessions_tell(&supervisor->sessions, CONTROL_AUDIT_STATE, problem != NULL, -1);
    if (supervisor->phase != PHASE_RUNNING)
        return;
    if (problem)
        supervisor_notice(&supervisor->options,
                          "cannot write the audit log, so requests are refused: %s", problem);
    else
        supervisor_notice(&supervisor->options, "the audit log can be written again");
}

static void on_secret_outcome(struct task *task)
{
    reload_advance(&CONTAINER_OF(task, struct supervisor, registry.on_outcome)->reload);
}

void supervisor_reload(struct supervisor *supervisor, struct reload_wait *wait)
{
    reload_add(&supervisor->reload, wait, supervisor->phase == PHASE_RUNNING);
}

bool supervisor_read_revocations(struct supervisor *supervisor, struct reload_wait *wait,
                                 struct error *error)
{
    return ticket_watch_await_list(&supervisor->tickets, wait, error);
}

static void init_child(struct supervisor *supervisor, enum child_kind kind)
{
    static const struct child_events events = {on_child_message, on_child_line, on_child_exit};
    struct supervised *process = &supervisor->children[kind];
    process->child = (struct child){.kind = kind, .loop = supervisor->loop, .events = &events};
    process->supervisor = supervisor;
    supervisor->registry.children[kind] = &process->child;
    timer_init(&process->restart, supervisor->loop, on_restart);
    timer_init(&process->deadline, supervisor->loop, on_deadline);
}

/* Runs one turn of the loop. False if a child has gone. */
static bool turn_while_starting(struct supervisor *supervisor, struct error *error)
{
    loop_turn(supervisor->loop);
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++) {
        if (!child_of(supervisor, kind)->pid)
            return error_set(error, "%s", supervisor->children[kind].failure.message);
    }
    return true;
}

static bool start_processes(struct supervisor *supervisor, struct error *error)
{
    /* The slowest to start come first. */
    for (enum child_kind kind = CHILD_KIND_COUNT; kind-- > 0;) {
        if (!launch(&supervisor->children[kind]))
            return error_set(error, "%s", supervisor->children[kind].failure.message);
    }
    while (children_find_unready(supervisor->registry.children) < CHILD_KIND_COUNT) {
        if (!turn_while_starting(supervisor, error))
            return false;
    }
    policy_registry_provide(&supervisor->registry, SELECT_IN_FORCE);
    while (!policy_registry_is_provided(&supervisor->registry, SELECT_IN_FORCE)) {
        if (!turn_while_starting(supervisor, error))
            return false;
    }
    if (!policy_registry_check_secrets(&supervisor->registry, SELECT_IN_FORCE, error))
        return false;

    const struct loaded_policy *policy = supervisor->options.policies.each;
    audit_log_start(supervisor->log, supervisor->options.sandbox, policy->path,
                    policy->source.is_learning);
    const char *problem = audit_log_problem(supervisor->log);
    if (problem)
        return error_set(error, "cannot write the audit log: %s", problem);
    if (policy->policy->dns_count == 0)
        resolv_watch_start(&supervisor->resolv_watch, supervisor->loop,
                           child_of(supervisor, CHILD_CONNECTOR));
    supervisor->phase = PHASE_RUNNING;
    tell_if_ready(child_of(supervisor, CHILD_PROXY), CONTROL_SERVE, 0);
    return true;
}

struct supervisor *supervisor_start(struct loop *loop, const struct supervisor_options *options,
                                    struct error *error)
{
    REQUIRE(options->workers >= 1 && options->workers <= WORKER_LIMIT);
    struct supervisor *supervisor = allocate(sizeof *supervisor);
    supervisor->loop = loop;
    supervisor->options = *options;
    supervisor->log = audit_log_new(
        loop, options->audit, (struct audit_log_owner){supervisor, on_record, on_audit_state});
    supervisor->approvals = approvals_new(loop, supervisor->log);
    supervisor->registry = (struct policy_registry){
        .loop = loop, .options = &supervisor->options, .on_outcome.run = on_secret_outcome};
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++)
        init_child(supervisor, kind);
    policy_registry_open(&supervisor->registry);
    if (options->store && options->store->key >= 0)
        supervisor->registry.store.access.key = fcntl(options->store->key, F_DUPFD_CLOEXEC, 0);
    supervisor->tickets =
        (struct ticket_watch){.options = &supervisor->options,
                              .sessions = &supervisor->sessions,
                              .processes = {{.child = child_of(supervisor, CHILD_PROXY)},
                                            {.child = child_of(supervisor, CHILD_BROKER)}}};
    supervisor->reload = (struct reload){&supervisor->options, &supervisor->registry,
                                         supervisor->log, .tickets = &supervisor->tickets};
    supervisor->sessions =
        (struct sessions){{&supervisor->options, supervisor->log, supervisor->approvals,
                           .registry = &supervisor->registry},
                          &supervisor->tickets,
                          .refs = &supervisor->refs};
    reload_init(&supervisor->reload);
    ref_keeper_open(&supervisor->refs, loop, &supervisor->options);

    bool ok = ticket_watch_open(&supervisor->tickets, loop, error) &&
              policy_registry_propose(&supervisor->registry, &supervisor->options.policies, error);
    policy_registry_settle(&supervisor->registry, ok);
    if (ok && start_processes(supervisor, error))
        return supervisor;
    (void)supervisor_stop(supervisor, 0);
    return NULL;
}

const char *supervisor_why_unready(const struct supervisor *supervisor)
{
    static const char *const restarting[CHILD_KIND_COUNT] = {
        [CHILD_CONNECTOR] = "the connector is restarting",
        [CHILD_CA] = "the ca is restarting",
        [CHILD_BROKER] = "the broker is restarting",
        [CHILD_PROXY] = "the proxy is restarting",
    };
    enum child_kind unready = children_find_unready(supervisor->registry.children);
    if (unready < CHILD_KIND_COUNT)
        return restarting[unready];
    return audit_log_problem(supervisor->log) ? "the audit log cannot be written" : NULL;
}

struct audit_log *supervisor_log(struct supervisor *supervisor)
{
    return supervisor->log;
}

struct approvals *supervisor_approvals(struct supervisor *supervisor)
{
    return supervisor->approvals;
}

void supervisor_withdraw(struct supervisor *supervisor)
{
    supervisor->is_withdrawn = true;
    tell_if_ready(child_of(supervisor, CHILD_PROXY), CONTROL_WITHDRAW, 0);
}

static void begin_stopping(struct supervised *process, uint32_t grace)
{
    if (process->child.is_ready)
        child_send(&process->child, CONTROL_DRAIN, grace, NULL, -1);
    else
        child_kill(&process->child);
    timer_set(&process->deadline, (uint64_t)grace + EXIT_TIMEOUT);
}

static void await_exit(struct supervised *process)
{
    while (process->child.pid)
        loop_turn(process->supervisor->loop);
    timer_cancel(&process->deadline);
}

bool supervisor_stop(struct supervisor *supervisor, uint32_t grace)
{
    if (!supervisor)
        return true;
    bool was_running = supervisor->phase == PHASE_RUNNING;
    supervisor->phase = PHASE_STOPPING;
    audit_log_begin_closing(supervisor->log);
    reload_abandon(&supervisor->reload);
    resolv_watch_stop(&supervisor->resolv_watch);
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++)
        timer_cancel(&supervisor->children[kind].restart);
    /* Each goes before those that it needs. A token helper that is left needs the connector. */
    struct supervised *children = supervisor->children;
    begin_stopping(&children[CHILD_PROXY], grace);
    await_exit(&children[CHILD_PROXY]);
    sessions_close(&supervisor->sessions);
    begin_stopping(&children[CHILD_BROKER], 0);
    begin_stopping(&children[CHILD_CA], 0);
    await_exit(&children[CHILD_BROKER]);
    await_exit(&children[CHILD_CA]);
    approvals_free(supervisor->approvals);
    policy_registry_close(&supervisor->registry);
    begin_stopping(&children[CHILD_CONNECTOR], 0);
    await_exit(&children[CHILD_CONNECTOR]);
    ticket_watch_close(&supervisor->tickets);
    reload_close(&supervisor->reload);
    ref_keeper_close(&supervisor->refs);
    resolv_watch_close(&supervisor->resolv_watch);
    bool is_written = audit_log_close(supervisor->log);
    bool is_complete = is_written && !supervisor->has_lost_process;
    if (was_running && !is_complete)
        supervisor_notice(&supervisor->options, is_written
                                                    ? "its last audit records may be missing"
                                                    : "some audit records could not be written");
    free(supervisor);
    return is_complete;
}
