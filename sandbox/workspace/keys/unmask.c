/*
 * Puts real values back in three steps. It lists the placeholders of the masked original in order.
 * It gives the Nth use of a placeholder in the edited text what its Nth use stood for. Then it
 * looks for keys in the result, where each value must be found whole, under the name that it had
 * before.
 */
#include <stdlib.h>

#include "lib/base/table.h"
#include "policy/unbound.h"
#include "sandbox/workspace/keys/finder.h"

/* One use of a placeholder in the masked original. */
struct use {
    const struct key *key; /* null if the original has the placeholder itself */
    struct use *next;      /* of the same placeholder */
    struct use *next_restored;
    size_t offset; /* of its value in the result */
};

struct queue {
    struct use *first; /* that the edited text has not yet used */
    struct use *last;
    bool has_key;
};

struct unmasking {
    struct finder original;
    struct finder result;
    struct arena arena;
    struct table queues;  /* by placeholder */
    struct use *restored; /* in the order of the result */
};

/* Takes the text up to the next placeholder, and that. It is empty if there is none. */
static struct slice next_placeholder(const struct finder *finder, struct slice *rest,
                                     struct slice *before)
{
    size_t at = 0;
    size_t length = 0;
    while (at < rest->length &&
           !(length = placeholder_length(&finder->bindings, slice_drop(*rest, at))))
        at++;
    *before = slice_take(*rest, at);
    struct slice placeholder = slice_take(slice_drop(*rest, at), length);
    *rest = slice_drop(*rest, at + length);
    return placeholder;
}

static void add_use(struct unmasking *work, struct slice placeholder, const struct key *key)
{
    struct use *use = arena_array(&work->arena, 1, sizeof *use);
    use->key = key;
    struct queue *queue = table_get(&work->queues, placeholder);
    if (queue) {
        queue->last->next = use;
    } else {
        queue = arena_array(&work->arena, 1, sizeof *queue);
        queue->first = use;
        table_put(&work->queues, arena_copy(&work->arena, placeholder), queue);
    }
    queue->last = use;
    queue->has_key |= key != NULL;
}

static void add_literal_uses(struct unmasking *work, struct slice text)
{
    for (struct slice before, placeholder;
         (placeholder = next_placeholder(&work->original, &text, &before)).length;)
        add_use(work, placeholder, NULL);
}

static void list_uses(struct unmasking *work, struct slice original)
{
    SCOPED(buffer_free) struct buffer placeholder = {0};
    for (size_t i = 0; i < work->original.count; i++) {
        const struct key *key = &work->original.keys[i];
        size_t before = (size_t)(key->value.data - original.data);
        add_literal_uses(work, slice_take(original, before));
        buffer_clear(&placeholder);
        finder_write_placeholder(&work->original, key, &placeholder);
        add_use(work, buffer_slice(&placeholder), key);
        original = slice_drop(original, before + key->value.length);
    }
    add_literal_uses(work, original);
}

/* Names the key as its unbound placeholder would, since that is known to be fit to show. */
static bool refuse(const struct key *key, const char *problem, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    unbound_write(&text, key->label.name, (uint8_t[UNBOUND_DIGEST_SIZE]){0});
    struct slice name = unbound_find_name(buffer_slice(&text));
    error_format(error, "the masked value of %.*s %s", SLICE_PRINT(name), problem);
    return false;
}

static bool restore(struct unmasking *work, struct slice edited, struct buffer *result,
                    struct error *error)
{
    struct use **tail = &work->restored;
    while (edited.length) {
        struct slice before;
        struct slice placeholder = next_placeholder(&work->original, &edited, &before);
        struct queue *queue = placeholder.length ? table_get(&work->queues, placeholder) : NULL;
        struct use *use = queue ? queue->first : NULL;
        if (queue && !use && queue->has_key)
            return error_set(error, "the placeholder of a masked value was copied");
        if (use)
            queue->first = use->next;
        if (!use || !use->key) {
            buffer_append(result, before);
            buffer_append(result, placeholder);
            continue;
        }
        if (use->key->label.needs_quotes && slice_ends_with(before, SLICE("\"")) &&
            slice_starts_with(edited, SLICE("\""))) {
            before.length--;
            edited = slice_drop(edited, 1);
        }
        buffer_append(result, before);
        use->offset = buffer_length(result);
        buffer_append(result, use->key->value);
        *tail = use;
        tail = &use->next_restored;
    }
    return true;
}

static bool check_none_is_lost(const struct unmasking *work, struct error *error)
{
    bool *is_back = allocate(work->original.count + 1);
    for (const struct use *use = work->restored; use; use = use->next_restored)
        is_back[use->key - work->original.keys] = true;
    size_t lost = 0;
    while (lost < work->original.count && is_back[lost])
        lost++;
    free(is_back);
    return lost == work->original.count ||
           refuse(&work->original.keys[lost], "would be lost", error);
}

static bool is_same_key(const struct key *a, const struct key *b)
{
    return a->value.length == b->value.length && slice_equal(a->label.name, b->label.name) &&
           slice_equal(a->label.scope, b->label.scope) &&
           memcmp(a->url, b->url, sizeof a->url) == 0;
}

static bool check_none_has_moved(struct unmasking *work, struct slice result, struct error *error)
{
    const struct finder *finder = &work->result;
    if (work->restored && !finder_read(&work->result, result))
        return error_set(error, "the changed file cannot be masked");
    size_t i = 0;
    for (const struct use *use = work->restored; use; use = use->next_restored) {
        const char *start = result.data + use->offset;
        while (i < finder->count && finder->keys[i].value.data < start)
            i++;
        if (i == finder->count || finder->keys[i].value.data != start ||
            !is_same_key(&finder->keys[i], use->key))
            return refuse(use->key, "would be changed, or moved to another name or URL", error);
    }
    return true;
}

bool unmask_file(const struct masker *masker, const char *path, struct slice original,
                 struct slice edited, struct buffer *unmasked, struct error *error)
{
    struct unmasking work = {0};
    SCOPED(buffer_free) struct buffer result = {0};
    finder_init(&work.original, masker, path);
    finder_init(&work.result, masker, path);

    bool ok = finder_read(&work.original, original) ||
              error_set(error, "the file is hidden, so what it holds would be lost");
    if (ok)
        list_uses(&work, original);
    ok = ok && restore(&work, edited, &result, error) && check_none_is_lost(&work, error) &&
         check_none_has_moved(&work, buffer_slice(&result), error);
    if (ok)
        buffer_append(unmasked, buffer_slice(&result));

    table_free(&work.queues);
    arena_free(&work.arena);
    finder_free(&work.result);
    finder_free(&work.original);
    return ok;
}
