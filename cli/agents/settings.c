#include "cli/agents/settings.h"

#include <stdlib.h>

#include "cli/agents/setting_text.h"
#include "cli/agents/transfer.h"
#include "lib/base/forked.h"

/* Codex reads this below the config.toml in its home, so the two need no merging. */
#define CODEX_DEFAULTS "/etc/codex/config.toml"

enum {
    CLAUDE_KEY_TAIL = 20, /* it knows a key that it has asked about by so many last characters */
};

struct job {
    const struct settings_options *options;
    const struct view *view;
    int codex_defaults;
};

static const char *find_moved_folder(const struct agent *agent)
{
    const char *moved = getenv(agent->variable);
    return moved && moved[0] == '/' ? moved : NULL;
}

static struct slice find_placeholder(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (slice_is(policy->secrets[i].name, name))
            return policy->secrets[i].placeholder;
    }
    return (struct slice){0};
}

static void approve_key(struct json_file *state, struct slice placeholder)
{
    size_t extra = placeholder.length - size_min(placeholder.length, CLAUDE_KEY_TAIL);
    struct slice tail = slice_drop(placeholder, extra);
    SCOPED_JSON wanted = json_stringn(tail.data, tail.length);
    json_file_suggest(state, "customApiKeyResponses.approved", json_array());
    json_file_suggest(state, "customApiKeyResponses.rejected", json_array());
    json_t *approved =
        json_object_get(json_enter(state->root, "customApiKeyResponses"), "approved");
    for (size_t i = 0; i < json_array_size(approved); i++) {
        if (json_equal(json_array_get(approved, i), wanted))
            return;
    }
    json_array_append(approved, wanted);
}

static void set_up_claude(struct transfer *transfer, const struct agent *agent,
                          const char *settings)
{
    struct json_file file;
    json_file_open(transfer, "/.claude/settings.json", &file);
    json_file_merge(transfer, &file, settings, agent->keys);
    json_file_close(transfer, &file);

    const char *moved = find_moved_folder(agent);
    struct slice placeholder = find_placeholder(transfer->options->policy, "ANTHROPIC_API_KEY");
    json_file_open(transfer, "/.claude.json", &file);
    json_file_merge(transfer, &file,
                    PATH("%s/.claude.json", moved ? moved : transfer->options->home),
                    claude_state_keys);
    json_file_suggest(&file, "hasCompletedOnboarding", json_true());
    json_t *project = json_enter(json_enter(file.root, "projects"), transfer->view->working_folder);
    json_object_set_new(project, "hasTrustDialogAccepted", json_true());
    if (placeholder.length)
        approve_key(&file, placeholder);
    json_file_close(transfer, &file);
}

static void set_up_codex(struct transfer *transfer, const struct agent *agent, const char *settings,
                         struct buffer *defaults)
{
    SCOPED(buffer_free) struct buffer text = {0};
    host_file_read(transfer, settings, &text);
    if (!toml_select(buffer_slice(&text), agent->keys, defaults)) {
        transfer_warn(transfer, "%s is not copied to the sandbox: it is not TOML", settings);
        buffer_clear(defaults);
    }
    /* A JSON string is a TOML string too, once it is all in printable characters. */
    SCOPED_JSON folder = json_string(transfer->view->working_folder);
    SCOPED_STRING quoted = json_dumps(folder, JSON_ENCODE_ANY);
    if (quoted && !strchr(quoted, '\177'))
        buffer_printf(defaults, "projects.%s.trust_level = \"trusted\"\n", quoted);
}

static void set_up_gemini(struct transfer *transfer, const struct agent *agent,
                          const char *settings)
{
    struct json_file file;
    json_file_open(transfer, "/.gemini/settings.json", &file);
    json_file_merge(transfer, &file, settings, agent->keys);
    if (policy_find_preset(transfer->options->policy, agent->preset))
        json_file_suggest(&file, "security.auth.selectedType", json_string("gemini-api-key"));
    json_file_close(transfer, &file);

    const char *folder = transfer->view->working_folder;
    json_file_open(transfer, "/.gemini/trustedFolders.json", &file);
    if (!json_object_get(file.root, folder))
        json_object_set_new(file.root, folder, json_string("TRUST_FOLDER"));
    json_file_close(transfer, &file);
}

static void set_up(struct transfer *transfer, const struct agent *agent, struct buffer *defaults)
{
    const char *home = transfer->options->home;
    const char *moved = find_moved_folder(agent);
    SCOPED_STRING folder = moved ? format_string("%s%s", moved, agent->under_variable)
                                 : format_string("%s/%s", home, agent->folder);
    SCOPED_STRING settings = format_string("%s/%s", folder, agent->settings);
    transfer_begin(transfer, agent->command);
    if (agent->kind == AGENT_CLAUDE)
        set_up_claude(transfer, agent, settings);
    else if (agent->kind == AGENT_CODEX)
        set_up_codex(transfer, agent, settings, defaults);
    else
        set_up_gemini(transfer, agent, settings);
    for (const char *const *name = agent->files; *name; name++)
        copies_update(transfer, PATH("%s/%s", folder, *name), PATH("/%s/%s", agent->folder, *name));
    copies_remove_stale(transfer);
    transfer_end(transfer, agent->command);
}

static bool is_wanted(const struct settings_options *options, const struct agent *agent)
{
    return agent_find(options->command) == agent ||
           policy_find_preset(options->policy, agent->preset);
}

static bool bring_in_child(const void *argument, struct error *error)
{
    const struct job *job = argument;
    struct transfer transfer = {job->options, job->view,
                                .home = view_find_home(job->view)->descriptor};
    SCOPED(buffer_free) struct buffer defaults = {0};
    bool wants_shared_skills = false;
    for (size_t i = 0; i < agent_count; i++) {
        if (is_wanted(job->options, &agents[i])) {
            set_up(&transfer, &agents[i], &defaults);
            wants_shared_skills |= agents[i].reads_shared_skills;
        }
    }
    if (wants_shared_skills) {
        transfer_begin(&transfer, "shared");
        copies_update(&transfer, PATH("%s/" SHARED_SKILLS, job->options->home), "/" SHARED_SKILLS);
        copies_remove_stale(&transfer);
        transfer_end(&transfer, "shared");
    }
    return write_and_seal(job->codex_defaults, &defaults, error);
}

bool agent_settings_bring(const struct settings_options *options, struct view *view,
                          struct error *error)
{
    size_t first = 0;
    while (first < agent_count && !is_wanted(options, &agents[first]))
        first++;
    if (first == agent_count)
        return true;

    SCOPED(buffer_free) struct buffer defaults = {0};
    SCOPED_DESCRIPTOR output = memory_file_empty("settings", error);
    struct job job = {options, view, output};
    if (output < 0 || !run_in_child(bring_in_child, &job, error) ||
        !descriptor_read_all(output, SETTINGS_FILE_LIMIT, &defaults, error))
        return error_wrap(error, "cannot copy your agent's settings; --no-settings goes without");
    if (!buffer_length(&defaults) || view_has_target(view, CODEX_DEFAULTS) ||
        view_has_target(view, "/etc/codex"))
        return true;
    bool ok = view_add_text(view, ENTRY_FILE, CODEX_DEFAULTS, buffer_slice(&defaults), error);
    view_sort(view);
    return ok;
}
