#include "cli/log/unfinished.h"

#include <stdlib.h>

#include "lib/base/memory.h"

enum {
    SIZE_LIMIT = 16 * 1024 * 1024
};

struct early_record {
    struct link link;
    struct slice id;
    struct slice line;
    char text[];
};

static size_t size_of(struct slice id, struct slice line)
{
    return sizeof(struct early_record) + id.length + line.length;
}

static void take(struct unfinished *unfinished, struct early_record *record)
{
    table_remove(&unfinished->by_id, record->id);
    list_remove(&record->link);
    unfinished->size -= size_of(record->id, record->line);
    free(unfinished->taken);
    unfinished->taken = record;
}

/* A compromised proxy knows the broker's ids, so an id alone must not make a record go. */
static bool is_same_request(const struct entry *a, const struct entry *b)
{
    return slice_equal(a->sandbox, b->sandbox) && slice_equal(a->method, b->method) &&
           slice_equal(a->host, b->host) && slice_equal(a->path, b->path);
}

/* A WebSocket gets another early record whenever its tokens have grown. */
static bool is_update(struct unfinished *unfinished, const struct early_record *record,
                      const struct entry *later)
{
    struct entry early;
    return entry_parse(record->line, &unfinished->scratch, &early) &&
           is_same_request(&early, later) && slice_equal(early.secrets, later->secrets) &&
           token_usage_total(early.tokens) < token_usage_total(later->tokens);
}

bool unfinished_add(struct unfinished *unfinished, const struct entry *early)
{
    struct early_record *known = table_get(&unfinished->by_id, early->id);
    if (!early->id.length || (known && !is_update(unfinished, known, early)))
        return false;
    if (known)
        take(unfinished, known);
    struct early_record *record = allocate(size_of(early->id, early->line));
    char *line = record->text + early->id.length;
    memcpy(record->text, early->id.data, early->id.length);
    memcpy(line, early->line.data, early->line.length);
    record->id = slice_bytes(record->text, early->id.length);
    record->line = slice_bytes(line, early->line.length);
    table_put(&unfinished->by_id, record->id, record);
    list_append(&unfinished->by_age, &record->link);
    unfinished->size += size_of(record->id, record->line);
    return true;
}

bool unfinished_is_full(const struct unfinished *unfinished)
{
    return unfinished->size > SIZE_LIMIT;
}

bool unfinished_take_for(struct unfinished *unfinished, const struct entry *final,
                         struct entry *early)
{
    struct early_record *record = table_get(&unfinished->by_id, final->id);
    if (!record || !entry_parse(record->line, &unfinished->scratch, early) ||
        !is_same_request(early, final))
        return false;
    take(unfinished, record);
    return true;
}

bool unfinished_take_oldest(struct unfinished *unfinished, struct entry *early)
{
    if (!unfinished->by_age.first)
        return false;
    take(unfinished, CONTAINER_OF(unfinished->by_age.first, struct early_record, link));
    return entry_parse(unfinished->taken->line, &unfinished->scratch, early);
}

void unfinished_free(struct unfinished *unfinished)
{
    for (struct link *link; (link = list_shift(&unfinished->by_age));)
        free(CONTAINER_OF(link, struct early_record, link));
    free(unfinished->taken);
    table_free(&unfinished->by_id);
    buffer_free(&unfinished->scratch);
    *unfinished = (struct unfinished){0};
}
