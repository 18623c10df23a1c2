#include "policy/token_recipe.h"

#include "config/secret_draft.h"

#define GITHUB_API "https://api.github.com"

enum {
    REPOSITORY_LIMIT = 500, /* GitHub's */
};

struct recipe_draft {
    struct policy_draft *draft;
    struct arena *arena;
    struct secret *secret;
    struct token_recipe *recipe;
    struct buffer scopes;
    struct slice *resources;
    struct slice *repositories;
    struct token_permission *permissions;
    struct slice installation;
    const struct node *auth;
    const struct node *client_secret;
};

static bool copy_text(struct recipe_draft *entry, const struct node *node, struct slice *text,
                      struct error *error)
{
    if (!node_expect_text(node, error))
        return false;
    *text = arena_copy(entry->arena, node->text);
    return true;
}

/* A member of the recipe that takes any text. */
struct text {
    struct recipe_draft *entry;
    struct slice *member;
};

static bool read_text(void *context, const struct node *node, struct error *error)
{
    struct text *text = context;
    return copy_text(text->entry, node, text->member, error);
}

static bool read_url(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    struct url url;
    return copy_text(entry, node, &entry->recipe->url, error) &&
           (token_url_parse(node->text, &url) ||
            error_at(error, node->position,
                     "a credential cannot go to this URL; write https://HOST/PATH, with no user "
                     "and no fragment"));
}

/* RFC 8707 section 2 wants a URI with no fragment. Microsoft also takes an application's id. */
static bool read_resource(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    if (!url_has_only_safe_bytes(node->text) || slice_has(node->text, '#'))
        return error_at(error, node->position,
                        "a resource is one URI with no fragment; write several as a list");
    return copy_text(entry, node, &entry->resources[entry->recipe->resource_count++], error);
}

static bool read_resources(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    entry->recipe->resources = entry->resources =
        arena_array(entry->arena, node_text_count(node), sizeof *entry->resources);
    return node_read_texts(node, read_resource, entry, error);
}

/* RFC 6749 section 3.3. */
static bool read_scope(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    if (!url_has_only_safe_bytes(node->text) || slice_has(node->text, '"'))
        return error_at(error, node->position,
                        "a scope is one word of printable ASCII; write several as [read, write]");
    if (buffer_length(&entry->scopes))
        buffer_put_u8(&entry->scopes, ' ');
    buffer_append(&entry->scopes, node->text);
    return true;
}

static bool read_scopes(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    bool ok = node_read_texts(node, read_scope, entry, error);
    entry->recipe->scopes = arena_copy(entry->arena, buffer_slice(&entry->scopes));
    buffer_free(&entry->scopes);
    return ok;
}

static bool read_grant(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    bool refreshes = slice_is(node->text, "refresh_token");
    entry->recipe->grant = refreshes ? GRANT_REFRESH_TOKEN : GRANT_CLIENT_CREDENTIALS;
    return refreshes || slice_is(node->text, "client_credentials") ||
           error_at(error, node->position,
                    "this is not a grant; write client_credentials or refresh_token");
}

static bool read_auth(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    entry->auth = node;
    entry->recipe->secret_in_body = slice_is(node->text, "post");
    return entry->recipe->secret_in_body || slice_is(node->text, "basic") ||
           error_at(error, node->position, "this is not a way to log in; write basic or post");
}

static bool read_client_secret(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    if (entry->client_secret)
        return error_at(error, node->key->position,
                        "a client has one secret; keep one of \"client_secret_file\" and "
                        "\"client_secret_store\"");
    entry->client_secret = node;
    if (slice_is(node->key->text, "client_secret_file"))
        return draft_read_path(entry->draft, node, &entry->secret->extra_file, error);
    if (!is_environment_name(node->text))
        return error_at(error, node->position,
                        "this is not the name of a stored secret; see keyhole secret list");
    return copy_text(entry, node, &entry->secret->extra_store_name, error);
}

static bool require(bool present, const struct node *node, const char *key, struct error *error)
{
    return present || error_at(error, node->key->position, "\"%s\" is incomplete; add \"%s\"",
                               node->key->text.data, key);
}

static bool read_oauth(struct recipe_draft *entry, const struct node *node, struct error *error)
{
    const struct key keys[] = {
        {"token_url", read_url, entry},
        {"client_id", read_text, &(struct text){entry, &entry->recipe->client}},
        {"grant", read_grant, entry},
        {"scopes", read_scopes, entry},
        {"audience", read_text, &(struct text){entry, &entry->recipe->audience}},
        {"resource", read_resources, entry},
        {"auth", read_auth, entry},
        {"client_secret_file", read_client_secret, entry},
        {"client_secret_store", read_client_secret, entry},
    };
    const struct token_recipe *recipe = entry->recipe;
    if (!node_read_keys(node, keys, COUNT_OF(keys), error) ||
        !require(recipe->url.length, node, "token_url", error) ||
        !require(recipe->client.length, node, "client_id", error))
        return false;
    if (recipe->grant == GRANT_CLIENT_CREDENTIALS && entry->client_secret)
        return error_at(error, entry->client_secret->key->position,
                        "with this grant the secret's own source is the client's secret; remove "
                        "this key, or add \"grant: refresh_token\"");
    if (recipe->grant == GRANT_REFRESH_TOKEN && entry->auth && !entry->client_secret)
        return error_at(error, entry->auth->key->position,
                        "this client has no secret to send; add \"client_secret_file\" or "
                        "\"client_secret_store\", or remove \"auth\"");
    return true;
}

static bool read_installation(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    uint64_t number = 0;
    entry->installation = node->text;
    return slice_to_number(node->text, INT64_MAX, &number) ||
           error_at(error, node->position,
                    "this is not an installation; write the number that ends its page's URL");
}

static bool read_repository(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    if (node->text.length == 0 || !slice_is_alphanumeric(node->text, "-_."))
        return error_at(error, node->position,
                        "this is not a repository's name; write it without its owner");
    return copy_text(entry, node, &entry->repositories[entry->recipe->repository_count++], error);
}

static bool read_repositories(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    size_t count = node_text_count(node);
    if (count == 0 || count > REPOSITORY_LIMIT)
        return error_at(error, node->key->position,
                        "\"repositories\" takes a list of 1 to %d names", REPOSITORY_LIMIT);
    entry->recipe->repositories = entry->repositories =
        arena_array(entry->arena, count, sizeof *entry->repositories);
    return node_read_texts(node, read_repository, entry, error);
}

static bool read_permission(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    struct slice level = node->text;
    if (node->key->text.length == 0 || !slice_is_alphanumeric(node->key->text, "_") ||
        !(slice_is(level, "read") || slice_is(level, "write") || slice_is(level, "admin")))
        return error_at(error, node->key->position,
                        "this is not a permission; write a name and read, write or admin, as in "
                        "\"pull_requests: write\"");
    entry->permissions[entry->recipe->permission_count++] = (struct token_permission){
        arena_copy(entry->arena, node->key->text), arena_copy(entry->arena, level)};
    return true;
}

static bool read_permissions(void *context, const struct node *node, struct error *error)
{
    struct recipe_draft *entry = context;
    entry->recipe->permissions = entry->permissions =
        arena_array(entry->arena, node->count, sizeof *entry->permissions);
    return node_read_values(node, read_permission, entry, error);
}

static bool read_api(void *context, const struct node *node, struct error *error)
{
    return read_url(context, node, error) &&
           (!slice_has(node->text, '?') ||
            error_at(error, node->position, "an API's address has no query; remove it"));
}

/* Given no repositories or no permissions, GitHub would grant all that the installation has. */
static bool read_github_app(struct recipe_draft *entry, const struct node *node,
                            struct error *error)
{
    const struct key keys[] = {
        {"app_id", read_text, &(struct text){entry, &entry->recipe->client}},
        {"installation_id", read_installation, entry},
        {"repositories", read_repositories, entry},
        {"permissions", read_permissions, entry},
        {"api", read_api, entry},
    };
    struct token_recipe *recipe = entry->recipe;
    recipe->grant = GRANT_GITHUB_APP;
    recipe->url = SLICE(GITHUB_API);
    if (!node_read_keys(node, keys, COUNT_OF(keys), error) ||
        !require(recipe->client.length, node, "app_id", error) ||
        !require(entry->installation.length, node, "installation_id", error) ||
        !require(recipe->repository_count, node, "repositories", error) ||
        !require(recipe->permission_count, node, "permissions", error))
        return false;

    if (slice_ends_with(recipe->url, SLICE("/")))
        recipe->url.length--;
    recipe->url =
        slice_of(arena_format(entry->arena, "%.*s/app/installations/%.*s/access_tokens",
                              SLICE_PRINT(recipe->url), SLICE_PRINT(entry->installation)));
    return true;
}

static bool read_google(struct recipe_draft *entry, const struct node *node, struct error *error)
{
    const struct key keys[] = {
        {"scopes", read_scopes, entry},
        {"subject", read_text, &(struct text){entry, &entry->recipe->subject}},
    };
    entry->recipe->grant = GRANT_GOOGLE;
    return node_read_keys(node, keys, COUNT_OF(keys), error) &&
           require(entry->recipe->scopes.length, node, "scopes", error);
}

bool token_recipe_read(struct policy_draft *draft, const struct node *node, struct secret *secret,
                       struct error *error)
{
    struct recipe_draft entry = {.draft = draft, .arena = &draft->policy->arena, .secret = secret};
    secret->token = entry.recipe = arena_array(entry.arena, 1, sizeof *entry.recipe);
    if (slice_is(node->key->text, "oauth"))
        return read_oauth(&entry, node, error);
    if (slice_is(node->key->text, "github_app"))
        return read_github_app(&entry, node, error);
    return read_google(&entry, node, error);
}
