#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "cli/advice/warnings.h"
#include "cli/commands.h"
#include "cli/installation.h"
#include "cli/policy_options.h"
#include "cli/serve/interfaces.h"
#include "cli/serve/listening.h"
#include "cli/serve/monitoring.h"
#include "cli/serve/tickets.h"
#include "config/node.h"
#include "config/service.h"
#include "policy/ticket/ticket.h"
#include "supervisor/control/server.h"
#include "supervisor/executables.h"
#include "supervisor/memory_limit.h"
#include "supervisor/supervisor.h"
#include "worker/trimmer.h"

static const char help[] =
    "usage: keyhole serve [OPTION...]\n"
    "\n"
    "Runs the proxy for clients that you start yourself. Nothing makes them use it, unless they "
    "are\n"
    "behind --gateway; see also `keyhole run`. SIGTERM lets open requests finish.\n"
    "SIGHUP or `keyhole reload` reads the policy again; if it is bad, the old one stays.\n"
    "\n" POLICY_OPTIONS_HELP POLICY_FOLDER_HELP TICKETS_HELP LISTENING_HELP INTERFACES_HELP
    "  --tenant-connections N\n"
    "                       how many one ticket's name or one gateway may keep open\n"
    "                       (default: 1024)\n"
    "  --memory SIZE        for requests and replies on their way, shared fairly\n"
    "                       (default: 512MiB, or half of a cgroup's limit if less)\n"
    "  --audit FILE         the audit log, or - for standard output (default: audit.jsonl in the\n"
    "                       state folder)\n"
    "  --workers N          threads in each of proxy and broker (default: one per "
    "core)\n" SIGNING_HELP MONITORING_HELP "\n"
    "example:\n"
    "  keyhole serve -c policy.yaml &\n"
    "  eval \"$(keyhole env -c policy.yaml)\"\n";

#define MEMORY_MOST ((uint64_t)1 << 40)

enum {
    DRAIN_GRACE = 25 * 1000, /* milliseconds; under the 30 s after which Kubernetes kills */
    DEFAULT_CONNECTIONS = 1024,
    MOST_CONNECTIONS = 65536,
    QUIET = 5 * 1000, /* milliseconds between lines: an agent can ask and withdraw without end */
    METHOD_WIDTH = 16,
    URL_WIDTH = 200,
};

struct service {
    struct installation installation;
    struct policy_options policy;
    struct listening listening;
    struct interfaces interfaces;
    struct tickets tickets;
    const char *audit;
    unsigned workers;
    unsigned tenant_connections; /* 0 if there are no tenants */
    uint64_t memory;             /* or 0 */
    struct monitoring monitoring;

    struct authority_files authority;
    struct loop *loop;
    struct supervisor *supervisor; /* while it runs */
    struct reload_wait hang_up;
    struct approvals_watch approvals;
    uint64_t quiet_until;
    bool has_started;
};

struct signal_watch {
    struct watch watch;
    struct service *service;
};

static unsigned count_cores(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) < 0)
        return 1;
    return (unsigned)size_min((size_t)CPU_COUNT(&cores), WORKER_LIMIT);
}

static bool take_memory(uint64_t *memory, struct arguments *arguments)
{
    const char *size = NULL;
    if (!arguments_value(arguments, "--memory", &size))
        return false;
    if (!size_parse(slice_of(size), memory) || *memory < MEMORY_LEAST || *memory > MEMORY_MOST)
        arguments_fail(arguments, "--memory takes a size from 16MiB to 1TiB, such as 512MiB");
    return true;
}

static void read_flags(int argc, char **argv, struct service *service)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    while (arguments_next(&arguments)) {
        if (!policy_options_take(&service->policy, &arguments) &&
            !policy_folder_take(&service->policy, &arguments) &&
            !listening_take(&service->listening, &arguments) &&
            !interfaces_take(&service->interfaces, &arguments) &&
            !tickets_take(&service->tickets, &arguments) &&
            !take_memory(&service->memory, &arguments) &&
            !arguments_number(&arguments, "--tenant-connections", 1, MOST_CONNECTIONS,
                              &service->tenant_connections) &&
            !installation_take_certificate(&service->installation, &arguments) &&
            !arguments_value(&arguments, "--ca-key", &service->installation.key_path) &&
            !arguments_value(&arguments, "--seed", &service->installation.seed_path) &&
            !monitoring_take(&service->monitoring, &arguments) &&
            !arguments_value(&arguments, "--audit", &service->audit) &&
            !arguments_number(&arguments, "--workers", 1, WORKER_LIMIT, &service->workers))
            arguments_reject(&arguments);
    }
    arguments_end(&arguments);
    installation_check_serve_flags(&service->installation, &arguments);
    policy_folder_check_flags(&service->policy, &arguments);
    tickets_check(&service->tickets, &arguments);
    bool has_tickets = service->tickets.are_required;
    if (service->policy.folder && !has_tickets && !service->interfaces.count)
        arguments_fail(&arguments, "--policies needs --tickets or --gateway, to pick a policy");
    interfaces_check(&service->interfaces, service->policy.folder != NULL, &arguments);
    bool has_tenants = service->policy.folder || has_tickets;
    if (service->tenant_connections && !has_tenants)
        arguments_fail(&arguments, "--tenant-connections needs --policies or --tickets");
    if (!service->tenant_connections && has_tenants)
        service->tenant_connections = DEFAULT_CONNECTIONS;
    service->workers = service->workers ? service->workers : count_cores();
    listening_settle(&service->listening, &arguments, has_tickets);
}

static void on_notice(void *context, const char *text)
{
    (void)context;
    report("%s", text);
}

static void announce_request(struct approvals_watch *watch, const struct approval *arrived)
{
    struct service *service = CONTAINER_OF(watch, struct service, approvals);
    if (!arrived || clock_now() < service->quiet_until)
        return;
    service->quiet_until = clock_now() + QUIET;

    /* The output may be kept as a log, and a query may hold a credential. */
    const struct approval_request *request = &arrived->request;
    size_t shown = size_min(slice_find(ticket_cut_off(request->url), '?'), URL_WIDTH);
    report("waiting for `keyhole approve`: %.*s %.*s%s",
           SLICE_PRINT(slice_take(request->method, METHOD_WIDTH)),
           SLICE_PRINT(slice_take(request->url, shown)), shown < request->url.length ? "..." : "");
}

static bool load(const struct service *service, struct policy_set *policies, struct words *notes,
                 struct error *error)
{
    if (!policy_set_load(&service->policy, service->installation.seed, policies, notes, error))
        return false;
    for (size_t i = 0; i < policies->count; i++)
        policy_list_closed_loopback(policies->each[i].policy, notes);
    return true;
}

/* For `run --via`, which needs a ticket and the port's own TLS. */
static bool add_client_settings(const struct service *service, struct policy_set *policies,
                                struct error *error)
{
    SCOPED(buffer_free) struct buffer authority = {0};
    if (!service->tickets.are_required || !service->listening.identity.certificate_path)
        return true;
    if (!installation_read_anchors(&service->installation, &authority, error))
        return false;
    for (size_t i = 0; i < policies->count; i++) {
        struct policy *policy = policies->each[i].policy;
        SCOPED(buffer_free) struct buffer settings = {0};
        service_settings_write(policy, buffer_slice(&authority), &settings);
        policy->client_settings = arena_copy(&policy->arena, buffer_slice(&settings));
    }
    return true;
}

static bool load_first(const struct service *service, struct policy_set *policies,
                       struct error *error)
{
    struct words notes = {0};
    bool ok = load(service, policies, &notes, error);
    words_report("warning: ", &notes);
    return ok && add_client_settings(service, policies, error);
}

static bool load_again(void *context, struct policy_set *policies, struct words *caveats,
                       struct error *error)
{
    struct service *service = context;
    if (!policy_options_check_rereadable(&service->policy, error) ||
        !load(service, policies, caveats, error))
        return false;
    return add_client_settings(service, policies, error) &&
           interfaces_review(&service->interfaces, policies, caveats, error);
}

static void on_reload_begun(void *context)
{
    systemd_tell_reloading(&((struct service *)context)->listening.systemd);
}

static void on_reload_ended(void *context, bool succeeded)
{
    struct listening *listening = &((struct service *)context)->listening;
    port_identity_settle(&listening->identity, succeeded);
    systemd_tell(&listening->systemd, "READY=1");
}

static bool open_authority(void *context, struct authority_files *files, struct words *warnings,
                           struct error *error)
{
    struct service *service = context;
    if (!installation_open_authority(&service->installation, true, files, warnings, error))
        return false;
    bool ok = port_identity_stage(&service->listening.identity, files, error);
    if (!ok)
        authority_files_close(files);
    return ok;
}

/* Leaving the check to the CA process saves starting OpenSSL in one more process. */
static bool open_first_authority(struct service *service, bool check_stored, struct error *error)
{
    struct words warnings = {0};
    authority_files_close(&service->authority);
    bool ok = installation_open_authority(&service->installation, check_stored, &service->authority,
                                          &warnings, error);
    words_report("warning: ", &warnings);
    return ok;
}

static void on_reloaded(struct reload_wait *wait, const struct error *problem)
{
    if (problem)
        report("not reloaded: %s", problem->message);
    else
        report("reloaded");
    for (size_t i = 0; i < wait->caveats->count; i++)
        report("but %s", wait->caveats->items[i]);
}

static void on_signal(struct watch *watch)
{
    struct service *service = CONTAINER_OF(watch, struct signal_watch, watch)->service;
    if (watch_descriptor(watch) != SIGHUP) {
        systemd_tell(&service->listening.systemd, "STOPPING=1");
        monitoring_withdraw(&service->monitoring, watch_descriptor(watch));
    } else if (service->supervisor) {
        /* The file may have changed since a reload that is under way read it. */
        list_remove(&service->hang_up.link);
        supervisor_reload(service->supervisor, &service->hang_up);
    }
}

static bool supervise(struct service *service, const struct supervisor_options *options,
                      struct error *error)
{
    struct loop *loop = service->loop;
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    struct signal_watch signals[COUNT_OF(numbers)];
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        signals[i].service = service;
        watch_init(&signals[i].watch, loop, numbers[i], WATCH_SIGNAL, on_signal);
        watch_start(&signals[i].watch);
    }

    struct supervisor *supervisor = supervisor_start(loop, options, error);
    bool ok = service->has_started = supervisor != NULL;
    if (ok) {
        struct control_server *control = control_server_start(loop, supervisor, options);
        interfaces_announce(&service->interfaces);
        listening_announce(&service->listening);
        approvals_watch(supervisor_approvals(supervisor), &service->approvals);
        service->supervisor = supervisor;
        monitoring_begin(&service->monitoring, supervisor);
        loop_run(loop);
        service->supervisor = NULL;
        control_server_stop(control);
        listening_stop(&service->listening);
        interfaces_stop_listening(&service->interfaces);
        ok = supervisor_stop(supervisor, DRAIN_GRACE) ||
             error_set(error, "stopped with the audit log incomplete");
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        watch_stop(&signals[i].watch);
    return ok;
}

static bool serve(struct service *service, struct policy_set policies, struct error *error)
{
    struct listener listeners[PORT_LIMIT];
    struct audit_file audit = {0};
    struct supervisor_options options = {
        .policies = policies,
        .authority = &service->authority,
        .open_authority = open_authority,
        .ticket_keys = service->tickets.key_files,
        .ticket_key_count = service->tickets.key_file_count,
        .revocations = service->tickets.revocations,
        .listeners = listeners,
        .sandbox = "serve",
        .audit = &audit,
        .workers = service->workers,
        .tenant_connections = service->tenant_connections,
        .memory = service->memory,
        .has_policy_folder = service->policy.folder != NULL,
        .may_lack_state = true,
        .load = load_again,
        .on_reload_begun = on_reload_begun,
        .on_reload_ended = on_reload_ended,
        .on_notice = on_notice,
        .context = service,
    };
    bool ok = executables_open(error) &&
              audit_file_open_for_service(&audit, service->audit, error) &&
              listening_open(&service->listening, listeners, &options, error);
    ok = ok && interfaces_open(&service->interfaces, &options, error);
    /* Each policy takes a descriptor, two during a reload, and more while its helpers run. */
    struct rlimit files;
    if (service->tenant_connections && getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
    service->loop = ok ? loop_new(error) : NULL;
    struct trimmer trimmer;
    if (service->loop)
        trimmer_start(&trimmer, service->loop);
    ok = service->loop && monitoring_open(&service->monitoring, service->loop, &options, error) &&
         supervise(service, &options, error);

    monitoring_close(&service->monitoring);
    loop_free(service->loop);
    interfaces_close(&service->interfaces);
    listening_close(&service->listening);
    audit_file_close(&audit);
    return ok;
}

int command_serve(int argc, char **argv)
{
    struct service service = {.approvals.changed = announce_request,
                              .authority = {.key = -1, .certificate = -1},
                              .hang_up = {.by.signal = "SIGHUP", .done = on_reloaded}};
    read_flags(argc, argv, &service);

    struct error error;
    struct policy_set policies = {0};
    int status = EXIT_FAILED;
    if (installation_read_seed(&service.installation, &error) &&
        open_first_authority(&service, false, &error) &&
        port_identity_stage(&service.listening.identity, &service.authority, &error)) {
        if (!load_first(&service, &policies, &error) ||
            !interfaces_bind(&service.interfaces, &policies, &error))
            status = EXIT_USAGE;
        else if (tickets_open(&service.tickets, &error) && serve(&service, policies, &error))
            status = EXIT_FINE;
    }
    /* If the stored CA is to blame, this error also says where it is and what to do. */
    if (!service.has_started && service.authority.is_unchecked &&
        !open_first_authority(&service, true, &error))
        status = EXIT_FAILED;
    if (status != EXIT_FINE)
        report("%s", error.message);

    policy_set_free(&policies);
    authority_files_close(&service.authority);
    tickets_close(&service.tickets);
    policy_options_free(&service.policy);
    return status;
}
