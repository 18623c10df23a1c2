#include "sandbox/workspace/records.h"

#include <stdlib.h>

#include "lib/base/file.h"
#include "sandbox/workspace/journal.h"

#define FORMAT "keyhole-paths 1"

static struct record *get(struct records *records, struct slice path)
{
    struct record *record = table_get(&records->by_path, path);
    if (record)
        return record;
    record = arena_array(&records->arena, 1, sizeof *record);
    path = arena_copy(&records->arena, path);
    record->path = path.data;
    table_put(&records->by_path, path, record);
    records->items = grow_array(records->items, records->count, sizeof(void *));
    records->items[records->count++] = record;
    return record;
}

static void read_record(void *records, struct reader *fields)
{
    struct record *record = get(records, reader_string(fields));
    record->flags = reader_u8(fields);
    record->host = reader_u64(fields);
    record->view = reader_u64(fields);
    fields->failed |= record->path[0] != '/';
}

bool records_open(const struct plan *plan, struct records *records, struct error *error)
{
    *records = (struct records){0};
    records->journal = journal_open(plan->run, "/paths", FORMAT, true, read_record, records, error);
    return records->journal >= 0;
}

void records_close(struct records *records)
{
    descriptor_close(&records->journal);
    free(records->items);
    table_free(&records->by_path);
    table_free(&records->unlinked);
    arena_free(&records->arena);
    *records = (struct records){.journal = -1};
}

struct record *records_get(struct records *records, const char *path)
{
    return get(records, slice_of(path));
}

bool records_save(struct records *records, const struct record *record, struct error *error)
{
    SCOPED(buffer_free) struct buffer fields = {0};
    buffer_put_string(&fields, slice_of(record->path));
    buffer_put_u8(&fields, record->flags);
    buffer_put_u64(&fields, record->host);
    buffer_put_u64(&fields, record->view);
    return journal_append(records->journal, buffer_slice(&fields), error);
}

bool records_flag(struct records *records, const char *path, enum record_flag flag,
                  struct error *error)
{
    struct record *record = records_get(records, path);
    record->flags |= (uint8_t)flag;
    return records_save(records, record, error);
}
