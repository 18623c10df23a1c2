#include "policy/path_tree.h"

#define KEY_LIMIT (sizeof(uintptr_t) + PATH_PATTERN_LIMIT)

/* The parent's address, then the segment in lower case. No pattern has a segment that is cut. */
static struct slice branch_key(const struct path_node *parent, struct slice segment, char *space)
{
    uintptr_t address = (uintptr_t)parent;
    memcpy(space, &address, sizeof address);
    size_t length = sizeof address;
    for (size_t i = 0; i < segment.length && length < KEY_LIMIT; i++)
        space[length++] = ascii_lower(segment.data[i]);
    return slice_bytes(space, length);
}

/* Moves the segment that chooses among the node's branches out of `rest`, which is not empty. */
static struct slice take_segment(const struct path_node *node, struct slice *rest)
{
    if (!node->is_backward)
        return next_segment(rest);
    size_t start = rest->length;
    while (rest->data[start - 1] != '/')
        start--;
    struct slice segment = slice_drop(*rest, start);
    *rest = slice_take(*rest, start - 1);
    return segment;
}

static struct path_node *node_new(struct arena *arena, bool is_backward)
{
    struct path_node *node = arena_array(arena, 1, sizeof *node);
    node->is_backward = is_backward;
    return node;
}

static struct path_node *branch_for(struct path_node *parent, struct slice segment,
                                    struct table *branches, struct arena *arena)
{
    if (slice_has(segment, WILDCARD_STAR)) {
        if (!parent->starred)
            parent->starred = node_new(arena, parent->is_backward);
        return parent->starred;
    }
    char space[KEY_LIMIT];
    struct slice key = branch_key(parent, segment, space);
    struct path_node *node = table_get(branches, key);
    if (!node) {
        node = node_new(arena, parent->is_backward);
        table_put(branches, arena_copy(arena, key), node);
        parent->has_literal_branches = true;
    }
    return node;
}

static struct path_node *node_for(struct path_node *node, struct slice pattern,
                                  struct table *branches, struct arena *arena)
{
    struct slice rest = without_trailing_slashes(pattern);
    for (size_t depth = 0; rest.length && depth < PATH_TREE_DEPTH;) {
        struct slice segment = take_segment(node, &rest);
        if (!slice_has(segment, WILDCARD_DOUBLE_STAR)) {
            node = branch_for(node, segment, branches, arena);
            depth++;
        } else if (node->is_backward || rest.length == 0) {
            break;
        } else {
            if (!node->endings)
                node->endings = node_new(arena, true);
            node = node->endings;
        }
    }
    return node;
}

void path_tree_add(struct path_node *root, struct table *branches, struct arena *arena,
                   const struct rule *rule)
{
    unsigned reading = 0;
    do {
        struct path_node *node = node_for(root, rule->path.readings[reading], branches, arena);
        if (!node->rules || node->rules->rule != rule) {
            struct filed_rule *filed = arena_array(arena, 1, sizeof *filed);
            *filed = (struct filed_rule){rule, node->rules};
            node->rules = filed;
        }
    } while (reading_next(&reading, rule->path.oddities));
}

static void postpone(struct path_cursor *cursor, const struct path_node *node, struct slice rest)
{
    if (node) {
        /* Depth first: one sibling waits at each level, and two at the turn and the deepest. */
        REQUIRE(cursor->count < COUNT_OF(cursor->pending));
        cursor->pending[cursor->count++] = (struct path_visit){node, rest};
    }
}

static void postpone_branches(struct path_cursor *cursor, const struct path_node *node,
                              struct slice rest)
{
    struct slice segment = take_segment(node, &rest);
    postpone(cursor, node->starred, rest);
    if (node->has_literal_branches) {
        char space[KEY_LIMIT];
        postpone(cursor, table_get(cursor->branches, branch_key(node, segment, space)), rest);
    }
}

static void visit_next(struct path_cursor *cursor)
{
    struct path_visit visit = cursor->pending[--cursor->count];
    cursor->next = visit.node->rules;
    if (visit.rest.length)
        postpone_branches(cursor, visit.node, visit.rest);
    if (visit.node->endings)
        postpone(cursor, visit.node->endings, without_trailing_slashes(visit.rest));
}

const struct rule *path_cursor_next(struct path_cursor *cursor)
{
    while (!cursor->next && cursor->count)
        visit_next(cursor);
    const struct filed_rule *filed = cursor->next;
    if (!filed)
        return NULL;
    cursor->next = filed->next;
    return filed->rule;
}
