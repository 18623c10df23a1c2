#include "sandbox/workspace/masks.h"

#include <limits.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/rules.h"

/* What editors call a file while they save it: text before its name, and text after. */
static const char *const editor_names[][2] = {
    {"", "~"},    {"", ".tmp"},  {"", ".new"}, {"", ".bak"},         {"", ".save"},
    {"", ".swp"}, {".", ".swp"}, {"#", "#"},   {"", "___jb_tmp___"}, {"", "___jb_old___"},
};

bool masks_apply_to(const struct plan *plan, const char *path)
{
    return (is_key_file_name(path) || words_have(&plan->lists[PLAN_LINKED_KEYS], path)) &&
           !rules_match(plan, PLAN_REVEAL, path);
}

enum mask_result masks_open(const struct plan *plan, const struct words *tracked, const char *tree,
                            const char *path, struct content *content)
{
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED(buffer_free) struct buffer masked = {0};
    struct error error;
    enum mask_result result = MASK_HIDDEN;
    if (content_open(plan->host, path, content, &error) && S_ISREG(content->status.st_mode) &&
        descriptor_read_all(content->descriptor, SHOWN_KEY_FILE_LIMIT, &text, &error)) {
        struct slice bytes = buffer_slice(&text);
        if (tracked_has(tracked, tree, path, bytes))
            result = MASK_HARMLESS;
        else if (is_key_file_name(path) && bytes.length <= KEY_FILE_LIMIT)
            result = mask_file(&plan->masker, path, bytes, &masked);
    }
    if (result != MASK_HIDDEN &&
        !content_set_text(content, buffer_slice(result == MASK_REPLACED ? &masked : &text), &error))
        result = MASK_HIDDEN;
    if (result == MASK_HIDDEN)
        content_close(content);
    return result;
}

static bool reserve(const struct plan *plan, const char *path, struct error *error)
{
    return strlen(path_name(path)) > NAME_MAX || tree_type(plan->host, path) ||
           tree_type(plan->base, path) || tree_put_whiteout(plan->base, path, plan->host, error);
}

bool masks_reserve(const struct plan *plan, const char *path, struct error *error)
{
    const char *name = path_name(path);
    bool ok = reserve(plan, path, error);
    for (size_t i = 0; ok && i < COUNT_OF(editor_names); i++) {
        SCOPED_STRING other = format_string("%.*s%s%s%s", (int)(name - path), path,
                                            editor_names[i][0], name, editor_names[i][1]);
        ok = reserve(plan, other, error);
    }
    return ok;
}

/* Else `git add -A` would commit the placeholders, for a later checkout to write over the keys. */
static void add_ignored(struct buffer *ignored, const char *path)
{
    buffer_put_u8(ignored, '\n');
    for (const char *c = path; *c; c++) {
        if (strchr("\\*?[ ", *c))
            buffer_put_u8(ignored, '\\');
        buffer_put_u8(ignored, *c == '\n' ? '?' : (uint8_t)*c);
    }
    buffer_put_u8(ignored, '\n');
}

struct placing {
    const struct plan *plan;
    struct records *records;
    struct buffer *ignored;
};

/* A harmless file is copied too, so that a key which the user adds to it later never shows. */
static bool place(const struct placing *placing, const struct words *tracked, const char *tree,
                  const char *path, struct error *error)
{
    const struct plan *plan = placing->plan;
    SCOPED(content_close) struct content content = NO_CONTENT;
    enum mask_result result = masks_open(plan, tracked, tree, path, &content);
    bool ok = result == MASK_HIDDEN
                  ? tree_put_whiteout(plan->base, path, plan->host, error)
                  : content_place(&content, plan->base, path, plan->host, false, error);
    if (!ok || result == MASK_HARMLESS)
        return ok && (strncmp(path_name(path), ".env", 4) != 0 || masks_reserve(plan, path, error));
    add_ignored(placing->ignored, path + strlen(tree));
    return records_flag(placing->records, path,
                        result == MASK_HIDDEN ? RECORD_HIDDEN : RECORD_MASKED, error) &&
           (result == MASK_HIDDEN || masks_reserve(plan, path, error));
}

bool masks_place(const struct plan *plan, struct records *records, const struct words *trees,
                 const struct words *paths, struct buffer *ignored, struct error *error)
{
    struct placing placing = {plan, records, ignored};
    bool ok = true;
    /* The last round is for the files that are in no work tree. */
    for (size_t i = 0; ok && i <= trees->count; i++) {
        const char *tree = i < trees->count ? trees->items[i] : NULL;
        SCOPED(words_free) struct words members = {0};
        SCOPED(words_free) struct words tracked = {0};
        for (size_t j = 0; j < paths->count; j++) {
            if (path_find_folder(trees, paths->items[j]) == tree)
                WORDS_ADD(&members, paths->items[j]);
        }
        if (tree)
            tracked_read(tree, &members, &tracked);
        for (size_t j = 0; ok && j < members.count; j++) {
            const char *path = members.items[j];
            ok = place(&placing, &tracked, tree ? tree : plan_find_layer(plan, path), path, error);
        }
    }
    return ok;
}
