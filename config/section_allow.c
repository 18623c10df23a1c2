/*
 * The user's own allow rules. "RULE with NAME" also lets that secret go with what the rule allows,
 * beside all that its `to` or a preset says. It never takes a secret to a new host, since the agent
 * chooses the requests for which keyhole suggests such rules.
 */
#include "config/secret_draft.h"
#include "policy/decision.h"

/* These wait until the presets have added their secrets. */
struct added_binding {
    struct slice rule;
    struct slice names;
    struct position position;
    struct added_binding *next;
};

bool draft_allow(struct policy_draft *draft, struct slice text, struct position position,
                 struct error *error)
{
    text = slice_trim(text);
    size_t length = slice_search(text, SLICE(RULE_WITH));
    if (length == text.length)
        return draft_add_rule(draft, text, EFFECT_ALLOW, position, error) != NULL;

    struct arena *arena = &draft->policy->arena;
    struct added_binding *added = arena_array(arena, 1, sizeof *added);
    *added = (struct added_binding){arena_copy(arena, slice_take(text, length)),
                                    arena_copy(arena, slice_drop(text, length + strlen(RULE_WITH))),
                                    position, draft->policy->added_bindings};
    draft->policy->added_bindings = added;
    return true;
}

static bool read_rule(void *context, const struct node *node, struct error *error)
{
    return draft_allow(context, node->text, node->position, error);
}

bool section_read_allow(void *context, const struct node *node, struct error *error)
{
    return node_read_texts(node, read_rule, context, error);
}

static bool goes_to_host(const struct policy *policy, secret_set secret, const struct rule *rule)
{
    struct destination destination;
    if (rule->host.kind != HOST_EXACT ||
        destination_parse(rule->scheme, rule->host.name, &destination))
        return false;
    destination.port = rule->port;
    return (policy_secrets_at(policy, &destination) & secret) != 0;
}

/* No message quotes a name that is not a secret's, as it may be a key that was pasted there. */
static bool bind(struct policy_draft *draft, const struct added_binding *added, struct slice name,
                 struct error *error)
{
    struct policy *policy = draft->policy;
    struct rule *rule = rule_parse(added->rule, EFFECT_ALLOW, &policy->arena, error);
    if (!rule)
        return error_locate(error, added->position);
    if (!is_environment_name(name))
        return error_at(error, added->position,
                        "only names of secrets may follow \"with\"; put commas between them");

    /* A file may serve runs with different presets, and so with different secrets. */
    const struct secret *secret = draft_find_secret(draft, name);
    if (!secret)
        return added->position.line ||
               error_at(error, added->position,
                        "the name after \"with\" is none of the policy's secrets");

    secret_set bit = (secret_set)1 << (secret - draft->secrets);
    if (!goes_to_host(policy, bit, rule))
        return error_at(error, added->position,
                        "%s does not go to the host of \"%s\", and \"with\" adds no host; if it "
                        "should, list all of its rules in secrets.%s.to",
                        secret->name.data, rule->text.data, secret->name.data);
    rule->position = added->position;
    rule_index_add(policy->index, &policy->arena, rule);
    rule_bind(rule, bit);
    return true;
}

bool draft_add_bindings(struct policy_draft *draft, struct error *error)
{
    for (const struct added_binding *added = draft->policy->added_bindings; added;
         added = added->next) {
        for (struct slice rest = added->names, name; slice_next(&rest, ',', &name);) {
            if (!bind(draft, added, slice_trim(name), error))
                return false;
        }
    }
    return true;
}
