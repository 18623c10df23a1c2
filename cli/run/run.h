/* What the steps of `keyhole run` share. run.c takes them in order, and frees it all. */
#pragma once

#include "cli/run/job.h"
#include "cli/run/ports.h"
#include "cli/run/sources.h"
#include "cli/run/summary.h"
#include "cli/run/via.h"
#include "supervisor/supervisor.h"

struct run {
    /* From the flags. */
    struct policy_options policy_options;
    struct via via;
    struct share *shares;
    size_t share_count;
    struct words variables;
    struct words hide;
    struct words reveal;
    struct ports ports;
    bool is_reviewed;
    const char *name;
    const char *audit_path;
    struct resource_limits limits;
    const char *isolation; /* a valid name, or null */
    bool emulates;
    const char *kernel_folder;
    unsigned workers;
    bool without_secrets;
    bool without_settings;
    const int *login_output; /* null unless this is `keyhole login` */

    char *state;
    char *home;
    struct loaded_policy policy;
    struct sources sources;
    struct authority_files authority;
    struct view view;
    struct launch launch;
    struct audit_file audit;
    struct store_access secrets;
    struct resources *resources;
    struct workspace *workspace;
    struct sandbox *sandbox;
    struct summary summary;
};

/* A run for `keyhole login`, under that policy. The broker sends the login to `output`. */
void run_login(const struct words *arguments, struct slice policy, int output);

/* Exits on bad usage. */
void run_read_flags(struct run *run, int argc, char **argv);
void run_add_share(struct run *run, struct share share);

/* Loads the policy, opens the log and makes the sandbox. The command is not started. */
MUST_CHECK bool run_prepare(struct run *run, struct error *error);
/* As the supervisor's `load`, once the sandbox runs. */
MUST_CHECK bool run_reread_policy(struct run *run, struct policy_set *policies,
                                  struct words *caveats, struct error *error);
/* As its `add_rules` and its `find_policy_file`. */
MUST_CHECK bool run_add_rules(struct run *run, const struct words *rules,
                              struct policy_set *policies, struct words *caveats,
                              struct error *error);
MUST_CHECK char *run_find_policy_file(const struct run *run, struct error *error);
/* Refuses a sandbox that could add a host key to a file which this policy trusts. */
MUST_CHECK bool run_check_known_hosts(const struct run *run, const struct policy *policy,
                                      struct error *error);
