/* The key `capture`, in a policy or a preset, and the captures that are built in. */
#include <pthread.h>

#include "config/preset.h"
#include "config/secret_draft.h"
#include "policy/capture.h"
#include "policy/upstream_proxy.h"

struct capture_draft {
    struct policy_draft *draft;
    struct capture *capture;
    bool wildcard;
};

struct places_draft {
    struct arena *arena;
    struct places *places;
    bool is_in_reply;
};

static bool read_places(void *context, const struct node *node, struct error *error)
{
    const struct places_draft *draft = context;
    struct places *places = draft->places;
    if (!places_read(draft->arena, node, draft->is_in_reply, &places->items, &places->count, error))
        return false;
    for (size_t i = 0; draft->is_in_reply && i < places->count; i++) {
        if (places->items[i].kind == PLACE_QUERY || places->items[i].kind == PLACE_PATH)
            return error_at(error, node->position,
                            "a reply has no query or path; write json:/POINTER, form:NAME or "
                            "header:NAME");
    }
    return true;
}

static bool read_from(void *context, const struct node *node, struct error *error)
{
    const struct capture_draft *entry = context;
    struct capture *capture = entry->capture;
    struct arena *arena = &entry->draft->policy->arena;
    struct rule *rule = rule_parse(node->text, EFFECT_DENY, arena, error);
    if (!rule)
        return error_locate(error, node->position);
    if (!rule->any_scheme && scheme_is_tunnel(rule->scheme))
        return error_at(error, node->position,
                        "keyhole reads no reply in a tunnel; remove the scheme");
    /* The reply to HEAD has the same header fields. */
    if (rule->methods & METHOD_GET)
        rule->methods |= METHOD_HEAD;
    rule->position = node->position;
    if (!capture->from.first_written)
        capture->key = slice_of(arena_format(arena, "%s %s", capture->name.data, rule->text.data));
    capture->methods |= rule->methods ? rule->methods : ~(method_set)0;
    rule_index_add(&capture->from, arena, rule);
    return true;
}

static bool read_to(void *context, const struct node *node, struct error *error)
{
    const struct capture_draft *entry = context;
    struct arena *arena = &entry->draft->policy->arena;
    struct rule *rule = draft_add_binding(entry->draft, node, entry->wildcard, error);
    if (!rule)
        return false;
    struct rule *own = rule_parse(node->text, EFFECT_ALLOW, arena, error);
    REQUIRE(own);
    own->ignores_case = rule->ignores_case;
    rule_index_add(&entry->capture->to, arena, own);
    rule_bind(own, CAPTURED_SECRET);
    rule_bind(rule, CAPTURED_SECRET);
    return true;
}

static bool read_mark(void *context, const struct node *node, struct error *error)
{
    const struct capture_draft *entry = context;
    entry->capture->mark = arena_copy(&entry->draft->policy->arena, node->text);
    return node_expect_text(node, error);
}

static bool read_service(void *context, const struct node *node, struct error *error)
{
    const struct capture_draft *entry = context;
    entry->capture->service = arena_copy(&entry->draft->policy->arena, node->text);
    return node_expect_text(node, error);
}

/* Fills in the places that the capture has not named itself. */
static bool copy_places(const struct capture_draft *entry, const struct node *like,
                        struct error *error)
{
    struct capture *capture = entry->capture;
    const struct capture **next = entry->draft->policy->captures;
    while (*next != capture && !slice_equal((*next)->name, like->text))
        next++;
    const struct capture *model = *next;
    if (model == capture)
        return error_at(error, like->position,
                        "no earlier capture has this name; write one such as oauth");
    for (size_t part = 0; part < CAPTURE_PART_COUNT; part++) {
        if (!capture->parts[part].count)
            capture->parts[part] = model->parts[part];
    }
    capture->in = capture->in.count ? capture->in : model->in;
    capture->back_in = capture->back_in.count ? capture->back_in : model->back_in;
    capture->is_aws |= model->is_aws;
    capture->is_login |= model->is_login;
    capture->keeps_range |= model->keeps_range;
    return true;
}

static bool read_keys(struct capture_draft *entry, const struct node *node, struct error *error)
{
    struct capture *capture = entry->capture;
    struct arena *arena = &entry->draft->policy->arena;
    const struct node *from = NULL;
    const struct node *to = NULL;
    const struct node *like = NULL;
    struct places *parts = capture->parts;
    const struct key keys[] = {
        {"from", node_hold, &from},
        {"like", node_hold, &like},
        {"values", read_places, &(struct places_draft){arena, &parts[CAPTURE_VALUE], true}},
        {"refresh", read_places, &(struct places_draft){arena, &parts[CAPTURE_REFRESH], true}},
        {"expires", read_places, &(struct places_draft){arena, &parts[CAPTURE_EXPIRY], true}},
        {"url", read_places, &(struct places_draft){arena, &parts[CAPTURE_URL], true}},
        {"href", read_places, &(struct places_draft){arena, &parts[CAPTURE_HREF], true}},
        {"to", node_hold, &to},
        {"in", read_places, &(struct places_draft){arena, &capture->in, false}},
        {"back_in", read_places, &(struct places_draft){arena, &capture->back_in, false}},
        {"exclusive", node_read_bool, &capture->exclusive},
        {"wildcard", node_read_bool, &entry->wildcard},
        /* The last five are only for those that are built in. */
        {"mark", read_mark, entry},
        {"service", read_service, entry},
        {"aws", node_read_bool, &capture->is_aws},
        {"login", node_read_bool, &capture->is_login},
        {"keep_range", node_read_bool, &capture->keeps_range},
    };
    return node_read_keys(node, keys, COUNT_OF(keys) - (capture->is_built_in ? 0 : 5), error) &&
           (!like || (node_expect_text(like, error) && copy_places(entry, like, error))) &&
           (!from || node_read_texts(from, read_from, entry, error)) &&
           (!to || node_read_texts(to, read_to, entry, error));
}

static bool read_capture(struct policy_draft *draft, const struct node *node, bool is_built_in,
                         struct error *error)
{
    struct policy *policy = draft->policy;
    struct position position = node->key->position;
    if (policy->capture_count == CAPTURE_LIMIT)
        return error_at(error, position, "there are over %d captures; split them between policies",
                        CAPTURE_LIMIT);
    struct slice name = node->key->text;
    if (!name.length || name.length > SECRET_NAME_LIMIT || !slice_is_alphanumeric(name, "_-"))
        return error_at(error, position,
                        "this cannot name a capture; use letters, digits, _ and -");

    struct capture *capture = arena_array(&policy->arena, 1, sizeof *capture);
    *capture = (struct capture){.name = arena_copy(&policy->arena, name),
                                .number = policy->capture_count,
                                .is_built_in = is_built_in,
                                .exclusive = true,
                                .position = position};
    policy->captures[policy->capture_count++] = capture;
    if (!read_keys(&(struct capture_draft){draft, capture, false}, node, error))
        return false;
    if (!capture->key.length && (capture->mark.length || capture->service.length))
        capture->key = capture->name;
    if (!capture->key.length || !capture->parts[CAPTURE_VALUE].count)
        return error_at(error, position,
                        "a capture needs its requests and its values, as in {from: POST "
                        "api.example.com/uploads, values: json:/token}");
    if (capture->parts[CAPTURE_REFRESH].count && !capture->back_in.count)
        return error_at(error, position,
                        "a refresh token needs a place to go back in; add \"back_in\"");
    if (!capture->in.count)
        capture->in = (struct places){credential_headers, credential_header_count};
    return true;
}

static bool read_built_in(void *draft, const struct node *node, struct error *error)
{
    return read_capture(draft, node, true, error);
}

static bool read_written(void *draft, const struct node *node, struct error *error)
{
    return read_capture(draft, node, false, error);
}

static struct policy *built_in; /* has only captures, and lasts as long as the process */

static void compile_built_in(void)
{
    built_in = policy_new();
    built_in->captures = arena_array(&built_in->arena, CAPTURE_LIMIT, sizeof(struct capture *));
    SCOPED(arena_free) struct arena nodes = {0};
    struct error error;
    const struct node *root =
        document_parse("built-in captures", slice_of(built_in_captures), &nodes, &error);
    if (!root ||
        !node_read_values(root, read_built_in, &(struct policy_draft){.policy = built_in}, &error))
        fatal("%s", error.message);
    /* Its rules would be bound to this policy, and not to those that use it. */
    for (size_t i = 0; i < built_in->capture_count; i++)
        REQUIRE(!built_in->captures[i]->to.first_written);
}

static void add_built_in(struct policy *policy)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (policy->captures)
        return;
    pthread_once(&once, compile_built_in);
    policy->captures = arena_array(&policy->arena, CAPTURE_LIMIT, sizeof(struct capture *));
    policy->capture_count = built_in->capture_count;
    for (size_t i = 0; i < policy->capture_count; i++)
        policy->captures[i] = built_in->captures[i];
}

bool section_read_capture(void *context, const struct node *node, struct error *error)
{
    const struct policy_draft *draft = context;
    add_built_in(draft->policy);
    return node_read_values(node, read_written, context, error);
}

bool capture_is_users(const struct capture *capture)
{
    return !capture->is_built_in &&
           !slice_starts_with(slice_of(capture->position.file), SLICE("preset "));
}

const struct rule *policy_find_binding(const struct policy *policy, const struct host_pattern *host)
{
    const struct rule *rule = policy->index->first_written;
    while (rule && !(rule->secret && host_patterns_overlap(&rule->host, host)))
        rule = rule->next_written;
    return rule;
}

static bool check_capture(const struct policy *policy, const struct capture *capture,
                          struct error *error)
{
    if (capture->to.first_written && policy->secret_count == POLICY_SECRET_LIMIT)
        return error_at(error, capture->position,
                        "a capture with \"to\" leaves room for %d secrets; split them between "
                        "policies",
                        POLICY_SECRET_LIMIT - 1);
    const struct rule *rule = capture_is_users(capture) ? capture->from.first_written : NULL;
    while (rule && policy_find_binding(policy, &rule->host))
        rule = rule->next_written;
    return !rule || error_at(error, rule->position,
                             "no secret goes to the host of \"%s\", so its replies are not read; "
                             "add this rule to the \"to\" of a secret, or of this capture",
                             rule->text.data);
}

bool draft_finish_captures(struct policy_draft *draft, struct error *error)
{
    struct policy *policy = draft->policy;
    /* An upstream proxy's login mints nothing, and that proxy may have placeholders of its own. */
    size_t logins = policy->upstream_proxy && policy->upstream_proxy->login;
    if (policy->secret_count != logins && !draft->source->is_for_advice)
        add_built_in(policy);
    bool ok = true;
    for (size_t i = 0; ok && i < policy->capture_count; i++)
        ok = check_capture(policy, policy->captures[i], error);
    return ok;
}
