#include "config/preset.h"

enum {
    USE_LIMIT = 256, /* a preset counts once for each of its hosts */
};

/* A preset's "host" key. */
struct host_terms {
    struct slice hint; /* how the user can find theirs; empty if it takes no host */
    bool several;
    bool cleartext; /* a host with no scheme also stands for http:// */
};

static const struct preset *find_preset(struct policy_draft *draft, struct slice name,
                                        struct position position, struct error *error)
{
    size_t count = 0;
    for (const struct preset_use *use = draft->policy->presets; use; use = use->next)
        count++;
    if (count >= USE_LIMIT) {
        error_format(error, "there are over %d presets; check that none names itself", USE_LIMIT);
        return NULL;
    }
    for (size_t i = 0; i < preset_count; i++) {
        if (slice_is(name, presets[i].name))
            return &presets[i];
    }
    return preset_file_find(draft, name, position, error);
}

/* The table's order, and then the user's own by path. */
static bool comes_after(const struct preset *a, const struct preset *b)
{
    if (a->path && b->path)
        return strcmp(a->path, b->path) > 0;
    return a->path || (!b->path && a > b);
}

/* The list is sorted, so the order in which presets were named plays no part. */
static void add_use(struct policy *policy, struct preset_use wanted)
{
    struct preset_use **link = &policy->presets;
    for (; *link && !comes_after((*link)->preset, wanted.preset); link = &(*link)->next) {
        struct preset_use *use = *link;
        if (use->preset != wanted.preset)
            continue;
        if (use->mirror.host.length == 0)
            use->mirror = wanted.mirror;
        if (wanted.mirror.host.length == 0)
            return;
        if (use->mirror.scheme == wanted.mirror.scheme &&
            slice_equal(use->mirror.host, wanted.mirror.host)) {
            use->mirror.has_scheme &= wanted.mirror.has_scheme;
            return;
        }
    }
    wanted.next = *link;
    *link = arena_array(&policy->arena, 1, sizeof **link);
    **link = wanted;
}

bool presets_request(struct policy_draft *draft, struct slice text, struct position position,
                     struct error *error)
{
    struct slice name;
    struct slice host;
    bool has_host = slice_cut(text, '=', &name, &host);
    struct preset_use use = {.preset = find_preset(draft, name, position, error),
                             .position = position};
    struct arena *arena = &draft->policy->arena;
    if (!use.preset || (has_host && !(preset_takes_repository(use.preset)
                                          ? preset_parse_repository(host, arena, &use.mirror, error)
                                          : mirror_parse(host, arena, &use.mirror, error))))
        return error_locate(error, position);
    add_use(draft->policy, use);
    return true;
}

static bool read_request(void *context, const struct node *node, struct error *error)
{
    return presets_request(context, node->text, node->position, error);
}

bool section_read_presets(void *context, const struct node *node, struct error *error)
{
    return node_read_texts(node, read_request, context, error);
}

static bool read_hint(void *context, const struct node *node, struct error *error)
{
    ((struct host_terms *)context)->hint = node->text;
    return node_expect_text(node, error);
}

static bool read_host_terms(void *context, const struct node *node, struct error *error)
{
    struct host_terms *terms = context;
    const struct key keys[] = {
        {"hint", read_hint, terms},
        {"several", node_read_bool, &terms->several},
        {"cleartext", node_read_bool, &terms->cleartext},
    };
    return !slice_is(node->key->text, "host") || node_read_keys(node, keys, COUNT_OF(keys), error);
}

/* Gives `use` the first of the user's own hosts, and adds a use for each of the others. */
static bool find_mirrors(struct policy_draft *draft, struct preset_use *use,
                         const struct host_terms *terms, struct error *error)
{
    if (use->mirror.host.length || !terms->hint.length || !draft->source->find_hosts ||
        use->preset->path)
        return true;
    const char *name = use->preset->name;
    SCOPED(words_free) struct words urls = {0};
    struct error cause;
    if (!draft->source->find_hosts(name, &urls, &cause))
        return error_at(error, use->position,
                        "the %s preset needs a host, and %s; write --preset %s=HOST, or "
                        "\"presets: [%s=HOST]\" in the policy (%s)",
                        name, cause.message, name, name, terms->hint.data);
    for (size_t i = 0; i < urls.count; i++) {
        struct preset_use found = {.preset = use->preset, .position = use->position};
        if (!mirror_parse(slice_of(urls.items[i]), &draft->policy->arena, &found.mirror, error))
            return false;
        add_use(draft->policy, found);
    }
    return true;
}

static bool check_mirror(const struct policy *policy, const struct preset_use *use,
                         const struct host_terms *terms, struct error *error)
{
    const char *name = use->preset->name;
    if (use->mirror.host.length && !terms->hint.length)
        return error_at(error, use->position,
                        "the %s preset takes no host; remove it, and allow a mirror with a rule",
                        name);
    if (!use->mirror.host.length && terms->hint.length)
        return error_at(error, use->position,
                        "the %s preset has no built-in host; write --preset %s=HOST, or "
                        "\"presets: [%s=HOST]\" in the policy (%s)",
                        name, name, name, terms->hint.data);
    const struct preset_use *first = policy->presets;
    while (first->preset != use->preset)
        first = first->next;
    return first == use || terms->several ||
           error_at(error, use->position, "the %s preset already has the host %s; keep one", name,
                    first->mirror.host.data);
}

struct slice preset_fill_in(struct arena *arena, struct slice text, const char *token,
                            struct slice value)
{
    SCOPED(buffer_free) struct buffer filled = {0};
    for (size_t at; (at = slice_search(text, slice_of(token))) < text.length;) {
        buffer_append(&filled, slice_take(text, at));
        buffer_append(&filled, value);
        text = slice_drop(text, at + strlen(token));
    }
    buffer_append(&filled, text);
    return arena_copy(arena, buffer_slice(&filled));
}

static bool read_preset(struct policy_draft *draft, struct preset_use *use, const char *file,
                        struct arena *nodes, struct error *error)
{
    struct preset_draft context = {.draft = *draft, .use = use};
    const struct node *host = NULL; /* apply() has read it */
    const struct key keys[] = {
        {"host", node_hold, &host},
        {"presets", section_read_presets, &context},
        {"allow", section_read_rules, &(struct rule_list){draft, EFFECT_ALLOW}},
        {"deny", section_read_rules, &(struct rule_list){draft, EFFECT_DENY}},
        {"ask", section_read_rules, &(struct rule_list){draft, EFFECT_ASK}},
        {"allow_for_host", preset_read_allow_for_host, &context},
        {"graphql_read_only", section_read_graphql_read_only, &context},
        {"git", section_read_git, &context},
        {"capture", section_read_capture, &context},
        {"variables", preset_read_variables, &context},
        {"files", preset_read_files, &context},
        {"files_without_tool", preset_read_files_without_tool, &context},
        {"credential", preset_read_credential, &context},
    };
    context.draft.is_for_github = preset_takes_repository(use->preset);
    use->text = preset_fill_in_mirror(draft->policy, use);
    if (!use->text.length || use->text.length > PRESET_FILLED_LIMIT)
        return error_set(error, "%s: with its hosts filled in, this preset is empty or over 1 MiB",
                         file);
    const struct node *root = document_parse(file, use->text, nodes, error);
    return root && node_read_keys(root, keys, COUNT_OF(keys), error);
}

static bool read_only_presets(void *draft, const struct node *node, struct error *error)
{
    return !slice_is(node->key->text, "presets") || section_read_presets(draft, node, error);
}

static bool apply_to_repository(struct policy_draft *draft, struct preset_use *use,
                                const struct node *root, struct arena *nodes, struct error *error)
{
    preset_choose_repository(draft, use);
    if (use->lacks_repository) {
        use->text = slice_of(use->preset->text);
        return node_read_values(root, read_only_presets, draft, error);
    }
    if (!read_preset(draft, use, root->position.file, nodes, error))
        return false;
    preset_add_repository(draft, use);
    return true;
}

static bool apply(struct policy_draft *draft, struct preset_use *use, struct arena *nodes,
                  struct error *error)
{
    struct policy *policy = draft->policy;
    const char *file = use->preset->path
                           ? use->preset->path
                           : arena_format(&policy->arena, "preset %s", use->preset->name);
    struct host_terms terms = {0};
    const struct node *root = document_parse(file, slice_of(use->preset->text), nodes, error);
    if (root && preset_takes_repository(use->preset))
        return apply_to_repository(draft, use, root, nodes, error);
    if (!root || !node_read_values(root, read_host_terms, &terms, error) ||
        !find_mirrors(draft, use, &terms, error) || !check_mirror(policy, use, &terms, error))
        return false;
    if (terms.cleartext && !use->mirror.has_scheme) {
        struct preset_use twin = {.preset = use->preset, .position = use->position};
        twin.mirror = (struct mirror){SCHEME_HTTP, true, .host = use->mirror.host};
        add_use(policy, twin);
    }
    return read_preset(draft, use, file, nodes, error);
}

static struct preset_use *first_unread(const struct policy *policy)
{
    struct preset_use *use = policy->presets;
    while (use && use->text.length)
        use = use->next;
    return use;
}

/* The list grows as presets request others. */
bool presets_apply(struct policy_draft *draft, struct error *error)
{
    SCOPED(arena_free) struct arena nodes = {0};
    for (struct preset_use *use; (use = first_unread(draft->policy));) {
        if (!apply(draft, use, &nodes, error))
            return false;
    }
    return true;
}

bool presets_check_secrets(const struct policy *policy, struct error *error)
{
    for (const struct preset_use *use = policy->presets; use; use = use->next) {
        if (use->lacks_secret && is_login_name(use->secret) && use->login.length)
            return error_set(error, "the %s preset needs a login; run: keyhole login %s",
                             use->preset->name, use->login.data);
        if (use->lacks_secret)
            return error_set(
                error, "the %s preset needs a secret; run: keyhole secret set %s%s%s%.*s",
                use->preset->name, use->secret.data, use->other_names.data,
                use->login.length ? ", or: keyhole login " : "", SLICE_PRINT(use->login));
    }
    return true;
}
