/* From the flags of `keyhole run` to a sandbox that is ready for the command. */
#include <stdlib.h>

#include "cli/control/server.h"
#include "cli/run/run.h"
#include "cli/state.h"
#include "lib/base/file.h"
#include "sandbox/environment.h"
#include "sandbox/exposure.h"
#include "sandbox/pin.h"
#include "sandbox/survey.h"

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
        run_add_share(run, run->policy.policy->shares[i]);

    char *control_folder = control_folder_path(error);
    struct view_options options = {
        .state_folder = run->state,
        .control_folder = control_folder,
        .home = run->home,
        .shares = run->shares,
        .share_count = run->share_count,
        .files = run->policy.policy->files,
        .file_count = run->policy.policy->file_count,
    };
    bool ok = control_folder && view_make(&options, &run->view, error) &&
              exposure_check(&run->view, &options, run->policy.policy, error);
    free(control_folder);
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

static bool begin_sandbox(struct run *run, struct error *error)
{
    if (!load_policy(run, error) || !make_view(run, error) || !make_environment(run, error) ||
        !secure_files(run, error))
        return false;
    run->sandbox = sandbox_new(&run->view, run->policy.policy, error);
    return run->sandbox != NULL;
}

bool run_prepare(struct run *run, struct error *error)
{
    struct forked maker;
    if (!authority_files_begin_ephemeral(&run->authority, &maker, error))
        return false;
    bool ok = begin_sandbox(run, error);

    struct buffer pem = {0};
    struct error later;
    ok = authority_files_finish_ephemeral(&run->authority, &maker, &pem, ok ? error : &later) && ok;
    ok = ok && view_fill_trust(&run->view, buffer_slice(&pem), error) &&
         sandbox_build(run->sandbox, error);
    buffer_free(&pem);
    return ok;
}
