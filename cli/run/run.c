/* keyhole run: a command in a sandbox whose only way out is the proxy. */
#include <errno.h>
#include <sodium.h>
#include <stdlib.h>

#include "cli/agents/first_run.h"
#include "cli/commands.h"
#include "cli/policy_options.h"
#include "cli/run/job.h"
#include "cli/run/notifier.h"
#include "cli/run/run.h"
#include "cli/run/summary.h"
#include "config/preset.h"
#include "lib/base/file.h"
#include "sandbox/files/hint.h"
#include "sandbox/workspace/storage.h"
#include "sandbox/workspace/workspace.h"
#include "supervisor/control/running.h"
#include "supervisor/control/server.h"
#include "supervisor/supervisor.h"

enum {
    NAME_WIDTH = 48,
    /* In milliseconds. The clients have all gone by then, so there is nobody to wait for. */
    STOP_GRACE = 0,
};

static char *make_sandbox_name(const char *working_folder)
{
    return format_string("%.*s-%06x", NAME_WIDTH, strrchr(working_folder, '/') + 1,
                         randombytes_uniform(1U << 24));
}

static bool load_again(void *summary, struct policy_set *policies, struct words *caveats,
                       struct error *error)
{
    return run_reread_policy(CONTAINER_OF(summary, struct run, summary), policies, caveats, error);
}

static bool publish(void *summary, const struct publish_request *request, struct error *error)
{
    return ports_change(&CONTAINER_OF(summary, struct run, summary)->ports, request, error);
}

static void add_record(void *summary, const struct audit_record *record)
{
    summary_add_record(summary, record);
    SCOPED_STRING cause = via_explain(&CONTAINER_OF(summary, struct run, summary)->via, record);
    if (cause)
        summary_add_notice(summary, cause);
}

static bool add_rules(void *summary, const struct words *rules, struct policy_set *policies,
                      struct words *caveats, struct error *error)
{
    return run_add_rules(CONTAINER_OF(summary, struct run, summary), rules, policies, caveats,
                         error);
}

static char *find_policy_file(void *summary, struct error *error)
{
    return run_find_policy_file(CONTAINER_OF(summary, struct run, summary), error);
}

static void on_reload_ended(void *summary, bool succeeded)
{
    if (succeeded)
        sources_adopt(&CONTAINER_OF(summary, struct run, summary)->sources);
}

/* A preset chooses among the stored credentials by itself, and they may bill different accounts. */
static void report_credentials(const struct policy *policy)
{
    SCOPED(buffer_free) struct buffer line = {0};
    for (size_t i = 0; i < policy->secret_count; i++) {
        const struct secret *secret = &policy->secrets[i];
        const struct preset_use *use = policy->presets;
        while (use && !slice_equal(use->secret, secret->name))
            use = use->next;
        if (!use || secret->source != SOURCE_STORE)
            continue;
        buffer_printf(&line, "%s%s", buffer_length(&line) ? ", " : "", secret->store_name.data);
        if (use->passed_over.length)
            buffer_printf(&line, " (ahead of %s)", use->passed_over.data);
    }
    if (buffer_length(&line))
        report("using the stored %s", buffer_string(&line));
}

static bool supervise(struct run *run, struct job_result *result, struct error *error)
{
    SCOPED_STRING name =
        run->name ? copy_string(run->name) : make_sandbox_name(run->view.working_folder);
    SCOPED_STRING refs_file = storage_refs_file(run->state, run->view.working_folder);
    size_t listener_count = 0;
    const struct listener *listeners = sandbox_sockets(run->sandbox, &listener_count);
    struct running_sandbox running = {run->sandbox, run->view.working_folder, &run->launch,
                                      audit_clock(), &run->ports.published};
    struct supervisor_options options = {
        .policies = {&run->policy, 1},
        .authority = &run->authority,
        .listeners = listeners,
        .listener_count = listener_count,
        .gateway = gateway_address,
        .sandbox = name,
        .running = &running,
        .refs_file = refs_file,
        .login_output = run->login_output,
        .audit = &run->audit,
        .workers = run->workers,
        .without_secrets = run->without_secrets,
        .store = &run->secrets,
        .load = load_again,
        .add_rules = add_rules,
        .find_policy_file = find_policy_file,
        .on_reload_ended = on_reload_ended,
        .publish = publish,
        .on_record = add_record,
        .on_notice = summary_add_notice,
        .context = &run->summary,
    };
    sources_begin(&run->sources, &run->policy);
    struct loop *loop = loop_new(error);
    struct supervisor *supervisor = loop ? supervisor_start(loop, &options, error) : NULL;
    view_close_descriptors(&run->view);
    struct control_server *control =
        supervisor ? control_server_start(loop, supervisor, &options) : NULL;
    if (supervisor && !run->without_secrets)
        report_credentials(run->policy.policy);
    if (supervisor && run->policy_options.is_learning)
        summary_begin_learning(&run->summary);
    struct notifier *notifier =
        supervisor ? notifier_start(loop, supervisor_approvals(supervisor)) : NULL;
    bool ok = supervisor && ports_open(&run->ports, run->sandbox, supervisor, &options, error) &&
              job_run(loop, run->sandbox, &run->launch, result, error);
    ports_close(&run->ports);
    notifier_stop(notifier);
    control_server_stop(control);
    if (!supervisor_stop(supervisor, STOP_GRACE) && ok)
        ok = error_set(error, "the command has ended, but the audit log is incomplete");
    loop_free(loop);
    return ok;
}

static void report_exec_failure(const struct run *run, int cause)
{
    const char *command = run->launch.command.items[0];
    SCOPED_STRING flags = hint_shares(&run->view, run->policy.policy, run->state, command);
    if (flags)
        report("%s: not found in the sandbox; to show it, add %s", command, flags);
    else if (cause == ENOENT)
        report("%s: not found in the sandbox; if it or its interpreter is outside the system's "
               "folders and the working folder, add --share PATH",
               command);
    else
        report("%s: %s", command, strerror(cause));
}

static void run_free(struct run *run)
{
    summary_free(&run->summary);
    sandbox_free(run->sandbox);
    resources_free(run->resources);
    audit_file_close(&run->audit);
    launch_free(&run->launch);
    view_free(&run->view);
    authority_files_close(&run->authority);
    sources_free(&run->sources);
    loaded_policy_free(&run->policy);
    via_free(&run->via);
    free(run->home);
    free(run->state);
    descriptor_close(&run->secrets.key);
    words_free(&run->reveal);
    words_free(&run->hide);
    words_free(&run->variables);
    free(run->shares);
    ports_free(&run->ports);
    policy_options_free(&run->policy_options);
}

static int run_command(int argc, char **argv, struct slice login_policy, const int *login_output)
{
    struct run run = {
        .policy_options.login_policy = login_policy,
        .workers = 1,
        .login_output = login_output,
        .authority = {.key = -1, .certificate = -1},
        .secrets = {.key = -1, .may_prompt = true},
    };
    run_read_flags(&run, argc, argv);

    struct error error;
    struct job_result result = {0};
    bool ok =
        (run.without_secrets || login_output ||
         first_run_settle(&run.policy_options, argv + 1, run.launch.command.items[0], &error)) &&
        run_prepare(&run, &error) && supervise(&run, &result, &error);
    if (run.sandbox)
        sandbox_end(run.sandbox);
    /* A client asks for more than its login needs, such as an API key. */
    if (!login_output || result.status)
        summary_print(&run.summary);
    bool is_saved = workspace_finish(run.workspace);
    summary_print_learned(&run.summary);
    resources_report(run.resources);
    if (!ok)
        report("%s", error.message);
    else if (result.exec_errno)
        report_exec_failure(&run, result.exec_errno);
    run_free(&run);
    return ok && is_saved ? result.status : EXIT_RUN_FAILED;
}

int command_run(int argc, char **argv)
{
    return run_command(argc, argv, (struct slice){0}, NULL);
}

void run_login(const struct words *arguments, struct slice policy, int output)
{
    (void)run_command((int)arguments->count, arguments->items, policy, &output);
}
