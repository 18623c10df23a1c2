#include "config/section.h"

#include <sodium.h>

#include "lib/base/encoding.h"

enum {
    NAME_LIMIT = 128,
    PLACEHOLDER_MINIMUM = 16,
    PLACEHOLDER_LIMIT = 512,
    PLACE_LIMIT = 16,
};

const struct place credential_headers[] = {
    {PLACE_HEADER, SLICE_INIT("Authorization")}, {PLACE_HEADER, SLICE_INIT("X-Api-Key")},
    {PLACE_HEADER, SLICE_INIT("Api-Key")},       {PLACE_HEADER, SLICE_INIT("X-Goog-Api-Key")},
    {PLACE_HEADER, SLICE_INIT("Private-Token")},
};
const size_t credential_header_count = COUNT_OF(credential_headers);

/* The secret that is being read, which is secrets[policy->secret_count]. */
struct secret_draft {
    struct policy_draft *draft;
    struct secret *secrets;
    struct secret *secret;
    struct place *places;
    const struct node *to;
};

static bool is_environment_name(struct slice name)
{
    for (size_t i = 0; i < name.length; i++) {
        char c = name.data[i];
        if (!ascii_is_letter(c) && c != '_' && !(i > 0 && ascii_is_digit(c)))
            return false;
    }
    return name.length > 0 && name.length <= NAME_LIMIT;
}

/* Fields that route or frame a message, or end at the next hop (RFC 9110 section 7.6.1). */
static bool is_structural_field(struct slice name)
{
    static const char *const fields[] = {
        "Host",
        "Content-Length",
        "Connection",
        "Keep-Alive",
        "Proxy-Connection",
        "TE",
        "Trailer",
        "Transfer-Encoding",
        "Upgrade",
        "Proxy-Authorization",
        "Proxy-Authenticate",
        "Expect",
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (slice_equal_fold(name, slice_of(fields[i])))
            return true;
    }
    return false;
}

static bool read_place(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    struct slice kind;
    struct slice name;
    slice_cut(node->text, ':', &kind, &name);
    name = slice_trim(name);
    if (slice_is(kind, "query") || slice_is(kind, "path") || slice_is(kind, "form") ||
        slice_is(kind, "json"))
        return error_at(error, node->position,
                        "the place %.*s: is not supported by this version; use header:NAME",
                        SLICE_PRINT(kind));
    if (!slice_is(kind, "header") || !is_http_token(name))
        return error_at(error, node->position, "this is not a place; write header:NAME");
    if (is_structural_field(name))
        return error_at(error, node->position,
                        "%.*s steers the connection and cannot carry a secret; name another header",
                        SLICE_PRINT(name));
    entry->places[entry->secret->place_count++] =
        (struct place){PLACE_HEADER, arena_copy(&entry->draft->policy->arena, name)};
    return true;
}

static bool read_in(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    size_t count = node_text_count(node);
    if (count == 0 || count > PLACE_LIMIT)
        return error_at(error, node->key->position,
                        "\"in\" takes 1 to %d places; remove it to use the credential headers",
                        PLACE_LIMIT);
    entry->places = arena_array(&entry->draft->policy->arena, count, sizeof *entry->places);
    entry->secret->places = entry->places;
    entry->secret->place_count = 0;
    return node_read_texts(node, read_place, entry, error);
}

/* Its rules are read last, once `wildcard` is known. */
static bool hold_to(void *context, const struct node *node, struct error *error)
{
    (void)error;
    ((struct secret_draft *)context)->to = node;
    return true;
}

static bool read_binding(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    struct rule *rule =
        draft_add_rule(entry->draft, node->text, EFFECT_ALLOW, node->position, error);
    if (!rule)
        return false;
    if (rule->scheme != SCHEME_HTTPS)
        return error_at(error, node->position, "a secret is never sent in cleartext; use https://");
    if (rule->host.kind != HOST_EXACT && !entry->secret->wildcard)
        return error_at(error, node->position,
                        "any tenant of a wildcard host would get this secret; name each host, or "
                        "add \"wildcard: true\"");
    rule->secret = (secret_set)1 << entry->draft->policy->secret_count;
    return true;
}

static bool read_file(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    return draft_read_path(entry->draft, node, &entry->secret->file, error);
}

/* A space would split it after an authorization scheme, and a colon would within Basic. */
static bool is_placeholder(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (byte <= ' ' || byte > '~' || byte == ':')
            return false;
    }
    return text.length >= PLACEHOLDER_MINIMUM && text.length <= PLACEHOLDER_LIMIT;
}

static bool read_placeholder(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    if (!is_placeholder(node->text))
        return error_at(error, node->position,
                        "this is not a placeholder; write %d to %d printable ASCII characters with "
                        "no space or colon",
                        PLACEHOLDER_MINIMUM, PLACEHOLDER_LIMIT);
    entry->secret->placeholder = arena_copy(&entry->draft->policy->arena, node->text);
    return true;
}

static bool read_exclusive(void *context, const struct node *node, struct error *error)
{
    return node_read_bool(node, &((struct secret_draft *)context)->secret->exclusive, error);
}

static bool read_wildcard(void *context, const struct node *node, struct error *error)
{
    return node_read_bool(node, &((struct secret_draft *)context)->secret->wildcard, error);
}

/* The same on every run, because clients remember keys, yet not guessable from outside. */
static struct slice derive_placeholder(const struct policy_draft *draft, struct slice name)
{
    struct buffer text = {0};
    buffer_put_string(&text, SLICE("placeholder"));
    buffer_put_string(&text, draft->source->name);
    buffer_put_string(&text, name);
    struct slice input = buffer_slice(&text);
    uint8_t digest[16];
    REQUIRE(crypto_generichash_blake2b(digest, sizeof digest, (const uint8_t *)input.data,
                                       input.length, draft->source->seed, POLICY_SEED_SIZE) == 0);

    buffer_clear(&text);
    buffer_append(&text, SLICE("keyhole-placeholder-"));
    encode_hex(&text, slice_bytes(digest, sizeof digest));
    struct slice placeholder = arena_copy(&draft->policy->arena, buffer_slice(&text));
    buffer_free(&text);
    return placeholder;
}

static bool finish_secret(struct secret_draft *entry, struct error *error)
{
    struct secret *secret = entry->secret;
    if (!entry->to || node_text_count(entry->to) == 0)
        return error_at(error, secret->position,
                        "%s may go nowhere; add \"to\" with the rules for its hosts",
                        secret->name.data);
    if (!node_read_texts(entry->to, read_binding, entry, error))
        return false;
    if (!secret->file)
        return error_at(error, secret->position,
                        "a secret without \"file\" is not supported by this version; name the "
                        "file that holds %s",
                        secret->name.data);

    if (secret->placeholder.length == 0)
        secret->placeholder = derive_placeholder(entry->draft, secret->name);
    for (const struct secret *other = entry->secrets; other < secret; other++) {
        if (slice_equal(other->placeholder, secret->placeholder))
            return error_at(error, secret->position,
                            "%s has the same placeholder as %s; give each its own",
                            secret->name.data, other->name.data);
    }
    return true;
}

static bool read_secret(void *context, const struct node *node, struct error *error)
{
    static const struct key keys[] = {
        {"to", hold_to},
        {"file", read_file},
        {"command", NULL},
        {"in", read_in},
        {"placeholder", read_placeholder},
        {"exclusive", read_exclusive},
        {"wildcard", read_wildcard},
    };
    struct secret_draft entry = *(const struct secret_draft *)context;
    struct policy *policy = entry.draft->policy;
    if (policy->secret_count == POLICY_SECRET_LIMIT)
        return error_at(error, node->key->position,
                        "there are over %d secrets; split them between policies",
                        POLICY_SECRET_LIMIT);
    if (!is_environment_name(node->key->text))
        return error_at(error, node->key->position,
                        "a secret's name is an environment variable's; use up to %d letters, "
                        "digits and _, with no digit first",
                        NAME_LIMIT);

    entry.secret = &entry.secrets[policy->secret_count];
    *entry.secret = (struct secret){
        .name = arena_copy(&policy->arena, node->key->text),
        .places = credential_headers,
        .place_count = credential_header_count,
        .exclusive = true,
        .position = node->key->position,
    };
    if (!node_read_keys(node, keys, COUNT_OF(keys), &entry, error) || !finish_secret(&entry, error))
        return false;
    policy->secret_count++;
    return true;
}

bool section_read_secrets(void *context, const struct node *node, struct error *error)
{
    struct secret_draft entry = {.draft = context};
    struct policy *policy = entry.draft->policy;
    entry.secrets = arena_array(&policy->arena, POLICY_SECRET_LIMIT, sizeof *entry.secrets);
    policy->secrets = entry.secrets;
    return node_read_values(node, read_secret, &entry, error);
}
