#include "cli/agents/first_run.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/agents/agents.h"
#include "cli/agents/missing_key.h"
#include "cli/agents/project.h"
#include "cli/agents/question.h"
#include "cli/policy_options.h"
#include "cli/remembered.h"
#include "config/state.h"
#include "lib/base/encoding.h"
#include "sandbox/files/path.h"

struct proposal {
    const struct agent *agent;
    bool has_agent;           /* its preset is the first of each list */
    struct words presets;     /* NAME, or NAME=HOST */
    struct words description; /* lines */
    struct words names;
    char *key_advice; /* the command that stores the agent's key, if that is missing */
};

static void proposal_free(struct proposal *proposal)
{
    words_free(&proposal->presets);
    words_free(&proposal->description);
    words_free(&proposal->names);
    free(proposal->key_advice);
}

static char *advise_on_key(const struct preset_use *use)
{
    SCOPED_STRING variable = missing_key_find_variable(use);
    if (!variable && use->login.length)
        return format_string("keyhole secret set %s  # or: keyhole login %s", use->secret.data,
                             use->login.data);
    return variable ? format_string("printenv %s | keyhole secret set %s", variable, variable)
                    : format_string("keyhole secret set %s", use->secret.data);
}

/* A host is written out, so that what is remembered is what was shown. */
static void propose(struct proposal *proposal, struct project_need need)
{
    struct slice name = slice_of(need.preset);
    struct policy_options options = {.presets = &name, .preset_count = 1};
    SCOPED(loaded_policy_free) struct loaded_policy loaded = {0};
    struct error error;
    if (!policy_load(&options, NULL, &loaded, &error)) {
        report("%s is not proposed for %s: %s", need.preset, need.reason, error.message);
        return;
    }
    WORDS_ADD(&proposal->names, need.preset);
    for (const struct preset_use *use = loaded.policy->presets; use; use = use->next) {
        const struct mirror *mirror = &use->mirror;
        if (!slice_is(name, use->preset->name))
            continue;
        SCOPED_STRING text = mirror->host.length
                                 ? format_string("%s=%s://%s", need.preset,
                                                 scheme_name(mirror->scheme), mirror->host.data)
                                 : copy_string(need.preset);
        WORDS_ADD(&proposal->presets, text);
        words_add_format(&proposal->description, "  %-10s for %s%s%.*s", text, need.reason,
                         use->secret.length ? ", with your " : "", SLICE_PRINT(use->secret));
        if (use->lacks_secret && !proposal->key_advice)
            proposal->key_advice = advise_on_key(use);
    }
}

static bool is_settled(const struct loaded_policy *current, struct slice remembered,
                       const char *preset)
{
    return policy_find_preset(current->policy, preset) || remembered_declines(remembered, preset);
}

static void make_proposal(struct proposal *proposal, const struct loaded_policy *current,
                          struct slice remembered, bool with_project)
{
    const struct agent *agent = proposal->agent;
    if (!is_settled(current, remembered, agent->preset))
        propose(proposal, (struct project_need){agent->preset, agent->command});
    proposal->has_agent = proposal->presets.count > 0;
    struct project_need needs[PROJECT_NEED_LIMIT];
    size_t count = with_project ? project_list_needs(needs) : 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_settled(current, remembered, needs[i].preset))
            propose(proposal, needs[i]);
    }
}

static void add_quoted(struct buffer *line, const char *word)
{
    buffer_put_u8(line, ' ');
    if (*word && slice_is_alphanumeric(slice_of(word), "-_./:=,@+"))
        buffer_append(line, slice_of(word));
    else
        encode_shell_word(line, slice_of(word));
}

/* report() would cut a long command, and escape the lines of a prompt that is in it. */
static void print_command(const struct proposal *proposal, char *const *arguments)
{
    SCOPED(buffer_free) struct buffer line = {0};
    for (size_t i = 0; i < proposal->presets.count; i++) {
        add_quoted(&line, "--preset");
        add_quoted(&line, proposal->presets.items[i]);
    }
    for (; *arguments; arguments++)
        add_quoted(&line, *arguments);
    report("%s has no policy in this folder, and there is no terminal to ask on; run:",
           proposal->agent->command);
    if (proposal->key_advice)
        (void)fprintf(stderr, "  %s\n", proposal->key_advice);
    (void)fprintf(stderr, "  keyhole run%s\n", buffer_string(&line));
}

static bool ask(const struct proposal *proposal, bool is_first, struct error *error)
{
    const struct agent *agent = proposal->agent;
    report("%s", proposal->has_agent
                     ? "the sandbox reaches nothing that you do not allow. Proposed presets:"
                     : "this folder's files now call for more presets:");
    for (size_t i = 0; i < proposal->description.count; i++)
        (void)fprintf(stderr, "%s\n", proposal->description.items[i]);
    /* An agent may have added those files, so Enter alone does not widen a policy that works. */
    bool has_choice = proposal->has_agent && proposal->names.count > 1;
    const char *choices = !has_choice ? "Yn" : is_first ? "Yno" : "ynO";
    char answer = question_ask(PATH("Allow this for every run in this folder%s%s%s?",
                                    has_choice ? " (o: only " : "", has_choice ? agent->preset : "",
                                    has_choice ? ")" : ""),
                               proposal->has_agent ? choices : "yN");
    if (!answer || (answer == 'n' && proposal->has_agent))
        return error_set(error, "nothing was run; to choose for yourself, add --preset or -c");

    SCOPED(words_free) struct words accepted = {0};
    SCOPED(words_free) struct words declined = {0};
    for (size_t i = 0; i < proposal->presets.count; i++) {
        bool is_accepted = answer == 'y' || (answer == 'o' && i == 0);
        WORDS_ADD(is_accepted ? &accepted : &declined, proposal->presets.items[i]);
    }
    SCOPED_STRING path = remembered_add(&accepted, &declined, error);
    if (path)
        report("saved in %s", path);
    return path != NULL;
}

/* As the run would have it, but without its flags. */
static bool load_current(struct loaded_policy *loaded, struct error *error)
{
    SCOPED(policy_options_free) struct policy_options options = {0};
    policy_options_use_working_folder(&options);
    return policy_load(&options, NULL, loaded, error);
}

static bool settle_key(const struct agent *agent, struct error *error)
{
    SCOPED(loaded_policy_free) struct loaded_policy current = {0};
    if (!load_current(&current, error))
        return false;
    const struct preset_use *use = policy_find_preset(current.policy, agent->preset);
    return !use || !use->lacks_secret || missing_key_ask(use, error);
}

/* A secret that is no preset's may lead the agent to a model in a way of the user's own. */
static bool may_serve(const struct policy *policy, const struct agent *agent)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        const struct preset_use *use = policy->presets;
        while (use && !slice_equal(use->secret, policy->secrets[i].name))
            use = use->next;
        if (!use)
            return true;
    }
    return policy_find_preset(policy, agent->preset) != NULL;
}

/* A run there is refused, whatever the answers. */
static bool is_above_home(void)
{
    struct error ignored;
    SCOPED_STRING here = getcwd(NULL, 0);
    SCOPED_STRING home = home_folder(&ignored);
    SCOPED_STRING resolved = home ? realpath(home, NULL) : NULL;
    return !here || (resolved && path_is_within(resolved, here));
}

bool first_run_settle(const struct policy_options *options, char *const *arguments,
                      const char *command, struct error *error)
{
    SCOPED(proposal_free) struct proposal proposal = {.agent = agent_find(command)};
    if (!proposal.agent || options->file_count || options->service || options->preset_count ||
        options->is_learning || is_above_home())
        return true;
    SCOPED(loaded_policy_free) struct loaded_policy current = {0};
    SCOPED(buffer_free) struct buffer remembered = {0};
    SCOPED_STRING path = remembered_find();
    if (!load_current(&current, error) ||
        (path && !file_read(path, POLICY_FILE_LIMIT, &remembered, error)))
        return false;
    bool can_ask = question_can_ask();
    if (!path && current.path && (!can_ask || may_serve(current.policy, proposal.agent)))
        return true;
    make_proposal(&proposal, &current, buffer_slice(&remembered), can_ask || !path);
    if (can_ask)
        return (!proposal.presets.count || ask(&proposal, !path, error)) &&
               settle_key(proposal.agent, error);
    if (!proposal.has_agent || options->allow_count)
        return true;
    print_command(&proposal, arguments);
    return error_set(error, "nothing was run");
}
