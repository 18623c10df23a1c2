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
    const struct node *for_host;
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

static void note_lack(struct preset_draft *preset, const struct node *names)
{
    SCOPED(buffer_free) struct buffer others = {0};
    for (const struct node *name = names->first->next; name; name = name->next)
        buffer_printf(&others, " %sor %s%s", buffer_length(&others) ? "" : "(", name->text.data,
                      name->next ? "" : ")");
    const char **all = arena_array(&preset->draft.policy->arena, names->count + 1, sizeof *all);
    preset->use->secret_names = all;
    for (const struct node *name = names->first; name; name = name->next)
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
    const struct key keys[] = {{"to", node_hold, &more.to}, {"capture", node_hold, &more.capture}};
    return !node ||
           (node_read_keys(node, keys, COUNT_OF(keys), error) &&
            (!more.to || add_rules(preset, &more, secret, error)) &&
            (!more.capture || !secret || section_read_capture(preset, more.capture, error)));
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
        {"for_host", node_hold, &credential.for_host},
    };
    struct preset_draft preset = *(struct preset_draft *)context;
    if (!node_read_keys(node, keys, COUNT_OF(keys), error))
        return false;
    if ((credential.names && !node_read_texts(credential.names, check_name, NULL, error)) ||
        (credential.wider && !node_expect_text(credential.wider, error)))
        return false;
    if (!credential.names || credential.names->kind != NODE_LIST || !credential.names->first ||
        !credential.to || !node_text_count(credential.to))
        return error_at(error, node->key->position,
                        "a credential needs its secret's names and its rules, as in "
                        "{names: [EXAMPLE_TOKEN], to: [api.example.com]}");

    struct secret *secret = NULL;
    bool is_cleartext = preset.use->mirror.scheme == SCHEME_HTTP;
    if ((!is_cleartext && !choose_secret(&preset, &credential, &secret, error)) ||
        !add_rules(&preset, &credential, secret, error) ||
        (credential.for_host && !add_for_host(&preset, &credential, secret, error)) ||
        !read_wider(&preset, credential.wider, secret, error))
        return false;
    if (!secret)
        return true;

    preset.use->secret = secret->name;
    preset.placeholder = secret->placeholder;
    return (!credential.capture || section_read_capture(&preset, credential.capture, error)) &&
           (!credential.variables || preset_read_variables(&preset, credential.variables, error)) &&
           (!credential.files || preset_read_files(&preset, credential.files, error));
}
