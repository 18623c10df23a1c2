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
    START_PATIENCE = 30 * 1000, /* all in milliseconds */
    EXIT_PATIENCE = 5 * 1000,
    STEADY = 10 * 1000, /* a role that ran for this long is restarted at once */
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
    bool has_lost_role; /* while stopping, and with it the records that it held */
    struct audit_log *log;
    struct approvals *approvals;
    struct catalogue catalogue;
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

static bool is_broker(const struct supervised *role)
{
    return role == &role->supervisor->broker;
}

static struct supervised *other_than(struct supervised *role)
{
    return is_broker(role) ? &role->supervisor->proxy : &role->supervisor->broker;
}

static bool brief(struct supervised *role, struct error *error)
{
    struct supervisor *supervisor = role->supervisor;
    struct briefing briefing = {&supervisor->options,
                                supervisor->log,
                                supervisor->approvals,
                                &supervisor->catalogue,
                                &supervisor->reloads.reload.rotation,
                                &supervisor->tickets};
    return briefing_give(&briefing, &role->child, is_broker(role), error);
}

/* Ends in the role's being ready, or else in on_child_exit(). False if there is no process. */
static bool launch(struct supervised *role)
{
    role->failure.message[0] = '\0';
    role->started = clock_now();
    if (!child_start(&role->child, &role->failure))
        return false;
    timer_set(&role->deadline, START_PATIENCE);
    if (!brief(role, &role->failure))
        child_kill(&role->child);
    return true;
}

/* The ids of its exchanges start from our number, so the proxy has no say in the broker's. */
static bool share_wire(struct supervised *role, uint32_t worker)
{
    uint64_t first_id = 0;
    randombytes_buf(&first_id, sizeof first_id);
    char *text = format_string("%" PRIu64, first_id);
    bool ok = children_share_pair(&role->child, &other_than(role)->child, 0, CONTROL_WIRE, worker,
                                  text, SOCK_STREAM, &role->failure);
    free(text);
    return ok;
}

static void connect_roles(struct supervised *role)
{
    struct supervisor *supervisor = role->supervisor;
    bool ok = catalogue_connect(&supervisor->catalogue, SELECT_IN_FORCE, &role->failure);
    for (uint32_t i = 0; ok && i < supervisor->options.workers; i++)
        ok = share_wire(role, i);
    if (!ok)
        child_kill(&role->child);
}

static void tell_audit_state(struct supervised *role)
{
    bool failing = audit_log_problem(role->supervisor->log) != NULL;
    if (role->ready)
        child_send(&role->child, CONTROL_AUDIT_STATE, failing, NULL, -1);
}

static void tell_if_withdrawn(struct supervised *role)
{
    if (role->ready && role->supervisor->is_withdrawn)
        child_send(&role->child, CONTROL_WITHDRAW, 0, NULL, -1);
}

static void on_resolv_conf(struct resolv_watch *watch)
{
    struct supervisor *supervisor = CONTAINER_OF(watch, struct supervisor, resolv_watch);
    if (supervisor->proxy.ready)
        resolv_watch_tell(watch, &supervisor->proxy.child);
    if (supervisor->broker.ready)
        resolv_watch_tell(watch, &supervisor->broker.child);
}

static void become_ready(struct supervised *role)
{
    role->ready = true;
    timer_cancel(&role->deadline);
    tell_audit_state(role);
    tell_if_withdrawn(role);
    resolv_watch_tell(&role->supervisor->resolv_watch, &role->child);
    if (is_broker(role))
        catalogue_provide(&role->supervisor->catalogue, SELECT_IN_FORCE);
    if (other_than(role)->ready)
        connect_roles(role);
    if (role->supervisor->phase == PHASE_RUNNING)
        child_send(&role->child, CONTROL_SERVE, 0, NULL, -1);
}

static struct supervised *supervised_of(struct child *child)
{
    return CONTAINER_OF(child, struct supervised, child);
}

/* A role may be compromised, so each message is believed only when it makes sense. */
static void on_child_message(struct child *child, const struct control_message *message)
{
    struct supervised *role = supervised_of(child);
    if (message->type == CONTROL_READY && !role->ready) {
        become_ready(role);
    } else if (message->type == CONTROL_FAILED && !role->ready) {
        error_format(&role->failure, "%s", message->text);
    } else if (message->type == CONTROL_BREACH && role->ready) {
        /* A new proxy gets new wires, and it is the role that faces the agent. */
        notice(role->supervisor, "the %s found a breach of the wire protocol: %s", child->name,
               message->text);
        child_kill(&role->supervisor->proxy.child);
    } else if (is_broker(role) && catalogue_take(&role->supervisor->catalogue, message)) {
        reload_advance(&role->supervisor->reloads.reload);
    } else if (!ticket_watch_take(&role->supervisor->tickets, child, message) &&
               !reload_take(&role->supervisor->reloads.reload, child, message)) {
        child_kill(child);
    }
}

static void on_child_line(struct child *child, const char *line)
{
    notice(supervised_of(child)->supervisor, "%s: %s", child->name, line);
}

static void schedule_restart(struct supervised *role)
{
    struct supervisor *supervisor = role->supervisor;
    if (clock_now() - role->started > STEADY)
        role->back_off = 0;
    if (role->back_off)
        notice(supervisor, "restarting the %s in %u ms: %s", role->child.name,
               (unsigned)role->back_off, role->failure.message);
    else
        notice(supervisor, "restarting the %s: %s", role->child.name, role->failure.message);
    audit_log_event(supervisor->log, "restart", supervisor->options.sandbox, role->child.name);
    metrics_count(supervisor->options.metrics,
                  is_broker(role) ? METRICS_BROKER_RESTARTED : METRICS_PROXY_RESTARTED);
    timer_set(&role->restart, role->back_off);
    role->back_off = size_min(size_max(2 * role->back_off, FIRST_BACK_OFF), LONGEST_BACK_OFF);
}

static void on_child_exit(struct child *child, int status)
{
    struct supervised *role = supervised_of(child);
    bool was_ready = role->ready;
    role->ready = false;
    timer_cancel(&role->deadline);
    if (is_broker(role))
        catalogue_lose_broker(&role->supervisor->catalogue);
    else
        metrics_lose_proxy(role->supervisor->options.metrics);
    ticket_watch_lose_role(&role->supervisor->tickets, child);
    reload_lose_role(&role->supervisor->reloads.reload, child);
    if (!role->failure.message[0])
        process_describe_end(is_broker(role) ? "the broker" : "the proxy", status, &role->failure);

    if (role->supervisor->phase == PHASE_RUNNING)
        schedule_restart(role);
    if (role->supervisor->phase == PHASE_STOPPING && was_ready && status != 0) {
        notice(role->supervisor, "%s", role->failure.message);
        role->supervisor->has_lost_role = true;
    }
}

static void on_restart(struct timer *timer)
{
    struct supervised *role = CONTAINER_OF(timer, struct supervised, restart);
    /* It would start with policies that the other role is about to drop, or does not have yet. */
    if (role->supervisor->reloads.reload.state != RELOAD_IDLE)
        timer_set(timer, FIRST_BACK_OFF);
    else if (!launch(role))
        schedule_restart(role);
}

static void on_deadline(struct timer *timer)
{
    struct supervised *role = CONTAINER_OF(timer, struct supervised, deadline);
    error_format(&role->failure, "the %s did not answer in time", role->child.name);
    child_kill(&role->child);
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

static bool roles_are_ready(struct reload_queue *queue)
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

static void init_role(struct supervisor *supervisor, struct supervised *role, const char *name)
{
    static const struct child_events events = {on_child_message, on_child_line, on_child_exit};
    role->child = (struct child){.name = name, .loop = supervisor->loop, .events = &events};
    role->supervisor = supervisor;
    timer_init(&role->restart, supervisor->loop, on_restart);
    timer_init(&role->deadline, supervisor->loop, on_deadline);
}

static bool start_roles(struct supervisor *supervisor, struct error *error)
{
    struct supervised *proxy = &supervisor->proxy;
    struct supervised *broker = &supervisor->broker;
    if (launch(broker))
        launch(proxy);
    while (proxy->child.pid && broker->child.pid &&
           !(proxy->ready && broker->ready &&
             catalogue_is_provided(&supervisor->catalogue, SELECT_IN_FORCE)))
        loop_turn(supervisor->loop);
    if (!proxy->ready || !broker->ready)
        return error_set(error, "%s", (broker->child.pid ? proxy : broker)->failure.message);
    if (!catalogue_check_secrets(&supervisor->catalogue, SELECT_IN_FORCE, error))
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
    init_role(supervisor, &supervisor->proxy, "proxy");
    init_role(supervisor, &supervisor->broker, "broker");
    supervisor->catalogue = (struct catalogue){.loop = loop,
                                               .proxy = &supervisor->proxy.child,
                                               .broker = &supervisor->broker.child,
                                               .workers = options->workers,
                                               .names_policies = options->tenant_connections > 0,
                                               .withholds = options->without_secrets,
                                               .metrics = options->metrics,
                                               .notice = pass_notice,
                                               .context = supervisor};
    catalogue_open(&supervisor->catalogue);
    if (options->store && options->store->key >= 0)
        supervisor->catalogue.store.key = fcntl(options->store->key, F_DUPFD_CLOEXEC, 0);
    supervisor->tickets = (struct ticket_watch){
        .options = &supervisor->options,
        .roles = {{.child = &supervisor->proxy.child}, {.child = &supervisor->broker.child}}};
    supervisor->reloads = (struct reload_queue){.options = &supervisor->options,
                                                .log = supervisor->log,
                                                .tickets = &supervisor->tickets,
                                                .roles_are_ready = roles_are_ready};
    reload_queue_init(&supervisor->reloads, &supervisor->catalogue);

    bool ok = ticket_watch_open(&supervisor->tickets, loop, error) &&
              catalogue_propose(&supervisor->catalogue, &supervisor->options.policies, error);
    catalogue_settle(&supervisor->catalogue, ok);
    if (ok && start_roles(supervisor, error))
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

static void stop_role(struct supervised *role, uint32_t grace)
{
    if (role->ready)
        child_send(&role->child, CONTROL_DRAIN, grace, NULL, -1);
    else
        child_kill(&role->child);
    timer_set(&role->deadline, (uint64_t)grace + EXIT_PATIENCE);
    while (role->child.pid)
        loop_turn(role->supervisor->loop);
    timer_cancel(&role->deadline);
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
    stop_role(&supervisor->proxy, grace);
    stop_role(&supervisor->broker, 0);
    approvals_free(supervisor->approvals);
    catalogue_close(&supervisor->catalogue);
    ticket_watch_close(&supervisor->tickets);
    reload_queue_close(&supervisor->reloads);
    bool is_written = audit_log_close(supervisor->log);
    bool is_complete = is_written && !supervisor->has_lost_role;
    if (was_running && !is_complete)
        notice(supervisor, is_written ? "its last audit records may be missing"
                                      : "some audit records could not be written");
    free(supervisor);
    return is_complete;
}
