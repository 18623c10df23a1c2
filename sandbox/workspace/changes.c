#include "sandbox/workspace/changes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/file.h"
#include "sandbox/workspace/journal.h"

#define FORMAT "keyhole-changes 1"

static void put_key(struct buffer *bytes, const struct change *change)
{
    buffer_put_u8(bytes, (uint8_t)change->kind);
    buffer_put_string(bytes, slice_of(change->path));
    buffer_put_string(bytes, slice_of(change->name));
}

static void put_side(struct buffer *bytes, const struct side *side)
{
    buffer_put_u32(bytes, side->mode);
    buffer_put_string(bytes, side->value);
    buffer_put_u64(bytes, side->blob);
}

static const char *get_text(struct changes *changes, struct reader *record)
{
    return arena_copy(&changes->arena, reader_string(record)).data;
}

static void get_side(struct changes *changes, struct reader *record, struct side *side)
{
    side->mode = reader_u32(record);
    side->value = arena_copy(&changes->arena, reader_string(record));
    side->blob = reader_u64(record);
}

static void read_record(void *context, struct reader *record)
{
    struct changes *changes = context;
    struct slice key = record->rest;
    struct change read = {.kind = reader_choice(record, CHANGE_KIND_COUNT)};
    read.path = get_text(changes, record);
    read.name = get_text(changes, record);
    key.length -= record->rest.length;
    get_side(changes, record, &read.before);
    get_side(changes, record, &read.after);
    read.is_masked = reader_choice(record, 2);
    read.is_dropped = reader_choice(record, 2);
    read.reason = get_text(changes, record);
    record->failed |= read.path[0] != '/';

    struct change *change = table_get(&changes->by_key, key);
    if (!change) {
        change = arena_array(&changes->arena, 1, sizeof *change);
        table_put(&changes->by_key, arena_copy(&changes->arena, key), change);
        changes->items = grow_array(changes->items, changes->count, sizeof(void *));
        changes->items[changes->count++] = change;
    }
    read.outcome = change->outcome;
    *change = read;
}

bool changes_open(int root, const char *path, bool will_write, struct changes *changes,
                  struct error *error)
{
    *changes = NO_CHANGES;
    if (!tree_make_folder(root, path, NO_TREE, error))
        return false;
    changes->folder = path_open(root, path, O_RDONLY | O_DIRECTORY);
    changes->journal = journal_open(root, PATH("%s/journal", path), FORMAT, will_write, read_record,
                                    changes, error);
    return changes->journal >= 0;
}

void changes_close(struct changes *changes)
{
    descriptor_close(&changes->journal);
    descriptor_close(&changes->folder);
    free(changes->items);
    table_free(&changes->by_key);
    arena_free(&changes->arena);
    *changes = NO_CHANGES;
}

struct change *changes_find(const struct changes *changes, const struct change *like)
{
    SCOPED(buffer_free) struct buffer key = {0};
    put_key(&key, like);
    struct change *change = table_get(&changes->by_key, buffer_slice(&key));
    return change && !change->is_dropped ? change : NULL;
}

bool changes_put(struct changes *changes, const struct change *change, struct error *error)
{
    SCOPED(buffer_free) struct buffer bytes = {0};
    put_key(&bytes, change);
    put_side(&bytes, &change->before);
    put_side(&bytes, &change->after);
    buffer_put_u8(&bytes, change->is_masked);
    buffer_put_u8(&bytes, change->is_dropped);
    buffer_put_string(&bytes, slice_of(change->reason));
    bool ok = journal_append(changes->journal, buffer_slice(&bytes), error);
    if (ok)
        read_record(changes, &(struct reader){.rest = buffer_slice(&bytes)});
    return ok;
}

bool changes_drop(struct changes *changes, struct change *change, struct error *error)
{
    struct change dropped = *change;
    dropped.is_dropped = true;
    if (!changes_put(changes, &dropped, error))
        return false;
    blob_remove(changes, dropped.before.blob);
    blob_remove(changes, dropped.after.blob);
    return true;
}

bool change_is_void(const struct change *change)
{
    const struct side *before = &change->before;
    const struct side *after = &change->after;
    bool is_comparable = before->value.length || (!before->blob && !after->blob);
    return change->is_dropped || (before->mode == after->mode && is_comparable &&
                                  slice_equal(before->value, after->value));
}

bool changes_are_empty(const struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        if (!change_is_void(changes->items[i]))
            return false;
    }
    return true;
}

static int compare_changes(const void *first, const void *second)
{
    const struct change *a = *(struct change *const *)first;
    const struct change *b = *(struct change *const *)second;
    int order = (int)a->kind - (int)b->kind;
    order = order ? order : strcmp(a->path, b->path);
    return order ? order : strcmp(a->name, b->name);
}

struct change **changes_sorted(const struct changes *changes, size_t *count)
{
    struct change **sorted = resize_array(NULL, changes->count + 1, sizeof(void *));
    *count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        if (!change_is_void(changes->items[i]))
            sorted[(*count)++] = changes->items[i];
    }
    qsort(sorted, *count, sizeof(void *), compare_changes);
    return sorted;
}

void change_fail(struct changes *changes, struct change *change, const struct error *error)
{
    change->outcome = OUTCOME_FAILED;
    change->problem = arena_copy(&changes->arena, slice_of(error->message)).data;
}

struct blob_path blob_path(uint64_t blob)
{
    struct blob_path path;
    (void)snprintf(path.text, sizeof path.text, "/%016" PRIx64, blob);
    return path;
}

uint64_t blob_new(void)
{
    uint64_t blob = 0;
    randombytes_buf(&blob, sizeof blob);
    return blob | 1;
}

void blob_remove(const struct changes *changes, uint64_t blob)
{
    if (blob)
        tree_remove(changes->folder, blob_path(blob).text);
}

bool side_describe(struct changes *changes, const struct content *content, struct side *side,
                   struct error *error)
{
    *side = (struct side){.mode = carried_mode(&content->status)};
    if (content->descriptor < 0)
        return true;
    uint8_t *digest = arena_array(&changes->arena, DIGEST_SIZE, 1);
    side->value = slice_bytes(digest, DIGEST_SIZE);
    return content_copy(content, -1, digest, error);
}

bool side_save(const struct changes *changes, const struct content *content, bool may_link,
               struct side *side, struct error *error)
{
    *side = (struct side){.mode = carried_mode(&content->status)};
    if (content->descriptor < 0)
        return true;
    /* A link is kept as a file, so that nothing in the state folder leads out of it. */
    struct content file = *content;
    if (S_ISLNK(file.status.st_mode))
        file.status.st_mode = S_IFREG | 0600;
    side->blob = blob_new();
    if (content_place(&file, changes->folder, blob_path(side->blob).text, NO_TREE, may_link, error))
        return true;
    blob_remove(changes, side->blob);
    return error_wrap(error, "cannot keep a copy in the state folder");
}

bool side_open(const struct changes *changes, const struct side *side, struct content *content,
               struct error *error)
{
    *content = NO_CONTENT;
    bool ok = !(S_ISREG(side->mode) || S_ISLNK(side->mode)) ||
              (content_open(changes->folder, blob_path(side->blob).text, content, error) &&
               (content->descriptor >= 0 || error_set(error, "keyhole's copy of it has gone")));
    content->status.st_mode = side->mode;
    return ok;
}

bool side_matches(const struct changes *changes, const struct side *side,
                  const struct content *content)
{
    if (side->mode != carried_mode(&content->status))
        return false;
    if (content->descriptor < 0)
        return true;
    struct error ignored;
    uint8_t digest[DIGEST_SIZE];
    if (side->value.length)
        return content_copy(content, -1, digest, &ignored) &&
               slice_equal(side->value, slice_bytes(digest, sizeof digest));
    SCOPED(content_close) struct content saved = NO_CONTENT;
    return side_open(changes, side, &saved, &ignored) && content_equal(&saved, content);
}
