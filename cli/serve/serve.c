#include <sched.h>
#include <signal.h>
#include <sys/socket.h>

#include "cli/commands.h"
#include "cli/installation.h"
#include "cli/supervisor.h"
#include "lib/base/file.h"
#include "lib/net/socket.h"

static const char help[] =
    "usage: keyhole serve [OPTION...]\n"
    "\n"
    "Runs the proxy for clients that you start yourself. Nothing makes them use it: for that, see\n"
    "`keyhole run`. SIGTERM lets open requests finish.\n"
    "\n" POLICY_OPTIONS_HELP "  --listen ADDR:PORT   a loopback address (default: " DEFAULT_LISTEN
    ")\n"
    "  --audit FILE         the audit log (default: audit.jsonl in the state folder)\n"
    "  --workers N          threads in each of proxy and broker (default: one per core)\n"
    "\n"
    "example:\n"
    "  keyhole serve -c policy.yaml &\n"
    "  eval \"$(keyhole env -c policy.yaml)\"\n";

enum {
    DRAIN_GRACE = 25 * 1000, /* milliseconds; under the 30 s after which Kubernetes kills */
};

struct serve_flags {
    struct policy_options policy;
    const char *listen;
    struct endpoint endpoint;
    const char *audit;
    unsigned workers;
};

struct signal_watch {
    struct watch watch;
    struct loop *loop;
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
            !arguments_value(&arguments, "--listen", &flags->listen) &&
            !arguments_value(&arguments, "--audit", &flags->audit) &&
            !arguments_number(&arguments, "--workers", 1, WORKER_LIMIT, &flags->workers))
            arguments_reject(&arguments);
    }
    arguments_end(&arguments);
    flags->workers = flags->workers ? flags->workers : count_cores();
    flags->listen = flags->listen ? flags->listen : DEFAULT_LISTEN;

    struct error error;
    if (!endpoint_parse(slice_of(flags->listen), 0, &flags->endpoint, &error))
        arguments_fail(&arguments, "--listen: %s", error.message);
    if (!address_is_loopback(&flags->endpoint.address))
        arguments_fail(&arguments,
                       "--listen: %s is not a loopback address, and anyone who can connect can use "
                       "the secrets",
                       flags->listen);
}

static void on_notice(void *context, const char *text)
{
    (void)context;
    report("%s", text);
}

static void on_signal(struct watch *watch)
{
    if (watch_descriptor(watch) == SIGHUP)
        report("this version cannot reload; restart it to change the policy");
    else
        loop_stop(CONTAINER_OF(watch, struct signal_watch, watch)->loop);
}

static bool supervise(struct loop *loop, const struct serve_flags *flags,
                      const struct supervisor_options *options, struct error *error)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    struct signal_watch signals[COUNT_OF(numbers)];
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        signals[i].loop = loop;
        watch_init(&signals[i].watch, loop, numbers[i], WATCH_SIGNAL, on_signal);
        watch_start(&signals[i].watch);
    }

    struct supervisor *supervisor = supervisor_start(loop, options, error);
    bool started = supervisor != NULL;
    if (started) {
        report("listening on %s", flags->listen);
        loop_run(loop);
        /* So that new clients are refused at once, and do not wait in the backlog. */
        (void)shutdown(options->listeners[0].descriptor, SHUT_RD);
        supervisor_stop(supervisor, DRAIN_GRACE);
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        watch_stop(&signals[i].watch);
    return started;
}

static bool serve(const struct serve_flags *flags, const struct installation *installation,
                  const struct loaded_policy *policy, struct error *error)
{
    struct listener listener = {LISTENER_PROXY, -1};
    struct supervisor_options options = {
        .policy = policy,
        .authority = &installation->authority,
        .listeners = &listener,
        .listener_count = 1,
        .sandbox = "serve",
        .audit = supervisor_open_audit(flags->audit, error),
        .workers = flags->workers,
        .on_notice = on_notice,
    };
    if (options.audit >= 0)
        listener.descriptor = socket_listen(&flags->endpoint, error);
    struct loop *loop = listener.descriptor >= 0 ? loop_new(error) : NULL;
    bool ok = loop && supervise(loop, flags, &options, error);

    loop_free(loop);
    descriptor_close(&listener.descriptor);
    descriptor_close(&options.audit);
    return ok;
}

int command_serve(int argc, char **argv)
{
    struct serve_flags flags = {0};
    read_flags(argc, argv, &flags);

    struct error error;
    struct installation installation;
    struct loaded_policy policy = {0};
    int status = EXIT_FAILED;
    if (installation_open(&installation, &error)) {
        if (!policy_load(&flags.policy, installation.seed, &policy, &error))
            status = EXIT_USAGE;
        else if (serve(&flags, &installation, &policy, &error))
            status = EXIT_FINE;
    }
    if (status != EXIT_FINE)
        report("%s", error.message);

    loaded_policy_free(&policy);
    installation_close(&installation);
    policy_options_free(&flags.policy);
    return status;
}
