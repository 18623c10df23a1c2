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

void unfinished_add(struct unfinished *unfinished, const struct entry *early)
{
    REQUIRE(early->id.length);
    if (table_get(&unfinished->by_id, early->id))
        return;
    struct early_record *record = allocate(size_of(early->id, early->line));
    char *line = record->text + early->id.length;
    memcpy(record->text, early->id.data, early->id.length);
    memcpy(line, early->line.data, early->line.length);
    record->id = slice_bytes(record->text, early->id.length);
    record->line = slice_bytes(line, early->line.length);
    table_put(&unfinished->by_id, record->id, record);
    list_append(&unfinished->by_age, &record->link);
    unfinished->size += size_of(record->id, record->line);
}

bool unfinished_is_full(const struct unfinished *unfinished)
{
    return unfinished->size > SIZE_LIMIT;
}

bool unfinished_take(struct unfinished *unfinished, struct slice id, struct entry *early)
{
    struct early_record *record = table_get(&unfinished->by_id, id);
    if (!record)
        return false;
    table_remove(&unfinished->by_id, record->id);
    list_remove(&record->link);
    unfinished->size -= size_of(record->id, record->line);
    free(unfinished->taken);
    unfinished->taken = record;
    return entry_parse(record->line, &unfinished->scratch, early);
}

bool unfinished_take_oldest(struct unfinished *unfinished, struct entry *early)
{
    struct link *link = unfinished->by_age.first;
    return link &&
           unfinished_take(unfinished, CONTAINER_OF(link, struct early_record, link)->id, early);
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
