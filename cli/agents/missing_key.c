#include "cli/agents/missing_key.h"

#include <sodium.h>
#include <stdlib.h>

#include "cli/agents/question.h"
#include "cli/secret/actions.h"
#include "config/state.h"
#include "credentials/store/prompt.h"
#include "credentials/store/store.h"
#include "lib/base/confine.h"
#include "lib/base/forked.h"

struct job {
    const char *state;
    const char *name;
    bool is_in_environment;
};

char *missing_key_find_variable(const struct preset_use *use)
{
    for (const char *const *name = use->secret_names; *name; name++) {
        const char *value = getenv(*name);
        if (value && *value)
            return copy_string(*name);
    }
    return NULL;
}

static bool store_in_child(const void *argument, struct error *error)
{
    const struct job *job = argument;
    SCOPED(buffer_free) struct buffer typed = {0};
    bool is_claude = strcmp(job->name, "ANTHROPIC_API_KEY") == 0;
    SCOPED_STRING question =
        format_string("Paste your %s%s (hidden): ", job->name,
                      is_claude ? ", or a subscription's token from `claude setup-token`" : "");
    if (!confine_memory(error) ||
        (!job->is_in_environment && !prompt_hidden(question, STORE_VALUE_LIMIT, &typed, error)))
        return false;
    struct slice value =
        job->is_in_environment ? slice_of(getenv(job->name)) : buffer_slice(&typed);
    /* A subscription's token goes in another header than a key does. */
    bool is_token = is_claude && slice_starts_with(slice_trim(value), SLICE("sk-ant-oat"));
    const char *name = is_token ? "CLAUDE_CODE_OAUTH_TOKEN" : job->name;
    if (!action_store(job->state, name, value, error))
        return false;
    report("stored %s; the sandbox gets only a placeholder", name);
    return true;
}

/* The copies of this process that a run forks would otherwise all have it. */
static void forget_variable(const char *name)
{
    char *value = getenv(name);
    if (value)
        sodium_memzero(value, strlen(value));
    (void)unsetenv(name);
}

bool missing_key_ask(const struct preset_use *use, struct error *error)
{
    SCOPED_STRING state = state_folder(error);
    SCOPED_STRING variable = missing_key_find_variable(use);
    if (!state)
        return false;
    if (use->login.length)
        report("to use your account in place of a key, press Ctrl-C and run: keyhole login %s",
               use->login.data);
    char answer = 'n';
    if (variable)
        answer = question_ask(
            PATH("Your environment has %s. Keep it in keyhole's encrypted store?", variable), "Yn");
    struct job job = {state, answer == 'y' ? variable : use->secret.data, answer == 'y'};
    bool ok = answer ? run_in_child(store_in_child, &job, error) : error_set(error, "no answer");
    if (variable)
        forget_variable(variable);
    return ok || error_wrap(error, "%s is not stored", job.name);
}
