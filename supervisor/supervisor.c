#include "supervisor/supervisor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "supervisor/audit_log.h"
#include "supervisor/child.h"
#include "supervisor/child_config.h"
#include "supervisor/process.h"
#include "supervisor/reload_queue.h"
#include "supervisor/resolv_watch.h"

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
    bool ready;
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
    struct reload_queue reloads;
    struct resolv_watch resolv_watch;
    struct ticket_watch tickets;
    struct supervised proxy;
    struct supervised broker;
};

PRINTF_LIKE(2, 3) static void notice(struct supervisor *supervisor, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    if (supervisor->options.on_notice)
        supervisor->options.on_notice(supervisor->options.context, buffer_string(&text));
    buffer_free(&text);
}

static bool is_broker(const struct supervised *process)
{
    return process == &process->supervisor->broker;
}

static struct supervised *other_than(struct supervised *process)
{
    return is_broker(process) ? &process->supervisor->proxy : &process->supervisor->broker;
}

static bool brief(struct supervised *process, struct error *error)
{
    struct supervisor *supervisor = process->supervisor;
    struct child_config config = {&supervisor->options,
                                  supervisor->log,
                                  supervisor->approvals,
                                  &supervisor->registry,
                                  &supervisor->reloads.reload.rotation,
                                  &supervisor->tickets};
    return child_config_send(&config, &process->child, is_broker(process), error);
}

/* Ends in the child process's being ready, or else in on_child_exit(). False if there is no
 * process. */
static bool launch(struct supervised *process)
{
    process->failure.message[0] = '\0';
    process->started = clock_now();
    if (!child_start(&process->child, &process->failure))
        return false;
    timer_set(&process->deadline, START_TIMEOUT);
    if (!brief(process, &process->failure))
        child_kill(&process->child);
    return true;
}

/* The ids of its exchanges start from our number, so the proxy has no say in the broker's. */
static bool share_wire(struct supervised *process, uint32_t worker)
{
    uint64_t first_id = 0;
    randombytes_buf(&first_id, sizeof first_id);
    char *text = format_string("%" PRIu64, first_id);
    bool ok = children_share_pair(&process->child, &other_than(process)->child, 0, CONTROL_WIRE,
                                  worker, text, SOCK_STREAM, &process->failure);
    free(text);
    return ok;
}

static void connect_processes(struct supervised *process)
{
    struct supervisor *supervisor = process->supervisor;
    bool ok = policy_registry_connect(&supervisor->registry, SELECT_IN_FORCE, &process->failure);
    for (uint32_t i = 0; ok && i < supervisor->options.workers; i++)
        ok = share_wire(process, i);
    if (!ok)
        child_kill(&process->child);
}

static void tell_audit_state(struct supervised *process)
{
    bool failing = audit_log_problem(process->supervisor->log) != NULL;
    if (process->ready)
        child_send(&process->child, CONTROL_AUDIT_STATE, failing, NULL, -1);
}

static void tell_if_withdrawn(struct supervised *process)
{
    if (process->ready && process->supervisor->is_withdrawn)
        child_send(&process->child, CONTROL_WITHDRAW, 0, NULL, -1);
}

static void on_resolv_conf(struct resolv_watch *watch)
{
    struct supervisor *supervisor = CONTAINER_OF(watch, struct supervisor, resolv_watch);
    if (supervisor->proxy.ready)
        resolv_watch_tell(watch, &supervisor->proxy.child);
    if (supervisor->broker.ready)
        resolv_watch_tell(watch, &supervisor->broker.child);
}

static void become_ready(struct supervised *process)
{
    process->ready = true;
    timer_cancel(&process->deadline);
    tell_audit_state(process);
    tell_if_withdrawn(process);
    resolv_watch_tell(&process->supervisor->resolv_watch, &process->child);
    if (is_broker(process))
        policy_registry_provide(&process->supervisor->registry, SELECT_IN_FORCE);
    if (other_than(process)->ready)
        connect_processes(process);
    if (process->supervisor->phase == PHASE_RUNNING)
        child_send(&process->child, CONTROL_SERVE, 0, NULL, -1);
}

static struct supervised *supervised_of(struct child *child)
{
    return CONTAINER_OF(child, struct supervised, child);
}

/* A child process may be compromised, so each message is believed only when it makes sense. */
static void on_child_message(struct child *child, const struct control_message *message)
{
    struct supervised *process = supervised_of(child);
    if (message->type == CONTROL_READY && !process->ready) {
        become_ready(process);
    } else if (message->type == CONTROL_FAILED && !process->ready) {
        error_format(&process->failure, "%s", message->text);
    } else if (message->type == CONTROL_BREACH && process->ready) {
        /* A new proxy gets new wires, and it is the child process that faces the agent. */
        notice(process->supervisor, "the %s found a breach of the wire protocol: %s", child->name,
               message->text);
        child_kill(&process->supervisor->proxy.child);
    } else if (is_broker(process) &&
               policy_registry_take(&process->supervisor->registry, message)) {
        reload_advance(&process->supervisor->reloads.reload);
    } else if (!ticket_watch_take(&process->supervisor->tickets, child, message) &&
               !reload_take(&process->supervisor->reloads.reload, child, message)) {
        child_kill(child);
    }
}

static void on_child_line(struct child *child, const char *line)
{
    notice(supervised_of(child)->supervisor, "%s: %s", child->name, line);
}

static void schedule_restart(struct supervised *process)
{
    struct supervisor *supervisor = process->supervisor;
    if (clock_now() - process->started > STEADY)
        process->back_off = 0;
    if (process->back_off)
        notice(supervisor, "restarting the %s in %u ms: %s", process->child.name,
               (unsigned)process->back_off, process->failure.message);
    else
        notice(supervisor, "restarting the %s: %s", process->child.name, process->failure.message);
    audit_log_event(supervisor->log, "restart", supervisor->options.sandbox, process->child.name);
    metrics_count(supervisor->options.metrics,
                  is_broker(process) ? METRICS_BROKER_RESTARTED : METRICS_PROXY_RESTARTED);
    timer_set(&process->restart, process->back_off);
    process->back_off = size_min(size_max(2 * process->back_off, FIRST_BACK_OFF), LONGEST_BACK_OFF);
}

static void on_child_exit(struct child *child, int status)
{
    struct supervised *process = supervised_of(child);
    bool was_ready = process->ready;
    process->ready = false;
    timer_cancel(&process->deadline);
    if (is_broker(process))
        policy_registry_lose_broker(&process->supervisor->registry);
    else
        metrics_lose_proxy(process->supervisor->options.metrics);
    ticket_watch_lose_process(&process->supervisor->tickets, child);
    reload_lose_process(&process->supervisor->reloads.reload, child);
    if (!process->failure.message[0])
        process_describe_end(is_broker(process) ? "the broker" : "the proxy", status,
                             &process->failure);

    if (process->supervisor->phase == PHASE_RUNNING)
        schedule_restart(process);
    if (process->supervisor->phase == PHASE_STOPPING && was_ready && status != 0) {
        notice(process->supervisor, "%s", process->failure.message);
        process->supervisor->has_lost_process = true;
    }
}

static void on_restart(struct timer *timer)
{
    struct supervised *process = CONTAINER_OF(timer, struct supervised, restart);
    /* It would start with policies that the other child process is about to drop, or does not have
     * yet. */
    if (process->supervisor->reloads.reload.state != RELOAD_IDLE)
        timer_set(timer, FIRST_BACK_OFF);
    else if (!launch(process))
        schedule_restart(process);
}

static void on_deadline(struct timer *timer)
{
    struct supervised *process = CONTAINER_OF(timer, struct supervised, deadline);
    error_format(&process->failure, "the %s did not answer in time", process->child.name);
    child_kill(&process->child);
}

static void on_record(void *context, const struct audit_record *record)
{
    const struct supervisor_options *options = &((struct supervisor *)context)->options;
    metrics_count_record(options->metrics, record);
    if (options->on_record && !record->lost && !record->is_early && !record->is_unlisted)
        options->on_record(options->context, record);
}

static void on_audit_state(void *context, const char *problem)
{
    struct supervisor *supervisor = context;
    tell_audit_state(&supervisor->proxy);
    tell_audit_state(&supervisor->broker);
    if (supervisor->phase != PHASE_RUNNING)
        return;
    if (problem)
        notice(supervisor, "cannot write the audit log, so requests are refused: %s", problem);
    else
        notice(supervisor, "the audit log can be written again");
}

static void pass_notice(void *context, const char *text)
{
    notice(context, "%s", text);
}

static bool processes_are_ready(struct reload_queue *queue)
{
    const struct supervisor *supervisor = CONTAINER_OF(queue, struct supervisor, reloads);
    return supervisor->proxy.ready && supervisor->broker.ready;
}

void supervisor_reload(struct supervisor *supervisor, struct reload_wait *wait)
{
    reload_queue_add(&supervisor->reloads, wait, supervisor->phase == PHASE_RUNNING);
}

bool supervisor_read_revocations(struct supervisor *supervisor, struct reload_wait *wait,
                                 struct error *error)
{
    return ticket_watch_await_list(&supervisor->tickets, wait, error);
}

static void init_process(struct supervisor *supervisor, struct supervised *process,
                         const char *name)
{
    static const struct child_events events = {on_child_message, on_child_line, on_child_exit};
    process->child = (struct child){.name = name, .loop = supervisor->loop, .events = &events};
    process->supervisor = supervisor;
    timer_init(&process->restart, supervisor->loop, on_restart);
    timer_init(&process->deadline, supervisor->loop, on_deadline);
}

static bool start_processes(struct supervisor *supervisor, struct error *error)
{
    struct supervised *proxy = &supervisor->proxy;
    struct supervised *broker = &supervisor->broker;
    if (launch(broker))
        launch(proxy);
    while (proxy->child.pid && broker->child.pid &&
           !(proxy->ready && broker->ready &&
             policy_registry_is_provided(&supervisor->registry, SELECT_IN_FORCE)))
        loop_turn(supervisor->loop);
    if (!proxy->ready || !broker->ready)
        return error_set(error, "%s", (broker->child.pid ? proxy : broker)->failure.message);
    if (!policy_registry_check_secrets(&supervisor->registry, SELECT_IN_FORCE, error))
        return false;

    const struct loaded_policy *policy = supervisor->options.policies.each;
    audit_log_start(supervisor->log, supervisor->options.sandbox, policy->path,
                    policy->source.is_learning);
    const char *problem = audit_log_problem(supervisor->log);
    if (problem)
        return error_set(error, "cannot write the audit log: %s", problem);
    if (policy->policy->dns_count == 0)
        resolv_watch_start(&supervisor->resolv_watch, supervisor->loop, on_resolv_conf);
    supervisor->phase = PHASE_RUNNING;
    child_send(&proxy->child, CONTROL_SERVE, 0, NULL, -1);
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
    init_process(supervisor, &supervisor->proxy, "proxy");
    init_process(supervisor, &supervisor->broker, "broker");
    supervisor->registry =
        (struct policy_registry){.loop = loop,
                                 .proxy = &supervisor->proxy.child,
                                 .broker = &supervisor->broker.child,
                                 .workers = options->workers,
                                 .names_policies = options->tenant_connections > 0,
                                 .withholds = options->without_secrets,
                                 .metrics = options->metrics,
                                 .notice = pass_notice,
                                 .context = supervisor};
    policy_registry_open(&supervisor->registry);
    if (options->store && options->store->key >= 0)
        supervisor->registry.store.key = fcntl(options->store->key, F_DUPFD_CLOEXEC, 0);
    supervisor->tickets = (struct ticket_watch){
        .options = &supervisor->options,
        .processes = {{.child = &supervisor->proxy.child}, {.child = &supervisor->broker.child}}};
    supervisor->reloads = (struct reload_queue){.options = &supervisor->options,
                                                .log = supervisor->log,
                                                .tickets = &supervisor->tickets,
                                                .processes_are_ready = processes_are_ready};
    reload_queue_init(&supervisor->reloads, &supervisor->registry);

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
    if (!supervisor->proxy.ready)
        return "the proxy is restarting";
    if (!supervisor->broker.ready)
        return "the broker is restarting";
    return audit_log_problem(supervisor->log) ? "the audit log cannot be written" : NULL;
}

const char *supervisor_revocations(const struct supervisor *supervisor)
{
    return supervisor->options.revocations;
}

struct approvals *supervisor_approvals(struct supervisor *supervisor)
{
    return supervisor->approvals;
}

void supervisor_withdraw(struct supervisor *supervisor)
{
    supervisor->is_withdrawn = true;
    tell_if_withdrawn(&supervisor->proxy);
}

static void stop_process(struct supervised *process, uint32_t grace)
{
    if (process->ready)
        child_send(&process->child, CONTROL_DRAIN, grace, NULL, -1);
    else
        child_kill(&process->child);
    timer_set(&process->deadline, (uint64_t)grace + EXIT_TIMEOUT);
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
    reload_queue_abandon(&supervisor->reloads);
    resolv_watch_stop(&supervisor->resolv_watch);
    timer_cancel(&supervisor->proxy.restart);
    timer_cancel(&supervisor->broker.restart);
    /* The proxy first: its open exchanges need the broker. */
    stop_process(&supervisor->proxy, grace);
    stop_process(&supervisor->broker, 0);
    approvals_free(supervisor->approvals);
    policy_registry_close(&supervisor->registry);
    ticket_watch_close(&supervisor->tickets);
    reload_queue_close(&supervisor->reloads);
    bool is_written = audit_log_close(supervisor->log);
    bool is_complete = is_written && !supervisor->has_lost_process;
    if (was_running && !is_complete)
        notice(supervisor, is_written ? "its last audit records may be missing"
                                      : "some audit records could not be written");
    free(supervisor);
    return is_complete;
}
