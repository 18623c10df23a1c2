/* The keys of a secret that say where its value comes from, and what is made of it. */
#include "config/secret_draft.h"
#include "policy/login.h"
#include "policy/token_recipe.h"

enum {
    DEFAULT_TTL = 5 * 60 * 1000,
    DEFAULT_TIMEOUT = 30 * 1000,
    LIST_LIMIT = 256,
    AGENT_KEY_LIMIT = 512,
};

struct string_list {
    struct arena *arena;
    const char **items;
    size_t count;
    bool (*accepts)(struct slice text);
    const char *rule;
};

static bool read_string(void *context, const struct node *node, struct error *error)
{
    struct string_list *list = context;
    if (list->accepts && !list->accepts(node->text))
        return error_at(error, node->position, "%s", list->rule);
    list->items[list->count++] = arena_copy(list->arena, node->text).data;
    return true;
}

/* A null follows the last. `list` has its `accepts` and `rule` set, or neither. */
static bool read_strings(struct secret_draft *entry, const struct node *node,
                         struct string_list list, const char *const **strings, struct error *error)
{
    size_t count = node_text_count(node);
    if (count == 0 || count > LIST_LIMIT)
        return error_at(error, node->key->position, "\"%s\" takes 1 to %d items; write them in [ ]",
                        node->key->text.data, LIST_LIMIT);
    list.arena = &entry->draft->policy->arena;
    list.items = arena_array(list.arena, count + 1, sizeof *list.items);
    *strings = list.items;
    return node_read_texts(node, read_string, &list, error);
}

static bool choose_source(struct secret_draft *entry, const struct node *node,
                          enum source_kind kind, struct error *error)
{
    if (entry->has_source)
        return error_at(error, node->key->position,
                        "a secret has one source; keep one of \"file\", \"command\", \"store\" and "
                        "\"ssh_agent\"");
    entry->has_source = true;
    entry->secret->source = kind;
    return true;
}

bool secret_read_file(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    return choose_source(entry, node, SOURCE_FILE, error) &&
           draft_read_path(entry->draft, node, &entry->secret->file, error);
}

bool secret_read_store(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    if (!is_environment_name(node->text))
        return error_at(error, node->position,
                        "this is not the name of a stored secret; see keyhole secret list");
    entry->secret->store_name = arena_copy(&entry->draft->policy->arena, node->text);
    return choose_source(entry, node, SOURCE_STORE, error);
}

bool secret_read_command(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    const struct node *program = node->kind == NODE_LIST ? node->first : node;
    if (!choose_source(entry, node, SOURCE_COMMAND, error) ||
        !read_strings(entry, node, (struct string_list){0}, &entry->secret->command, error))
        return false;
    if (!slice_starts_with(program->text, SLICE("/")) &&
        !slice_starts_with(program->text, SLICE("~/")))
        return error_at(error, program->position,
                        "a helper is never looked up in PATH; give its absolute path");
    if (node->kind != NODE_LIST && slice_has(program->text, ' '))
        return error_at(error, program->position,
                        "no shell splits a command; write it as [/path/to/helper, argument]");
    return draft_read_path(entry->draft, program, (const char **)&entry->secret->command[0], error);
}

bool secret_read_agent(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    if (!node_expect_text(node, error))
        return false;
    if (slice_is(node->text, "false") || node->text.length > AGENT_KEY_LIMIT)
        return error_at(error, node->position,
                        "write true, or a key's fingerprint or comment as ssh-add -l prints it");
    entry->secret->agent_key = slice_is(node->text, "true")
                                   ? ""
                                   : arena_copy(&entry->draft->policy->arena, node->text).data;
    return choose_source(entry, node, SOURCE_AGENT, error);
}

static bool is_variable_request(struct slice text)
{
    return is_environment_name(slice_take(text, slice_find(text, '=')));
}

bool secret_read_env(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    struct string_list list = {.accepts = is_variable_request,
                               .rule = "this is not a variable; write NAME or NAME=VALUE"};
    entry->for_command = node;
    return read_strings(entry, node, list, &entry->secret->command_variables, error);
}

bool secret_read_ttl(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    entry->for_command = node;
    return node_read_duration(&entry->secret->ttl, node, error);
}

static bool choose_scheme(const struct secret *secret, const struct node *node, struct error *error)
{
    return (!secret->token && !secret->aws) ||
           error_at(
               error, node->key->position,
               "a secret has one scheme; keep one of \"oauth\", \"github_app\", \"google\" and "
               "\"aws\"");
}

bool secret_read_token(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    return choose_scheme(entry->secret, node, error) &&
           token_recipe_read(entry->draft, node, entry->secret, error);
}

static bool is_aws_name(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        if (!(c >= 'a' && c <= 'z') && !ascii_is_digit(c) && c != '-')
            return false;
    }
    return true;
}

static bool read_aws_names(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    struct string_list list = {
        .accepts = is_aws_name,
        .rule = "this is not a name of AWS's; use lower case, as in s3 or us-east-1"};
    bool is_services = slice_is(node->key->text, "services");
    return read_strings(entry, node, list,
                        is_services ? &entry->aws->services : &entry->aws->regions, error);
}

bool secret_read_aws(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    const struct key keys[] = {
        {"services", read_aws_names, entry},
        {"regions", read_aws_names, entry},
    };
    if (!choose_scheme(entry->secret, node, error))
        return false;
    entry->secret->aws = entry->aws =
        arena_array(&entry->draft->policy->arena, 1, sizeof *entry->aws);
    return node_read_keys(node, keys, COUNT_OF(keys), error) &&
           ((entry->aws->services && entry->aws->regions) ||
            error_at(error, node->key->position,
                     "\"aws\" signs for nothing; give it both \"services\" and \"regions\""));
}

bool secret_finish_source(struct secret_draft *entry, struct error *error)
{
    struct secret *secret = entry->secret;
    if (!entry->has_source)
        secret->store_name = secret->name;
    /* However a policy names a login, only its access token leaves the token helper. */
    if (is_login_name(secret->store_name)) {
        if (secret->token || secret->aws)
            return error_at(error, secret->position,
                            "%s is a login, which keyhole refreshes by itself; remove its scheme",
                            secret->name.data);
        struct token_recipe *recipe = arena_array(&entry->draft->policy->arena, 1, sizeof *recipe);
        recipe->grant = GRANT_LOGIN;
        secret->token = recipe;
    }
    if (entry->for_command && secret->source != SOURCE_COMMAND)
        return error_at(error, entry->for_command->key->position,
                        "\"%s\" is for a helper; add \"command\" or remove it",
                        entry->for_command->key->text.data);
    if (secret->source == SOURCE_AGENT && secret->protocol != SESSION_SSH)
        return error_at(error, secret->position,
                        "%s is in an ssh-agent, so it needs ssh:// rules or \"sign_commits\"",
                        secret->name.data);
    if (secret->timeout && !secret_has_helper(secret))
        return error_at(error, secret->position, "%s has a \"timeout\" but no helper; remove it",
                        secret->name.data);
    if (secret->ttl && secret->token)
        return error_at(error, secret->position,
                        "the token of %s says how long it lasts; remove \"ttl\"",
                        secret->name.data);
    if (secret->token && secret->token->grant == GRANT_REFRESH_TOKEN &&
        secret->source == SOURCE_COMMAND)
        return error_at(error, secret->position,
                        "a new refresh token for %s could not be saved to a command; keep it in "
                        "the store or a file",
                        secret->name.data);
    secret->ttl = secret->ttl ? secret->ttl : DEFAULT_TTL;
    secret->timeout = secret->timeout ? secret->timeout : DEFAULT_TIMEOUT;
    return true;
}
