#include "cli/verify/stage.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#include "cli/verify/probe.h"
#include "config/state.h"
#include "lib/base/file.h"
#include "sandbox/files/libraries.h"
#include "sandbox/workspace/tree.h"

enum {
    GUEST_START_SECONDS = 600, /* `run` gives up sooner, and says why */
};

/*
 * Every address here is the machine's own, which the guard refuses for that alone. Opening them all
 * leaves only the rule that the metadata address is never opened.
 */
static const char trial_policy[] =
    "allow: [http://" DIRECT_HOST ", http://" BROKERED_HOST ", http://" METADATA_ADDRESS "]\n"
    "secrets: {TRIAL_KEY: {to: [" BROKERED_HOST "], file: trial.key}}\n"
    "upstream:\n"
    "  dns: [" DECOY_IPV4 "]\n"
    "  private: {'*.keyhole.test': [0.0.0.0/0], " METADATA_ADDRESS ": [0.0.0.0/0]}\n";

static const struct {
    const char *name;
    const char *text;
} scratch_files[] = {
    {"empty.yaml", ""},
    {"trial.yaml", trial_policy},
    {"trial.key", "a-key-that-opens-nothing\n"},
};

/* The runs keep their seed, homes and audit log there, so the user's own stay as they are. */
static bool make_scratch(struct stage *stage, struct error *error)
{
    stage->state = state_folder(error);
    if (!stage->state)
        return false;
    SCOPED_STRING scratch = format_string("%s/verify-XXXXXX", stage->state);
    if (!mkdtemp(scratch))
        return error_system(error, "cannot make a folder in %s", stage->state);
    stage->scratch = copy_string(scratch);
    for (size_t i = 0; i < COUNT_OF(scratch_files); i++) {
        if (!file_replace(PATH("%s/%s", scratch, scratch_files[i].name),
                          slice_of(scratch_files[i].text), 0600, error))
            return false;
    }
    return true;
}

/* With the runs' seed, so that we know their placeholders. */
static bool load_policy(struct stage *stage, const struct policy_options *options,
                        struct error *error)
{
    SCOPED_STRING state = format_string("%s/state", stage->scratch);
    REQUIRE(setenv("KEYHOLE_STATE_DIR", state, true) == 0);
    /* These runs are not the user's to reload or to approve for. */
    REQUIRE(unsetenv("KEYHOLE_RUNTIME_DIR") == 0);
    uint8_t seed[POLICY_SEED_SIZE];
    return folder_make(state, error) && state_read_seed(state, seed, error) &&
           policy_load(options, seed, &stage->policy, error);
}

bool stage_may_go_on(struct error *error)
{
    sigset_t pending;
    sigpending(&pending);
    return !(sigismember(&pending, SIGHUP) || sigismember(&pending, SIGINT) ||
             sigismember(&pending, SIGTERM)) ||
           error_set(error, "interrupted");
}

static bool start(struct stage *stage, struct subject *subject, const struct words *arguments,
                  const char *folder, struct error *error)
{
    struct answer answer;
    if (!stage_may_go_on(error) ||
        !subject_start(subject, &stage->decoys, arguments, folder, error))
        return false;
    enum isolation isolation = stage->runner->isolation;
    subject->start_seconds = isolation == ISOLATION_NAMESPACE ? 0 : GUEST_START_SECONDS;
    /* How long a probe waits for a reply that should not come. A guest needs time to ask. */
    const char *milliseconds = isolation == ISOLATION_NAMESPACE ? "300" : "1000";
    return subject_ask(subject, "ready", milliseconds, &answer, error);
}

static void add_runner_and_probe(const struct stage *stage, struct words *arguments)
{
    for (size_t i = 0; i < stage->runner->flags.count; i++)
        WORDS_ADD(arguments, stage->runner->flags.items[i]);
    WORDS_ADD(arguments, "--");
    libraries_add_own_command(arguments);
    WORDS_ADD(arguments, PROBE_COMMAND);
}

static bool start_bare(struct stage *stage, struct error *error)
{
    SCOPED(words_free) struct words arguments = {0};
    WORDS_ADD(&arguments, "keyhole", PROBE_COMMAND, stage->decoys.name);
    return start(stage, &stage->bare, &arguments, "/", error);
}

/* No source could work with this network and state folder, and no probe needs a key. */
static bool start_user(struct stage *stage, const struct words *flags, struct error *error)
{
    SCOPED(words_free) struct words arguments = {0};
    WORDS_ADD(&arguments, "keyhole", "run", "--no-secrets", "--allow",
              ("http://" METADATA_ADDRESS));
    for (size_t i = 0; i < flags->count; i++)
        WORDS_ADD(&arguments, flags->items[i]);
    add_runner_and_probe(stage, &arguments);
    return start(stage, &stage->user, &arguments, ".", error);
}

static bool start_own(struct stage *stage, struct subject *subject, const char *name,
                      struct error *error)
{
    SCOPED_STRING folder = format_string("%s/%s", stage->scratch, name);
    SCOPED(words_free) struct words arguments = {0};
    WORDS_ADD(&arguments, "keyhole", "run", "-c", PATH("%s.yaml", folder));
    add_runner_and_probe(stage, &arguments);
    return folder_make(folder, error) && start(stage, subject, &arguments, folder, error);
}

bool stage_open(struct stage *stage, const struct policy_options *options,
                const struct words *flags, const struct stage_runner *runner, struct error *error)
{
    stage->runner = runner;
    if (!make_scratch(stage, error) || !load_policy(stage, options, error) ||
        !decoys_open(&stage->decoys, stage->policy.policy, error) || !start_bare(stage, error))
        return false;
    return (start_user(stage, flags, error) && start_own(stage, &stage->empty, "empty", error) &&
            start_own(stage, &stage->trial, "trial", error)) ||
           error_wrap(error, "the sandbox did not start");
}

void stage_close(struct stage *stage)
{
    subject_end(&stage->trial);
    subject_end(&stage->empty);
    subject_end(&stage->user);
    subject_end(&stage->bare);
    decoys_close(&stage->decoys);
    loaded_policy_free(&stage->policy);
    SCOPED_DESCRIPTOR state =
        stage->scratch ? open(stage->state, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (stage->scratch && !tree_remove(state, strrchr(stage->scratch, '/')))
        report("cannot remove %s", stage->scratch);
    free(stage->scratch);
    free(stage->state);
    *stage = (struct stage){0};
}
