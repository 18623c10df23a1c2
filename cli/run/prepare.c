/* From the flags of `keyhole run` to a sandbox that is ready for the command. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/agents/settings.h"
#include "cli/policy_options.h"
#include "cli/run/bindings.h"
#include "cli/run/patterns.h"
#include "cli/run/run.h"
#include "config/state.h"
#include "lib/base/file.h"
#include "policy/isolation.h"
#include "sandbox/files/exposure.h"
#include "sandbox/files/libraries.h"
#include "sandbox/files/path.h"
#include "sandbox/files/search_path.h"
#include "sandbox/files/survey.h"
#include "sandbox/runner/environment.h"
#include "sandbox/workspace/git/repository.h"
#include "sandbox/workspace/storage.h"
#include "sandbox/workspace/workspace.h"
#include "supervisor/executables.h"

static bool load_policy(struct run *run, struct error *error)
{
    uint8_t seed[POLICY_SEED_SIZE];
    run->home = home_folder(error);
    run->state = run->home ? state_folder(error) : NULL;
    policy_options_use_working_folder(&run->policy_options);
    bool ok = run->state && state_read_seed(run->state, seed, error) &&
              policy_load(&run->policy_options, seed, &run->policy, error) &&
              via_complete_policy(&run->via, &run->policy, error);
    /* A reload goes by the folder as it was at the start. */
    run->policy_options.checkout->is_read = true;
    return ok;
}

static void add_policy_to_flags(struct run *run)
{
    const struct policy *policy = run->policy.policy;
    for (size_t i = 0; i < policy->share_count; i++)
        run_add_share(run, policy->shares[i]);
    if (policy->hide)
        words_add_all(&run->hide, policy->hide);
    if (policy->reveal)
        words_add_all(&run->reveal, policy->reveal);
    run->is_reviewed |= policy->is_reviewed;
}

static bool try_view(struct run *run, const char *repository, struct error *error)
{
    SCOPED_STRING control_folder = control_folder_path(error);
    struct view_options options = {
        .state_folder = run->state,
        .control_folder = control_folder,
        .home = run->home,
        .repository = repository,
        .shares = run->shares,
        .share_count = run->share_count,
        .files = run->policy.policy->files,
        .file_count = run->policy.policy->file_count,
    };
    return control_folder && view_make(&options, &run->view, error) &&
           via_check_files(&run->via, run->policy.policy, &run->view, error) &&
           exposure_check(&run->view, &options, run->policy.policy, error);
}

/* From a subfolder, git needs the whole work tree. It is left out if it would expose too much. */
static bool make_view(struct run *run, struct error *error)
{
    add_policy_to_flags(run);
    SCOPED_STRING here = getcwd(NULL, 0);
    SCOPED_STRING home = realpath(run->home, NULL);
    SCOPED_STRING top = here && !run->login_output ? repository_find_top(here) : NULL;
    bool is_wanted = top && strcmp(top, here) != 0 && !(home && path_is_within(home, top));
    SCOPED_STRING mount = is_wanted ? path_find_mount(top) : NULL;
    struct error cause;
    if (mount)
        error_format(&cause, "it has a mount inside, %s", mount);
    else if (is_wanted && try_view(run, top, &cause))
        return true;
    view_free(&run->view);
    if (!try_view(run, NULL, error))
        return false;
    if (is_wanted)
        report("the command cannot use the repository in %s: %s", top, cause.message);
    return true;
}

/* The files that this run, or the next with the same flags, depends on. */
static void list_own_files(const struct run *run, struct words *files)
{
    const char *const paths[] = {"/proc/self/exe", run->policy.policy->ca_file, run->audit_path};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (paths[i])
            WORDS_ADD(files, paths[i]);
    }
    for (size_t i = 0; i < run->policy_options.file_count; i++)
        WORDS_ADD(files, run->policy_options.files[i]);
    policy_list_preset_files(run->policy.policy, files);
    libraries_list(files);
    executables_list_files(files);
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

/* The log is opened once no planted link can divert it. */
static bool secure_files(struct run *run, struct words *files, struct error *error)
{
    struct view *view = &run->view;
    list_own_files(run, files);
    SCOPED_STRING default_policy = default_policy_path(error);
    if (!default_policy ||
        !exposure_check_unwritable(view, "the default policy", default_policy, error))
        return false;
    SCOPED_STRING presets = preset_folder_path(error);
    if (!presets || !exposure_check_unwritable(view, "your presets", presets, error))
        return false;
    if (!run_check_known_hosts(run, run->policy.policy, error))
        return false;
    WORDS_ADD(files, default_policy);
    for (size_t i = 0; i < files->count; i++) {
        if (!exposure_check_links(view, files->items[i], error))
            return false;
    }
    return open_audit(run, error) && survey_view(view, run->policy.policy, files, error);
}

static bool start_workspace(struct run *run, struct error *error)
{
    SCOPED(words_free) struct words own_files = {0};
    SCOPED(words_free) struct words hide = {0};
    SCOPED(words_free) struct words reveal = {0};
    SCOPED(buffer_free) struct buffer bindings = {0};
    SCOPED_STRING review = run->is_reviewed ? storage_review_set(run->name) : NULL;
    const uint8_t *seed = run->policy.source.seed;
    if (!patterns_make(&run->view, &run->hide, true, &hide, error) ||
        !patterns_make(&run->view, &run->reveal, false, &reveal, error) ||
        !secure_files(run, &own_files, error) ||
        !run_make_bindings(run->policy.policy, seed, &run->secrets, run->without_secrets, &bindings,
                           error))
        return false;
    struct workspace_options options = {
        &run->view, run->state, seed, buffer_slice(&bindings), &hide, &reveal, &own_files, review,
    };
    run->workspace = workspace_start(&options, error);
    if (!run->workspace)
        return false;
    /* While the workspace's process makes the overlays. */
    SCOPED(buffer_free) struct buffer stock = {0};
    view_read_stock_files(&run->view, &stock);
    return workspace_fill_view(run->workspace, &run->view, error) &&
           view_finish(&run->view, buffer_slice(&stock), error) &&
           exposure_check_mount_points(&run->view, error);
}

static bool bring_settings(struct run *run, struct error *error)
{
    struct settings_options options = {
        run->launch.command.items[0], run->policy.policy, run->home, run->state,
        run->hide.count > 0,
    };
    return run->without_settings || agent_settings_bring(&options, &run->view, error);
}

static bool make_environment(struct run *run, struct error *error)
{
    struct environment_options options = {
        .policy = run->policy.policy,
        .view = &run->view,
        .requests = &run->variables,
    };
    return environment_make(&options, &run->launch.environment, error) &&
           search_path_guard(&run->view, run->policy.policy, run->state, &run->launch.environment,
                             error);
}

/* A flag takes the place of the policy's key. */
static struct resource_limits choose_limits(const struct run *run)
{
    const struct resource_limits *flags = &run->limits;
    const struct resource_limits *keys = &run->policy.policy->resources;
    return (struct resource_limits){
        .memory = flags->memory ? flags->memory : keys->memory,
        .processes = flags->processes ? flags->processes : keys->processes,
        .cpu_percent = flags->cpu_percent ? flags->cpu_percent : keys->cpu_percent,
    };
}

static bool limit_resources(struct run *run, struct error *error)
{
    struct resource_limits limits = choose_limits(run);
    if (runner_of(run->launch.isolation)->applies_limits)
        limits = (struct resource_limits){0};
    run->resources = resources_new(&limits, &run->view, run->state, error);
    return run->resources != NULL;
}

static bool prepare_runner(struct run *run, struct error *error)
{
    const struct policy *policy = run->policy.policy;
    enum isolation isolation = policy->isolation;
    REQUIRE(!run->isolation || isolation_parse(slice_of(run->isolation), &isolation));
    if (isolation < policy->isolation)
        return error_set(error, "--isolation %s is weaker than the policy's sandbox.isolation, %s",
                         run->isolation, isolation_name(policy->isolation));
    struct runner_options options = {policy, choose_limits(run), run->emulates, run->kernel_folder};
    return runner_prepare(isolation, &options, &run->view, &run->launch, error);
}

static bool begin_sandbox(struct run *run, struct error *error)
{
    if (!load_policy(run, error) || !make_view(run, error) || !make_environment(run, error) ||
        !prepare_runner(run, error) || !limit_resources(run, error) ||
        !bring_settings(run, error) || !start_workspace(run, error) ||
        !runner_finish(&run->view, &run->launch, error))
        return false;
    run->sandbox = sandbox_new(&run->view, run->policy.policy, runner_of(run->launch.isolation),
                               run->resources, error);
    return run->sandbox != NULL;
}

bool run_prepare(struct run *run, struct error *error)
{
    struct forked maker;
    if (!executables_open(error) ||
        !authority_files_begin_ephemeral(&run->authority, &maker, error))
        return false;
    bool ok = begin_sandbox(run, error);

    SCOPED(buffer_free) struct buffer pem = {0};
    struct error later;
    ok = authority_files_finish_ephemeral(&run->authority, &maker, &pem, ok ? error : &later) && ok;
    via_add_authority(&run->via, &pem);
    return ok && view_fill_trust(&run->view, buffer_slice(&pem), error) &&
           sandbox_build(run->sandbox, error);
}
