#include <sched.h>
#include <signal.h>

#include "cli/commands.h"
#include "cli/installation.h"
#include "cli/policy_options.h"
#include "cli/serve/announcer.h"
#include "cli/serve/fairness.h"
#include "cli/serve/interfaces.h"
#include "cli/serve/listening.h"
#include "cli/serve/monitoring.h"
#include "cli/serve/tickets.h"
#include "supervisor/control/server.h"
#include "supervisor/executables.h"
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
        FAIRNESS_HELP
    "  --audit FILE         the audit log, or - for standard output (default: audit.jsonl in the\n"
    "                       state folder)\n"
    "  --workers N          threads in each of proxy and broker (default: one per "
    "core)\n" SIGNING_HELP MONITORING_HELP "\n"
    "example:\n"
    "  keyhole serve -c policy.yaml &\n"
    "  eval \"$(keyhole env -c policy.yaml)\"\n";

enum {
    DRAIN_GRACE = 25 * 1000, /* milliseconds; under the 30 s after which Kubernetes kills */
};

struct serve_flags {
    struct installation installation;
    struct policy_options policy;
    struct listening listening;
    struct interfaces interfaces;
    struct fairness fairness;
    struct tickets tickets;
    const char *audit;
    unsigned workers;
    struct monitoring monitoring;
};

struct service {
    struct serve_flags flags;
    struct authority_files authority;
    struct loop *loop;
    struct supervisor *supervisor; /* while it runs */
    struct reload_wait hang_up;
    struct announcer announcer;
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

static void read_flags(int argc, char **argv, struct serve_flags *flags)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    while (arguments_next(&arguments)) {
        if (!policy_options_take(&flags->policy, &arguments) &&
            !policy_folder_take(&flags->policy, &arguments) &&
            !listening_take(&flags->listening, &arguments) &&
            !interfaces_take(&flags->interfaces, &arguments) &&
            !tickets_take(&flags->tickets, &arguments) &&
            !fairness_take(&flags->fairness, &arguments) &&
            !installation_take_for_serve(&flags->installation, &arguments) &&
            !monitoring_take(&flags->monitoring, &arguments) &&
            !arguments_value(&arguments, "--audit", &flags->audit) &&
            !arguments_number(&arguments, "--workers", 1, WORKER_LIMIT, &flags->workers))
            arguments_reject(&arguments);
    }
    arguments_end(&arguments);
    installation_check_serve_flags(&flags->installation, &arguments);
    policy_folder_check_flags(&flags->policy, &arguments);
    tickets_check(&flags->tickets, &arguments);
    bool has_tickets = flags->tickets.are_required;
    if (flags->policy.folder && !has_tickets && !flags->interfaces.count)
        arguments_fail(&arguments, "--policies needs --tickets or --gateway, to pick a policy");
    interfaces_check(&flags->interfaces, flags->policy.folder != NULL, &arguments);
    fairness_check(&flags->fairness, flags->policy.folder || has_tickets, &arguments);
    flags->workers = flags->workers ? flags->workers : count_cores();
    listening_settle(&flags->listening, &arguments, has_tickets);
}

static void on_notice(void *context, const char *text)
{
    (void)context;
    report("%s", text);
}

static bool load_first(const struct service *service, struct policy_set *policies,
                       struct error *error)
{
    struct words notes = {0};
    bool ok = policy_set_load(&service->flags.policy, service->flags.installation.seed, policies,
                              &notes, error);
    words_report("warning: ", &notes);
    return ok;
}

static bool load_again(void *context, struct policy_set *policies, struct words *caveats,
                       struct error *error)
{
    struct service *service = context;
    if (!policy_options_check_rereadable(&service->flags.policy, error) ||
        !policy_set_load(&service->flags.policy, service->flags.installation.seed, policies,
                         caveats, error))
        return false;
    return interfaces_review(&service->flags.interfaces, policies, caveats, error);
}

static void on_reload_begun(void *context)
{
    systemd_tell_reloading(&((struct service *)context)->flags.listening.systemd);
}

static void on_reload_ended(void *context, bool succeeded)
{
    struct listening *listening = &((struct service *)context)->flags.listening;
    port_identity_settle(&listening->identity, succeeded);
    systemd_tell_ready(&listening->systemd);
}

static bool open_authority(void *context, struct authority_files *files, struct words *warnings,
                           struct error *error)
{
    struct serve_flags *flags = &((struct service *)context)->flags;
    if (!installation_open_authority(&flags->installation, files, warnings, error))
        return false;
    bool ok = port_identity_stage(&flags->listening.identity, files, error);
    if (!ok)
        authority_files_close(files);
    return ok;
}

static bool open_installation(struct service *service, struct error *error)
{
    struct words warnings = {0};
    bool ok = installation_read_seed(&service->flags.installation, error) &&
              open_authority(service, &service->authority, &warnings, error);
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
        systemd_tell_stopping(&service->flags.listening.systemd);
        monitoring_withdraw(&service->flags.monitoring, watch_descriptor(watch));
    } else if (service->supervisor) {
        /* The file may have changed since a reload that is under way read it. */
        list_remove(&service->hang_up.link);
        supervisor_reload(service->supervisor, &service->hang_up);
    }
}

static bool supervise(struct service *service, const struct supervisor_options *options,
                      struct error *error)
{
    const struct serve_flags *flags = &service->flags;
    struct loop *loop = service->loop;
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    struct signal_watch signals[COUNT_OF(numbers)];
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        signals[i].service = service;
        watch_init(&signals[i].watch, loop, numbers[i], WATCH_SIGNAL, on_signal);
        watch_start(&signals[i].watch);
    }

    struct supervisor *supervisor = supervisor_start(loop, options, error);
    bool ok = supervisor != NULL;
    if (ok) {
        struct control_server *control =
            control_server_start(loop, supervisor, options->sandbox, error);
        if (!control)
            report("%s", error->message);
        interfaces_announce(&flags->interfaces);
        listening_announce(&flags->listening);
        announcer_start(&service->announcer, supervisor_approvals(supervisor));
        service->supervisor = supervisor;
        monitoring_begin(&service->flags.monitoring, supervisor);
        loop_run(loop);
        service->supervisor = NULL;
        control_server_stop(control);
        listening_stop(&service->flags.listening);
        interfaces_stop_listening(&flags->interfaces);
        ok = supervisor_stop(supervisor, DRAIN_GRACE) ||
             error_set(error, "stopped with the audit log incomplete");
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        watch_stop(&signals[i].watch);
    return ok;
}

static bool serve(struct service *service, struct policy_set policies, struct error *error)
{
    const struct serve_flags *flags = &service->flags;
    struct listener listeners[PORT_LIMIT];
    struct audit_file audit = {0};
    struct supervisor_options options = {
        .policies = policies,
        .authority = &service->authority,
        .open_authority = open_authority,
        .ticket_keys = flags->tickets.key_files,
        .ticket_key_count = flags->tickets.key_file_count,
        .revocations = flags->tickets.revocations,
        .listeners = listeners,
        .sandbox = "serve",
        .audit = &audit,
        .workers = flags->workers,
        .load = load_again,
        .on_reload_begun = on_reload_begun,
        .on_reload_ended = on_reload_ended,
        .on_notice = on_notice,
        .context = service,
    };
    bool ok = executables_open(error) && audit_file_open_for_service(&audit, flags->audit, error) &&
              listening_open(&service->flags.listening, listeners, &options, error);
    ok = ok && interfaces_open(&service->flags.interfaces, &options, error);
    fairness_apply(&flags->fairness, &options);
    service->loop = ok ? loop_new(error) : NULL;
    struct trimmer trimmer;
    if (service->loop)
        trimmer_start(&trimmer, service->loop);
    ok = service->loop &&
         monitoring_open(&service->flags.monitoring, service->loop, &options, error) &&
         supervise(service, &options, error);

    monitoring_close(&service->flags.monitoring);
    loop_free(service->loop);
    interfaces_close(&service->flags.interfaces);
    listening_close(&service->flags.listening);
    audit_file_close(&audit);
    return ok;
}

int command_serve(int argc, char **argv)
{
    struct service service = {.authority = {.key = -1, .certificate = -1},
                              .hang_up = {.by.signal = "SIGHUP", .done = on_reloaded}};
    read_flags(argc, argv, &service.flags);

    struct error error;
    struct policy_set policies = {0};
    int status = EXIT_FAILED;
    if (open_installation(&service, &error)) {
        if (!load_first(&service, &policies, &error) ||
            !interfaces_bind(&service.flags.interfaces, &policies, &error))
            status = EXIT_USAGE;
        else if (tickets_open(&service.flags.tickets, &error) && serve(&service, policies, &error))
            status = EXIT_FINE;
    }
    if (status != EXIT_FINE)
        report("%s", error.message);

    policy_set_free(&policies);
    authority_files_close(&service.authority);
    tickets_close(&service.flags.tickets);
    policy_options_free(&service.flags.policy);
    return status;
}
