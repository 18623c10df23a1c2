/* keyhole run: a command in a sandbox whose only way out is the proxy. */
#include <errno.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>

#include "ca/bundle.h"
#include "cli/commands.h"
#include "cli/control/server.h"
#include "cli/run/job.h"
#include "cli/run/learn.h"
#include "cli/run/reread.h"
#include "cli/run/summary.h"
#include "cli/state.h"
#include "cli/supervisor/supervisor.h"
#include "lib/base/file.h"
#include "sandbox/environment.h"
#include "sandbox/exposure.h"
#include "sandbox/hint.h"
#include "sandbox/pin.h"
#include "sandbox/precautions/precautions.h"
#include "sandbox/survey.h"

enum {
    NAME_WIDTH = 48,
    /* In milliseconds. The clients have all gone by then, so there is nobody to wait for. */
    STOP_GRACE = 0,
};

static const char help[] =
    "usage: keyhole run [FLAG]... -- COMMAND [ARGUMENT]...\n"
    "\n"
    "Runs a command in a sandbox whose only way out is the proxy. It sees the system's\n"
    "folders, the working folder and a home of its own, and gets placeholders for secrets.\n"
    "\n" POLICY_OPTIONS_HELP "  --share PATH         also show this, read-only; may be repeated\n"
    "  --share-rw PATH      the same, writable\n"
    "  --env NAME[=VALUE]   pass on or set a variable; may be repeated\n"
    "  --learn              let EVERY public host through on ports 80 and 443, and afterwards\n"
    "                       print rules for what was used; only for a command that you trust\n"
    "  --no-secrets         load no secret; requests to their hosts are refused\n"
    "  --audit FILE         the audit log (default: audit.jsonl in the state folder)\n"
    "  --workers N          threads in the proxy and in the broker (default: 1)\n"
    "\n"
    "The exit status is the command's, or 125 if keyhole itself failed.\n";

struct run {
    /* From the flags. */
    struct policy_options policy_options;
    struct share *shares;
    size_t share_count;
    struct words variables;
    const char *audit_path;
    unsigned workers;
    bool without_secrets;

    char *state;
    char *home;
    struct loaded_policy policy;
    struct authority_files authority;
    struct view view;
    struct launch launch;
    struct audit_file audit;
    struct sandbox *sandbox;
    struct summary summary;
    struct proposal *proposal; /* once learning has begun */
    struct precautions *precautions;
};

static void add_share(struct run *run, struct share share)
{
    run->shares = resize_array(run->shares, run->share_count + 1, sizeof *run->shares);
    run->shares[run->share_count++] = share;
}

static bool take_share(struct run *run, struct arguments *arguments, const char *flag,
                       bool writable)
{
    const char *path = NULL;
    if (!arguments_value(arguments, flag, &path))
        return false;
    add_share(run, (struct share){path, writable});
    return true;
}

static void read_flags(struct run *run, int argc, char **argv)
{
    struct arguments arguments = {
        .count = argc, .items = argv, .help = help, .usage_status = EXIT_RUN_FAILED};
    while (arguments_next(&arguments)) {
        const char *variable = NULL;
        if (arguments_value(&arguments, "--env", &variable))
            WORDS_ADD(&run->variables, variable);
        else if (!policy_options_take(&run->policy_options, &arguments) &&
                 !take_share(run, &arguments, "--share", false) &&
                 !take_share(run, &arguments, "--share-rw", true) &&
                 !arguments_switch(&arguments, "--learn", &run->policy_options.is_learning) &&
                 !arguments_switch(&arguments, "--no-secrets", &run->without_secrets) &&
                 !arguments_value(&arguments, "--audit", &run->audit_path) &&
                 !arguments_number(&arguments, "--workers", 1, WORKER_LIMIT, &run->workers))
            arguments_reject(&arguments);
    }
    if (arguments.next >= argc)
        arguments_fail(&arguments, "no command to run");
    for (int i = arguments.next; i < argc; i++)
        WORDS_ADD(&run->launch.command, argv[i]);
}

static bool load_policy(struct run *run, struct error *error)
{
    uint8_t seed[POLICY_SEED_SIZE];
    run->home = home_folder(error);
    run->state = run->home ? state_folder(error) : NULL;
    return run->state && state_read_seed(run->state, seed, error) &&
           policy_load(&run->policy_options, seed, &run->policy, error);
}

static bool make_view(struct run *run, struct error *error)
{
    for (size_t i = 0; i < run->policy.policy->share_count; i++)
        add_share(run, run->policy.policy->shares[i]);

    struct buffer authority = {0};
    struct buffer bundle = {0};
    char *control_folder = control_folder_path(error);
    bool ok = control_folder &&
              authority_files_read_certificate(&run->authority, &authority, error) &&
              bundle_make(buffer_slice(&authority), &bundle, error);
    struct view_options options = {
        .state_folder = run->state,
        .control_folder = control_folder,
        .home = run->home,
        .shares = run->shares,
        .share_count = run->share_count,
        .authority_pem = buffer_slice(&authority),
        .bundle_pem = buffer_slice(&bundle),
        .files = run->policy.policy->files,
        .file_count = run->policy.policy->file_count,
    };
    ok = ok && view_make(&options, &run->view, error) &&
         exposure_check(&run->view, &options, run->policy.policy, error);
    free(control_folder);
    buffer_free(&bundle);
    buffer_free(&authority);
    return ok;
}

/* The files that this run, or the next with the same flags, depends on. */
static void list_own_files(const struct run *run, struct words *files)
{
    const char *const paths[] = {"/proc/self/exe", run->policy_options.file,
                                 run->policy.policy->ca_file, run->audit_path};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (paths[i])
            WORDS_ADD(files, paths[i]);
    }
}

static bool open_audit(struct run *run, struct error *error)
{
    struct error exposure;
    if (!audit_file_open(&run->audit, run->audit_path, error))
        return false;
    run->audit.is_exposed =
        !exposure_check_unwritable(&run->view, "the audit log", run->audit.path, &exposure);
    return true;
}

/* The log is opened once no planted link can divert it, and must exist before it is pinned. */
static bool secure_files(struct run *run, struct error *error)
{
    struct view *view = &run->view;
    struct words files = {0};
    list_own_files(run, &files);
    char *default_policy = default_policy_path(error);
    bool ok = default_policy &&
              exposure_check_unwritable(view, "the default policy", default_policy, error);
    if (ok)
        WORDS_ADD(&files, default_policy);
    for (size_t i = 0; ok && i < files.count; i++)
        ok = exposure_check_links(view, files.items[i], error);

    ok = ok && open_audit(run, error);
    for (size_t i = 0; ok && i < files.count; i++)
        ok = pin_file(view, files.items[i], error);
    ok = ok && survey_view(view, run->policy.policy, &files, error);
    free(default_policy);
    words_free(&files);
    return ok;
}

static bool make_environment(struct run *run, struct error *error)
{
    struct environment_options options = {
        .policy = run->policy.policy,
        .home = run->view.home,
        .working_folder = run->view.working_folder,
        .requests = &run->variables,
    };
    return environment_make(&options, &run->launch.environment, error);
}

static bool prepare(struct run *run, struct error *error)
{
    if (!load_policy(run, error) || !authority_files_make_ephemeral(&run->authority, error) ||
        !make_view(run, error) || !make_environment(run, error) || !secure_files(run, error))
        return false;
    run->sandbox = sandbox_new(&run->view, run->policy.policy, error);
    return run->sandbox != NULL;
}

static struct listener *list_listeners(const struct sandbox *sandbox, size_t *count)
{
    static const enum listener_kind kinds[GATEWAY_SOCKET_KIND_COUNT] = {
        [GATEWAY_TRAFFIC] = LISTENER_TRANSPARENT,
        [GATEWAY_DNS_UDP] = LISTENER_DNS_UDP,
        [GATEWAY_DNS_TCP] = LISTENER_DNS_TCP,
        [GATEWAY_RESETS] = LISTENER_RESETS,
    };
    const struct gateway_socket *sockets = sandbox_sockets(sandbox, count);
    struct listener *listeners = resize_array(NULL, *count, sizeof *listeners);
    for (size_t i = 0; i < *count; i++)
        listeners[i] = (struct listener){kinds[sockets[i].kind], sockets[i].descriptor};
    return listeners;
}

static char *make_sandbox_name(const char *working_folder)
{
    return format_string("%.*s-%06x", NAME_WIDTH, strrchr(working_folder, '/') + 1,
                         randombytes_uniform(1U << 24));
}

static void print_warning(void *context, const char *text)
{
    (void)context;
    report("%s", text);
}

static bool load_again(void *summary, struct policy_set *policies, struct words *caveats,
                       struct error *error)
{
    struct run *run = CONTAINER_OF(summary, struct run, summary);
    return reread_policy(&(struct reread){&run->policy_options, &run->policy, &run->view}, policies,
                         caveats, error);
}

static void note_record(void *summary, const struct audit_record *record)
{
    struct run *run = CONTAINER_OF(summary, struct run, summary);
    summary_add_record(summary, record);
    if (run->proposal)
        learn_add_record(run->proposal, record);
}

static bool supervise(struct run *run, struct job_result *result, struct error *error)
{
    char *name = make_sandbox_name(run->view.working_folder);
    size_t listener_count = 0;
    struct listener *listeners = list_listeners(run->sandbox, &listener_count);
    struct supervisor_options options = {
        .policies = {&run->policy, 1},
        .authority = &run->authority,
        .listeners = listeners,
        .listener_count = listener_count,
        .gateway = gateway_address,
        .sandbox = name,
        .audit = &run->audit,
        .workers = run->workers,
        .without_secrets = run->without_secrets,
        .load = load_again,
        .on_record = note_record,
        .on_notice = summary_add_notice,
        .context = &run->summary,
    };
    struct loop *loop = loop_new(error);
    struct supervisor *supervisor = loop ? supervisor_start(loop, &options, error) : NULL;
    if (supervisor)
        run->precautions =
            precautions_begin(run->view.working_folder, run->policy.path, print_warning, NULL);
    struct control_server *control =
        supervisor ? control_server_start(loop, supervisor, name, error) : NULL;
    if (supervisor && !control)
        report("%s", error->message);
    if (supervisor && run->policy_options.is_learning) {
        run->proposal = proposal_new();
        learn_announce();
    }
    bool ok = supervisor && job_run(loop, run->sandbox, &run->launch, result, error);
    control_server_stop(control);
    supervisor_stop(supervisor, STOP_GRACE);
    loop_free(loop);
    free(listeners);
    free(name);
    return ok;
}

static void report_exec_failure(const struct run *run, int cause)
{
    const char *command = run->launch.command.items[0];
    char *flags = hint_shares(&run->view, run->policy.policy, run->state, command);
    if (flags)
        report("%s: not found in the sandbox; to show it, add %s", command, flags);
    else if (cause == ENOENT)
        report("%s: not found in the sandbox; if it or its interpreter is outside the system's "
               "folders and the working folder, add --share PATH",
               command);
    else
        report("%s: %s", command, strerror(cause));
    free(flags);
}

static void run_free(struct run *run)
{
    summary_free(&run->summary);
    proposal_free(run->proposal);
    sandbox_free(run->sandbox);
    audit_file_close(&run->audit);
    launch_free(&run->launch);
    view_free(&run->view);
    authority_files_close(&run->authority);
    loaded_policy_free(&run->policy);
    free(run->home);
    free(run->state);
    words_free(&run->variables);
    free(run->shares);
    policy_options_free(&run->policy_options);
}

int command_run(int argc, char **argv)
{
    struct run run = {.workers = 1, .authority = {-1, -1}};
    read_flags(&run, argc, argv);
    /* Ignored by the caller, it would have the kernel throw our children's statuses away. */
    (void)signal(SIGCHLD, SIG_DFL);

    struct error error;
    struct job_result result = {0};
    bool ok = prepare(&run, &error) && supervise(&run, &result, &error);
    if (run.sandbox)
        sandbox_end(run.sandbox);
    summary_print(&run.summary);
    precautions_end(run.precautions);
    if (run.proposal)
        learn_conclude(run.proposal);
    if (!ok)
        report("%s", error.message);
    else if (result.exec_errno)
        report_exec_failure(&run, result.exec_errno);
    run_free(&run);
    return ok ? result.status : EXIT_RUN_FAILED;
}
