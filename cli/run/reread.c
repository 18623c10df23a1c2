/*
 * Loads the policy again for a sandbox that is running. Nothing can be pinned or hidden any more,
 * and a pin falls off when the host renames over its file, so whatever the policy depends on must
 * lie wholly out of the sandbox's reach.
 */
#include <stdlib.h>
#include <unistd.h>

#include "cli/run/run.h"
#include "config/state.h"
#include "sandbox/files/exposure.h"
#include "sandbox/files/survey.h"
#include "sandbox/network/drift.h"
#include "sandbox/network/gateway.h"
#include "supervisor/known_hosts.h"

/*
 * Other hard links are not searched for: the command could make the search, and the reload, fail.
 */
static bool check_trusted(const struct view *view, const char *what, const char *path,
                          struct error *error)
{
    struct stat status;
    if (!exposure_check_unwritable(view, what, path, error))
        return false;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 1 &&
        (status.st_uid == getuid() || access(path, W_OK) == 0))
        return error_set(error,
                         "%s (%s) has a second name, by which the sandbox might write to it; "
                         "replace it with a copy",
                         what, path);
    return true;
}

static bool check_policy_file(const struct run *run, const char *path, struct error *error)
{
    return check_trusted(&run->view, "the policy", path, error) ||
           error_wrap(error, "the command may have written this policy");
}

static bool check_policy_files(const struct run *run, struct error *error)
{
    const struct policy_options *options = &run->policy_options;
    if (!options->file_count) {
        SCOPED_STRING path = default_policy_path(error);
        return path && check_policy_file(run, path, error);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < options->file_count; i++)
        ok = check_policy_file(run, options->files[i], error);
    return ok;
}

static bool check_preset_files(const struct run *run, const struct policy *next,
                               struct error *error)
{
    SCOPED(words_free) struct words files = {0};
    policy_list_preset_files(next, &files);
    bool ok = true;
    for (size_t i = 0; ok && i < files.count; i++)
        ok = check_policy_file(run, files.items[i], error);
    return ok;
}

bool run_check_known_hosts(const struct run *run, const struct policy *policy, struct error *error)
{
    SCOPED(words_free) struct words files = {0};
    known_hosts_list_files(policy, &files);
    bool ok = true;
    for (size_t i = 0; ok && i < files.count; i++)
        ok = check_trusted(&run->view, "known_hosts", files.items[i], error);
    return ok;
}

static bool names_file(const struct policy *policy, const char *path)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        const char *files[2];
        for (size_t j = secret_list_files(&policy->secrets[i], files); j-- > 0;) {
            if (strcmp(files[j], path) == 0)
                return true;
        }
    }
    return false;
}

static bool has_new_files(const struct policy *first, const struct policy *next)
{
    for (size_t i = 0; i < next->secret_count; i++) {
        const char *files[2];
        for (size_t j = secret_list_files(&next->secrets[i], files); j-- > 0;) {
            if (!names_file(first, files[j]))
                return true;
        }
    }
    return next->ca_file && !(first->ca_file && strcmp(first->ca_file, next->ca_file) == 0);
}

static bool check_policy(struct run *run, const struct policy *next, struct error *error)
{
    struct view *view = &run->view;
    return check_preset_files(run, next, error) && gateway_check_policy(next, error) &&
           (!next->ca_file || check_trusted(view, "upstream.ca_file", next->ca_file, error)) &&
           exposure_check_secrets(view, next, error) && run_check_known_hosts(run, next, error) &&
           (!has_new_files(run->policy.policy, next) || survey_again(view, next, error));
}

bool run_reread_policy(struct run *run, struct policy_set *policies, struct words *caveats,
                       struct error *error)
{
    if (!check_policy_files(run, error) ||
        !policy_options_check_rereadable(&run->policy_options, error) ||
        !sources_read_again(&run->sources, run->policy_options, policy_set_grow(policies), error) ||
        !check_policy(run, policies->each->policy, error))
        return false;
    drift_in_sandbox(run->policy.policy, policies->each->policy, caveats);
    return true;
}

bool run_add_rules(struct run *run, const struct words *rules, struct policy_set *policies,
                   struct words *caveats, struct error *error)
{
    if (!sources_add_rules(&run->sources, rules, policy_set_grow(policies), error) ||
        !check_policy(run, policies->each->policy, error))
        return false;
    drift_in_sandbox(run->policy.policy, policies->each->policy, caveats);
    if (run->policy_options.service)
        WORDS_ADD(caveats, "under --via, the team's policy must allow it too");
    return true;
}

/* Saving renames a new file over the old, which would take any pin off it. */
char *run_find_policy_file(const struct run *run, struct error *error)
{
    const struct policy_options *options = &run->policy_options;
    const char *file = options->file_count ? options->files[options->file_count - 1] : NULL;
    if (!policy_options_check_rereadable(options, error))
        return NULL;
    if (!file && options->service) {
        error_format(error, "--via reads no default policy; start the run with -c FILE");
        return NULL;
    }
    SCOPED_STRING path = file ? realpath(file, NULL) : default_policy_path(error);
    if (file && !path)
        error_format_system(error, "cannot find %s", file);
    return path && check_trusted(&run->view, "the policy", file ? file : path, error)
               ? copy_string(path)
               : NULL;
}
