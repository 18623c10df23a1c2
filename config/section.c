#include "config/section.h"

struct rule *draft_add_rule(struct policy_draft *draft, struct slice text, enum effect effect,
                            struct position position, struct error *error)
{
    struct policy *policy = draft->policy;
    struct rule *rule = rule_parse(text, effect, &policy->arena, error);
    if (!rule) {
        error_format_position(error, position);
        return NULL;
    }
    rule->position = position;
    rule_index_add(policy->index, &policy->arena, rule);
    return rule;
}

bool draft_read_path(struct policy_draft *draft, const struct node *node, const char **path,
                     struct error *error)
{
    if (!node_expect_text(node, error))
        return false;
    struct slice rest = node->text;
    struct slice base = draft->source->folder;
    if (rest.data[0] == '/') {
        base = SLICE("/");
        rest = slice_drop(rest, 1);
    } else if (slice_starts_with(rest, SLICE("~/"))) {
        base = draft->source->home;
        rest = slice_drop(rest, 2);
    } else if (rest.data[0] == '~' || rest.data[0] == '$') {
        return error_at(error, node->position, "only ~/ is expanded in a path; write it in full");
    }
    if (!slice_starts_with(base, SLICE("/")))
        return error_at(error, node->position,
                        "the folder that this path starts from is unknown; write it in full");

    struct buffer joined = {0};
    buffer_append(&joined, base);
    if (!slice_ends_with(base, SLICE("/")))
        buffer_put_u8(&joined, '/');
    buffer_append(&joined, rest);
    *path = arena_copy(&draft->policy->arena, buffer_slice(&joined)).data;
    buffer_free(&joined);
    return true;
}

struct variable *draft_find_variable(const struct policy_draft *draft, struct slice name)
{
    for (size_t i = 0; i < draft->policy->variable_count; i++) {
        if (slice_equal(draft->policy->variables[i].name, name))
            return &draft->policy->variables[i];
    }
    return NULL;
}

void draft_set_variable(struct policy_draft *draft, struct slice name, struct slice value)
{
    struct policy *policy = draft->policy;
    struct variable *variable = draft_find_variable(draft, name);
    if (!variable) {
        policy->variables =
            resize_array(policy->variables, policy->variable_count + 1, sizeof *variable);
        variable = &policy->variables[policy->variable_count++];
    }
    *variable = (struct variable){name, value};
}
