/* The keys of a preset that set up its client: variables and files. */
#include "config/preset.h"
#include "config/secret_draft.h"
#include "lib/base/encoding.h"
#include "policy/operation.h"

enum {
    FILE_NAME_LIMIT = 255,
};

/* The members of "auths" in containers-auth.json(5), for the preset's hosts that have a secret. */
static void write_auths(const struct preset_draft *preset, struct buffer *auths)
{
    for (const struct preset_use *use = preset->draft.policy->presets; use; use = use->next) {
        if (use->preset != preset->use->preset || !use->secret.length)
            continue;
        struct slice placeholder = draft_find_secret(&preset->draft, use->secret)->placeholder;
        SCOPED(buffer_free) struct buffer login = {0};
        buffer_printf(&login, "%s:%s", placeholder.data, placeholder.data);
        buffer_printf(auths, "%s\"%.*s\": {\"auth\": \"", buffer_length(auths) ? ", " : "",
                      SLICE_PRINT(slice_before(use->mirror.host, '/')));
        encode_base64(auths, buffer_slice(&login));
        buffer_append(auths, SLICE("\"}"));
    }
}

static struct slice fill_in_placeholder(struct preset_draft *preset, struct slice text)
{
    struct arena *arena = &preset->draft.policy->arena;
    SCOPED(buffer_free) struct buffer auths = {0};
    if (slice_contains(text, "{auths}")) {
        write_auths(preset, &auths);
        text = preset_fill_in(arena, text, "{auths}", buffer_slice(&auths));
    }
    if (preset->profile.claims.length) {
        text = preset_fill_in(arena, text, "{account}", preset->profile.account);
        text = preset_fill_in(arena, text, "{claims}", preset->profile.claims);
    }
    return preset_fill_in(arena, text, "{placeholder}", preset->placeholder);
}

static bool read_variable(void *context, const struct node *node, struct error *error)
{
    struct preset_draft *preset = context;
    struct policy *policy = preset->draft.policy;
    if (!node_expect_text(node, error))
        return false;
    if (preset->use->preset->path && !is_environment_name(node->key->text))
        return error_at(error, node->key->position,
                        "this cannot name a variable; use letters, digits and _");
    /* A secret's own variable keeps that secret's placeholder. */
    if (!draft_find_secret(&preset->draft, node->key->text))
        draft_set_variable(&preset->draft, arena_copy(&policy->arena, node->key->text),
                           fill_in_placeholder(preset, node->text));
    return true;
}

bool preset_read_variables(void *context, const struct node *node, struct error *error)
{
    return node_read_values(node, read_variable, context, error);
}

/*
 * The loader reads these, such as ld.so.preload, for the sandbox's first process. That has yet to
 * confine itself, and holds the channel to the supervisor. ../NAME can be in /etc too.
 */
static bool is_for_loader(struct slice name)
{
    return slice_starts_with(name, SLICE("/etc/ld.")) || slice_starts_with(name, SLICE("../ld."));
}

bool client_file_name_is_valid(struct slice name)
{
    if (is_for_loader(name))
        return false;
    if (slice_starts_with(name, SLICE("/etc/")))
        name = slice_drop(name, 1);
    else if (slice_starts_with(name, SLICE("~/")))
        name = slice_drop(name, 2);
    else if (slice_starts_with(name, SLICE("../")) && !slice_has(slice_drop(name, 3), '/'))
        name = slice_drop(name, 3);
    bool ok = name.length <= FILE_NAME_LIMIT;
    for (bool has_more = true; ok && has_more;) {
        struct slice step;
        has_more = slice_cut(name, '/', &step, &name);
        ok = step.length && slice_is_alphanumeric(step, "-_.@+:") && !slice_is(step, ".") &&
             !slice_is(step, "..");
    }
    return ok;
}

static bool read_file(void *context, const struct node *node, struct error *error)
{
    struct preset_draft *preset = context;
    struct policy *policy = preset->draft.policy;
    if (!node_expect_text(node, error))
        return false;
    if (preset->use->preset->path && !client_file_name_is_valid(node->key->text))
        return error_at(error, node->key->position,
                        "this cannot name a client's file; write PATH, ~/PATH, /etc/PATH or "
                        "../NAME, with no spaces and no other .., and none of ld.so's files");
    struct slice contents = fill_in_placeholder(preset, node->text);
    if (!slice_equal(contents, node->text) &&
        (slice_has(preset->placeholder, '"') || slice_has(preset->placeholder, '\\')))
        return error_at(
            error, preset->use->position,
            "the placeholder of %s goes into %s; leave quotes and backslashes out of it",
            preset->use->secret.data, node->key->text.data);
    /* A preset with several hosts sets its files once for each. */
    variables_set(&policy->files, &policy->file_count, arena_copy(&policy->arena, node->key->text),
                  contents);
    return true;
}

bool preset_read_files(void *context, const struct node *node, struct error *error)
{
    return node_read_values(node, read_file, context, error);
}

/* The key is hosts and a server tool. Its files are left out if the policy allows that on any. */
static bool read_files_without_tool(void *context, const struct node *node, struct error *error)
{
    const struct preset_draft *preset = context;
    struct slice hosts;
    struct operation tool = {.kind = OPERATION_SERVER_TOOL};
    bool has_tool = slice_cut(node->key->text, ' ', &hosts, &tool.name);
    for (bool has_more = true; has_more;) {
        struct slice host;
        struct destination destination;
        has_more = slice_cut(hosts, ',', &host, &hosts);
        if (!has_tool || destination_parse(SCHEME_HTTPS, host, &destination))
            return error_at(error, node->key->position, "write a host, a space and a server tool");
        struct request request = {&destination, SLICE("POST"), .target = SLICE("/")};
        if (!operation_decide(preset->draft.policy, &request, tool).refusal)
            return true;
    }
    return preset_read_files(context, node, error);
}

bool preset_read_files_without_tool(void *context, const struct node *node, struct error *error)
{
    return node_read_values(node, read_files_without_tool, context, error);
}
