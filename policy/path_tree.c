#include "policy/path_tree.h"

#include "lib/base/memory.h"

#define KEY_LIMIT (sizeof(uintptr_t) + PATH_PATTERN_LIMIT)
/* Of the start and of the end. A shape costs a look-up, and this bounds how many a node has. */
#define FIXED_LIMIT 64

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

/* The key of the segment with a * for all but its start and end. It is long enough for both. */
static struct slice starred_key(const struct path_node *parent, struct slice segment,
                                const struct star_shape *shape, char *space)
{
    size_t length = branch_key(parent, slice_take(segment, shape->start), space).length;
    space[length++] = WILDCARD_STAR;
    for (size_t i = segment.length - shape->end; i < segment.length; i++)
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

/* The segment has a *. */
static const struct star_shape *shape_for(struct path_node *parent, struct slice segment,
                                          struct arena *arena)
{
    size_t start = size_min(slice_find(segment, WILDCARD_STAR), FIXED_LIMIT);
    size_t end = 0;
    while (end < FIXED_LIMIT && segment.data[segment.length - 1 - end] != WILDCARD_STAR)
        end++;
    for (const struct star_shape *known = parent->shapes; known; known = known->next) {
        if (known->start == start && known->end == end)
            return known;
    }
    struct star_shape *shape = arena_array(arena, 1, sizeof *shape);
    *shape = (struct star_shape){start, end, parent->shapes};
    parent->shapes = shape;
    return shape;
}

static struct path_node *branch_for(struct path_node *parent, struct slice segment,
                                    struct table *branches, struct arena *arena)
{
    char space[KEY_LIMIT];
    bool is_literal = !slice_has(segment, WILDCARD_STAR);
    struct slice key = is_literal
                           ? branch_key(parent, segment, space)
                           : starred_key(parent, segment, shape_for(parent, segment, arena), space);
    struct path_node *node = table_get(branches, key);
    if (!node) {
        node = node_new(arena, parent->is_backward);
        table_put(branches, arena_copy(arena, key), node);
        parent->has_literal_branches |= is_literal;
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

static void postpone(struct path_cursor *cursor, const struct path_node *node, struct slice rest,
                     const struct star_shape *shape)
{
    if (node) {
        /* Depth first: one visit waits at each level, and two at the turn and the deepest. */
        REQUIRE(cursor->count < COUNT_OF(cursor->pending));
        cursor->pending[cursor->count++] = (struct path_visit){node, rest, shape};
    }
}

/* Finds the next branch with a * that fits the path, and leaves the other shapes for later. */
static void visit_shapes(struct path_cursor *cursor, struct path_visit visit)
{
    char space[KEY_LIMIT];
    struct slice rest = visit.rest;
    struct slice segment = take_segment(visit.node, &rest);
    const struct star_shape *shape = visit.shape;
    const struct path_node *branch = NULL;
    for (; shape && !branch; shape = shape->next) {
        if (shape->start + shape->end <= segment.length)
            branch = table_get(cursor->branches, starred_key(visit.node, segment, shape, space));
    }
    if (shape)
        postpone(cursor, visit.node, visit.rest, shape);
    postpone(cursor, branch, rest, NULL);
}

static void postpone_branches(struct path_cursor *cursor, const struct path_node *node,
                              struct slice rest)
{
    if (node->shapes)
        postpone(cursor, node, rest, node->shapes);
    if (node->has_literal_branches) {
        char space[KEY_LIMIT];
        struct slice key = branch_key(node, take_segment(node, &rest), space);
        postpone(cursor, table_get(cursor->branches, key), rest, NULL);
    }
}

static void visit_next(struct path_cursor *cursor)
{
    struct path_visit visit = cursor->pending[--cursor->count];
    if (visit.shape) {
        visit_shapes(cursor, visit);
        return;
    }
    cursor->next = visit.node->rules;
    if (visit.rest.length)
        postpone_branches(cursor, visit.node, visit.rest);
    if (visit.node->endings)
        postpone(cursor, visit.node->endings, without_trailing_slashes(visit.rest), NULL);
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
