/* A preset's "credential": which secret it uses, if any, and what follows from that. */
#include "config/preset.h"
#include "config/secret_draft.h"

/* Most keys are read only once the secret is chosen. */
struct credential {
    const struct node *names; /* a list, the preferred name first */
    bool required;
    const struct node *to;
    const struct node *in;
    const struct node *wider;
    const struct node *variables;
    const struct node *files;
    const struct node *capture;
    const struct node *anonymous;
    const struct node *for_host;
    const struct node *login;
};

/* Its "login". The last three replace the credential's own if the login is what is used. */
struct login_keys {
    const struct node *name;
    const struct node *to;
    const struct node *variables;
    const struct node *files;
};

static bool is_stored(const struct policy_source *source, struct slice name)
{
    for (size_t i = 0; i < source->stored_count; i++) {
        if (slice_equal(source->stored[i], name))
            return true;
    }
    return false;
}

/* The user's own, or one that an earlier preset added. */
static struct secret *find_secret(const struct policy_draft *draft, const struct node *names)
{
    struct secret *secret = NULL;
    for (const struct node *name = names->first; name && !secret; name = name->next)
        secret = draft_find_secret(draft, name->text);
    return secret;
}

static bool is_key(const struct node *name)
{
    return name && !is_login_name(name->text);
}

static void note_lack(struct preset_draft *preset, const struct node *names)
{
    SCOPED(buffer_free) struct buffer others = {0};
    for (const struct node *name = names->first->next; is_key(name); name = name->next)
        buffer_printf(&others, " %sor %s%s", buffer_length(&others) ? "" : "(", name->text.data,
                      is_key(name->next) ? "" : ")");
    const char **all = arena_array(&preset->draft.policy->arena, names->count + 1, sizeof *all);
    preset->use->secret_names = all;
    for (const struct node *name = names->first; is_key(name); name = name->next)
        *all++ = arena_copy(&preset->draft.policy->arena, name->text).data;
    preset->use->lacks_secret = true;
    preset->use->other_names = arena_copy(&preset->draft.policy->arena, buffer_slice(&others));
}

/*
 * Leaves `secret` null to go on anonymously. A required secret that is absent is added all the
 * same, so that no rule that needs one is ever in force without it.
 */
static bool choose_secret(struct preset_draft *preset, const struct credential *credential,
                          struct secret **secret, struct error *error)
{
    struct policy_draft *draft = &preset->draft;
    *secret = find_secret(draft, credential->names);
    if (*secret)
        return true;
    const struct node *name = credential->names->first;
    while (name && !is_stored(draft->source, name->text))
        name = name->next;
    if (!name && !credential->required)
        return true;
    if (!name) {
        note_lack(preset, credential->names);
        name = credential->names->first;
    }
    *secret = draft_add_stored_secret(draft, name, credential->in, error);
    return *secret != NULL;
}

static void note_passed_over(struct preset_draft *preset, const struct node *names,
                             const struct secret *secret)
{
    const struct node *name = names->first;
    while (name && (slice_equal(name->text, secret->store_name) ||
                    !is_stored(preset->draft.source, name->text)))
        name = name->next;
    if (name)
        preset->use->passed_over = arena_copy(&preset->draft.policy->arena, name->text);
}

/* The login comes after all other names, since a key is usually the narrower of the two. */
static bool read_login(struct preset_draft *preset, struct credential *credential,
                       struct login_keys *login, struct arena *nodes, struct error *error)
{
    const struct key keys[] = {
        {"name", node_hold, &login->name},
        {"to", node_hold, &login->to},
        {"variables", node_hold, &login->variables},
        {"files", node_hold, &login->files},
    };
    if (!node_read_keys(credential->login, keys, COUNT_OF(keys), error) ||
        (login->name && !node_expect_text(login->name, error)))
        return false;
    if (!login->name)
        return error_at(error, credential->login->key->position, "a login needs its \"name\"");
    preset->use->login = arena_copy(&preset->draft.policy->arena, login->name->text);

    const struct node *names = credential->names;
    size_t count = names && names->kind == NODE_LIST ? names->count : 0;
    struct node *list = arena_array(nodes, count + 2, sizeof *list);
    *list = (struct node){NODE_LIST, .first = list + 1, .count = count + 1};
    struct node *item = list + 1;
    for (const struct node *name = count ? names->first : NULL; name; name = name->next, item++) {
        *item = *name;
        item->next = item + 1;
    }
    SCOPED(buffer_free) struct buffer name = {0};
    login_write_name(login->name->text, &name);
    *item = (struct node){NODE_TEXT, login->name->position,
                          .text = arena_copy(nodes, buffer_slice(&name))};
    credential->names = list;
    return true;
}

/* Without a profile, the client is told of no account. */
static void use_login(struct preset_draft *preset, struct credential *credential,
                      const struct login_keys *login, const struct secret *secret,
                      struct buffer *text)
{
    credential->to = login->to ? login->to : credential->to;
    credential->variables = login->variables ? login->variables : credential->variables;
    credential->files = login->files ? login->files : credential->files;

    const struct policy_source *source = preset->draft.source;
    SCOPED_STRING path =
        format_string("%.*s/%s", SLICE_PRINT(source->login_folder), secret->store_name.data);
    struct error ignored;
    if (!source->login_folder.length ||
        !source->read_file(path, LOGIN_PROFILE_LIMIT, text, &ignored) ||
        !login_profile_decode(buffer_slice(text), &preset->profile))
        preset->profile = (struct login_profile){.claims = SLICE("e30")}; /* {} */
}

static bool add_rules(struct preset_draft *preset, const struct credential *credential,
                      struct secret *secret, struct error *error)
{
    if (secret && !secret->has_own_rules)
        return draft_bind_secret(&preset->draft, secret, credential->to, error);
    /*
     * The user's own "to" is never widened. Nor are rules that need a secret added without one:
     * on a host with none bound, they would work with an attacker's key.
     */
    struct rule_list allowed = {&preset->draft, EFFECT_ALLOW};
    return credential->required || section_read_rules(&allowed, credential->to, error);
}

/*
 * Captures whose `to` repeats the credential's, so that a token got with no login works there too.
 * They would widen the user's own "to".
 */
static bool add_anonymous(struct preset_draft *preset, const struct credential *credential,
                          const struct secret *secret, struct error *error)
{
    return !credential->anonymous || !secret || secret->has_own_rules ||
           section_read_capture(preset, credential->anonymous, error);
}

/* Adds the rules and the captures of the preset's own host, if that is listed. */
static bool add_for_host(struct preset_draft *preset, const struct credential *credential,
                         struct secret *secret, struct error *error)
{
    if (credential->for_host->kind != NODE_MAP)
        return error_at(error, credential->for_host->position,
                        "this maps hosts to their keys; write {example.com: {to: [RULE]}}");
    const struct node *node = credential->for_host->first;
    while (node && !slice_equal(node->key->text, slice_before(preset->use->mirror.host, '/')))
        node = node->next;
    struct credential more = {.required = credential->required};
    const struct key keys[] = {{"to", node_hold, &more.to},
                               {"capture", node_hold, &more.capture},
                               {"anonymous", node_hold, &more.anonymous}};
    return !node ||
           (node_read_keys(node, keys, COUNT_OF(keys), error) &&
            (!more.to || add_rules(preset, &more, secret, error)) &&
            (!more.capture || !secret || section_read_capture(preset, more.capture, error)) &&
            add_anonymous(preset, &more, secret, error));
}

/* Not where it would add nothing: to the user's own "to", or to the same preset. */
static bool read_wider(struct preset_draft *preset, const struct node *name,
                       const struct secret *secret, struct error *error)
{
    if (!name || (secret && secret->has_own_rules) || preset->draft.source->is_for_advice)
        return true;
    for (const struct preset_use *use = preset->draft.policy->presets; use; use = use->next) {
        if (slice_is(name->text, use->preset->name) && !preset_takes_repository(use->preset))
            return true;
    }
    struct policy_source source = {
        .name = name->text, .presets = &name->text, .preset_count = 1, .is_for_advice = true};
    struct policy *last = preset->draft.policy;
    while (last->wider)
        last = last->wider;
    last->wider = policy_parse(&source, error);
    return last->wider || error_locate(error, name->position);
}

static bool check_name(void *context, const struct node *node, struct error *error)
{
    (void)context;
    return is_environment_name(node->text) ||
           error_at(error, node->position, "this cannot name a secret; use letters, digits and _");
}

bool preset_read_credential(void *context, const struct node *node, struct error *error)
{
    struct credential credential = {0};
    const struct key keys[] = {
        {"names", node_hold, &credential.names},
        {"required", node_read_bool, &credential.required},
        {"to", node_hold, &credential.to},
        {"in", node_hold, &credential.in},
        {"wider", node_hold, &credential.wider},
        {"variables", node_hold, &credential.variables},
        {"files", node_hold, &credential.files},
        {"capture", node_hold, &credential.capture},
        {"anonymous", node_hold, &credential.anonymous},
        {"for_host", node_hold, &credential.for_host},
        {"login", node_hold, &credential.login},
    };
    struct preset_draft preset = *(struct preset_draft *)context;
    if (!node_read_keys(node, keys, COUNT_OF(keys), error))
        return false;
    SCOPED(arena_free) struct arena nodes = {0};
    struct login_keys login = {0};
    if ((credential.names && !node_read_texts(credential.names, check_name, NULL, error)) ||
        (credential.wider && !node_expect_text(credential.wider, error)) ||
        (credential.login && !read_login(&preset, &credential, &login, &nodes, error)))
        return false;
    if (!credential.names || credential.names->kind != NODE_LIST || !credential.names->first ||
        !credential.to || !node_text_count(credential.to))
        return error_at(error, node->key->position,
                        "a credential needs its secret's names and its rules, as in "
                        "{names: [EXAMPLE_TOKEN], to: [api.example.com]}");

    struct secret *secret = NULL;
    bool is_cleartext = preset.use->mirror.scheme == SCHEME_HTTP;
    if (!is_cleartext && !choose_secret(&preset, &credential, &secret, error))
        return false;
    SCOPED(buffer_free) struct buffer profile = {0};
    if (secret && is_login_name(secret->store_name))
        use_login(&preset, &credential, &login, secret, &profile);
    if (!add_rules(&preset, &credential, secret, error) ||
        !add_anonymous(&preset, &credential, secret, error) ||
        (credential.for_host && !add_for_host(&preset, &credential, secret, error)) ||
        !read_wider(&preset, credential.wider, secret, error))
        return false;
    if (!secret)
        return true;

    preset.use->secret = secret->name;
    note_passed_over(&preset, credential.names, secret);
    preset.placeholder = secret->placeholder;
    return (!credential.capture || section_read_capture(&preset, credential.capture, error)) &&
           (!credential.variables || preset_read_variables(&preset, credential.variables, error)) &&
           (!credential.files || preset_read_files(&preset, credential.files, error));
}
