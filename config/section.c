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
    rule->ignores_case = draft->is_for_github;
    rule_index_add(policy->index, &policy->arena, rule);
    return rule;
}

static bool read_rule(void *context, const struct node *node, struct error *error)
{
    const struct rule_list *list = context;
    return draft_add_rule(list->draft, node->text, list->effect, node->position, error) != NULL;
}

bool section_read_rules(void *context, const struct node *node, struct error *error)
{
    return node_read_texts(node, read_rule, context, error);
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

    *path = arena_format(&draft->policy->arena, "%.*s%s%.*s", SLICE_PRINT(base),
                         slice_ends_with(base, SLICE("/")) ? "" : "/", SLICE_PRINT(rest));
    return true;
}

void variables_set(struct variable **variables, size_t *count, struct slice name,
                   struct slice value)
{
    size_t i = 0;
    while (i < *count && !slice_equal((*variables)[i].name, name))
        i++;
    if (i == *count)
        *variables = resize_array(*variables, ++*count, sizeof **variables);
    (*variables)[i] = (struct variable){name, value};
}

void draft_set_variable(struct policy_draft *draft, struct slice name, struct slice value)
{
    variables_set(&draft->policy->variables, &draft->policy->variable_count, name, value);
}
