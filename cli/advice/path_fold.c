#include "cli/advice/path_fold.h"

#include <stdlib.h>

#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "policy/path.h"

enum {
    DEPTH_LIMIT = 16,       /* the last node holds all the rest of a deeper path */
    SIZE_LIMIT = 64 * 1024, /* above this, folding does not wait for the end */
    FEW_SEGMENTS = 2,       /* so many in one place stay exact */
    FEW_PATTERNS = 3,       /* so many are not worth a double star of their own */
    FEW_BRANCHES = 2,       /* more that vary share one double star */
    IDENTIFIER_LENGTH = 7,  /* of an abbreviated commit */
    IDENTIFIER_DIGITS = 3,
};

/* Each kind of star stands for the kinds of segment up to its own. */
enum kind {
    KIND_IDENTIFIER,
    KIND_NAME,
    KIND_FIXED, /* a star would not match it under every reading */
};

struct fold_node {
    struct fold_node *children;
    struct fold_node *next;
    enum kind kind;
    bool is_star;
    bool ends_path;
    bool covers_all_below;
    size_t length;
    char text[];
};

/* NOLINTBEGIN(misc-no-recursion): no tree is deeper than DEPTH_LIMIT. */

/* A number, a version, a hash, or something like msg_01XFDUDY; not v1 or oauth2. */
static bool is_identifier(struct slice segment)
{
    size_t digits = 0;
    size_t letters = 0;
    size_t hex_digits = 0;
    for (size_t i = 0; i < segment.length; i++) {
        digits += ascii_is_digit(segment.data[i]);
        letters += ascii_is_letter(segment.data[i]);
        hex_digits += hex_digit_value(segment.data[i]) >= 0;
    }
    if (digits && !letters)
        return true;
    return segment.length >= IDENTIFIER_LENGTH &&
           (digits >= IDENTIFIER_DIGITS || hex_digits == segment.length);
}

static enum kind classify(struct slice segment)
{
    if (!segment.length || slice_has(segment, '/') || path_oddities(segment))
        return KIND_FIXED;
    return is_identifier(segment) ? KIND_IDENTIFIER : KIND_NAME;
}

static struct slice text_of(const struct fold_node *node)
{
    return slice_bytes(node->text, node->length);
}

static struct fold_node *node_new(struct path_fold *fold, struct slice text, enum kind kind)
{
    struct fold_node *node = allocate(sizeof *node + text.length + 1);
    slice_to_string(text, node->text, text.length + 1);
    node->length = text.length;
    node->kind = kind;
    fold->size += sizeof *node + node->length;
    return node;
}

static void drop_children(struct path_fold *fold, struct fold_node *node);

static void node_free(struct path_fold *fold, struct fold_node *node)
{
    drop_children(fold, node);
    fold->size -= sizeof *node + node->length;
    free(node);
}

static void drop_children(struct path_fold *fold, struct fold_node *node)
{
    for (struct fold_node *child; (child = node->children);) {
        node->children = child->next;
        node_free(fold, child);
    }
}

static void cover_all_below(struct path_fold *fold, struct fold_node *node)
{
    drop_children(fold, node);
    node->covers_all_below = true;
}

static struct fold_node *find_child(const struct fold_node *parent, struct slice text)
{
    struct fold_node *child = parent->children;
    while (child && !slice_equal(text_of(child), text))
        child = child->next;
    return child;
}

static void add_child(struct fold_node *parent, struct fold_node *child)
{
    child->next = parent->children;
    parent->children = child;
}

/* Moves all that `other` matches into `node`, and frees it. */
static void merge(struct path_fold *fold, struct fold_node *node, struct fold_node *other)
{
    node->ends_path |= other->ends_path;
    if (other->is_star && other->kind > node->kind)
        node->kind = other->kind;
    if (other->covers_all_below)
        cover_all_below(fold, node);
    for (struct fold_node *child; !node->covers_all_below && (child = other->children);) {
        other->children = child->next;
        struct fold_node *twin = find_child(node, text_of(child));
        if (twin)
            merge(fold, twin, child);
        else
            add_child(node, child);
    }
    node_free(fold, other);
}

/* One star takes the place of the children of the kinds up to `kind`. */
static void fold_children(struct path_fold *fold, struct fold_node *node, enum kind kind)
{
    struct fold_node *star = node_new(fold, SLICE("*"), kind);
    star->is_star = true;
    for (struct fold_node **link = &node->children, *child; (child = *link);) {
        if (child->kind <= kind) {
            *link = child->next;
            merge(fold, star, child);
        } else {
            link = &child->next;
        }
    }
    add_child(node, star);
}

static void fold_segments(struct path_fold *fold, struct fold_node *node)
{
    size_t counts[KIND_FIXED + 1] = {0};
    for (const struct fold_node *child = node->children; child; child = child->next)
        counts[child->kind] += child->is_star ? fold->sibling_limit + 1 : 1;

    /* A hundred numbers do not take the odd name with them, as in /users/me. */
    size_t names = counts[KIND_NAME];
    if (names > FEW_SEGMENTS && names + counts[KIND_IDENTIFIER] > fold->sibling_limit)
        fold_children(fold, node, KIND_NAME);
    else if (counts[KIND_IDENTIFIER] > FEW_SEGMENTS)
        fold_children(fold, node, KIND_IDENTIFIER);
    for (struct fold_node *child = node->children; child; child = child->next)
        fold_segments(fold, child);
}

static size_t count_patterns(const struct fold_node *node)
{
    size_t count = node->ends_path || node->covers_all_below;
    for (const struct fold_node *child = node->children; child; child = child->next)
        count += count_patterns(child);
    return count;
}

/* Where a double star costs least: as deep as the variety is gathered, and the root only last. */
static struct fold_node *find_most_varied(struct fold_node *node, bool is_root)
{
    struct fold_node *most_varied = NULL;
    size_t most = is_root ? 1 : FEW_PATTERNS;
    size_t varied_children = 0;
    bool has_one_way_on = !node->ends_path && node->children && !node->children->next;
    for (struct fold_node *child = node->children; child; child = child->next) {
        size_t count = count_patterns(child);
        varied_children += count > FEW_PATTERNS;
        if (count > most || has_one_way_on) {
            most = count;
            most_varied = child;
        }
    }
    if (!most_varied || (!is_root && varied_children > FEW_BRANCHES))
        return node;
    return find_most_varied(most_varied, false);
}

static void fold_all(struct path_fold *fold)
{
    fold_segments(fold, fold->root);
    while (count_patterns(fold->root) > fold->pattern_limit)
        cover_all_below(fold, find_most_varied(fold->root, true));
}

static struct fold_node *enter(struct path_fold *fold, struct fold_node *node, struct slice segment)
{
    enum kind kind = classify(segment);
    struct fold_node *child = find_child(node, SLICE("*"));
    if (!child || child->kind < kind)
        child = find_child(node, segment);
    if (!child) {
        child = node_new(fold, segment, kind);
        add_child(node, child);
    }
    return child;
}

void path_fold_add(struct path_fold *fold, struct slice path)
{
    REQUIRE(path.length <= FOLD_PATH_LIMIT && !slice_has(path, '*'));
    if (!fold->root)
        fold->root = node_new(fold, SLICE(""), KIND_FIXED);

    struct fold_node *node = fold->root;
    for (size_t depth = 1; path.length && !node->covers_all_below; depth++) {
        struct slice segment = slice_drop(path, 1);
        if (depth < DEPTH_LIMIT)
            segment = next_segment(&path);
        else
            path.length = 0;
        node = enter(fold, node, segment);
    }
    node->ends_path = true;
    if (fold->size > SIZE_LIMIT)
        fold_all(fold);
}

static void report_patterns(const struct fold_node *node, struct buffer *pattern,
                            pattern_handler *handler, void *context)
{
    size_t length = buffer_length(pattern);
    if (node->covers_all_below)
        buffer_append(pattern, SLICE("/**"));
    if (node->covers_all_below || node->ends_path)
        handler(context, buffer_slice(pattern));
    for (const struct fold_node *child = node->children; child; child = child->next) {
        buffer_truncate(pattern, length);
        buffer_put_u8(pattern, '/');
        buffer_append(pattern, text_of(child));
        report_patterns(child, pattern, handler, context);
    }
}

/* NOLINTEND(misc-no-recursion) */

void path_fold_finish(struct path_fold *fold, pattern_handler *handler, void *context)
{
    if (!fold->root)
        return;
    fold_all(fold);
    SCOPED(buffer_free) struct buffer pattern = {0};
    report_patterns(fold->root, &pattern, handler, context);
}

void path_fold_free(struct path_fold *fold)
{
    if (fold->root)
        node_free(fold, fold->root);
    fold->root = NULL;
}
