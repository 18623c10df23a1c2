#include "sandbox/files/sqlite_file.h"

#include "lib/base/memory.h"

enum {
    PAGE_BYTES = 32768,
    FILE_HEADER_BYTES = 100,
    PAGE_HEADER_BYTES = 8,
    PAGE_SPARE_BYTES = 35, /* a longer row would need an overflow page */
    TABLE_LEAF = 13,
    TABLE_PAGE = 2,
    /* A value's type. The last two have twice its length added. */
    TYPE_NULL = 0,
    TYPE_BYTE = 1,
    TYPE_INTEGER = 4,
    TYPE_BLOB = 12,
    TYPE_TEXT = 13,
};

struct record {
    struct buffer types;
    struct buffer values;
};

static void put_varint(struct buffer *output, size_t number)
{
    unsigned shift = 0;
    while (number >> shift > 0x7f)
        shift += 7;
    for (; shift; shift -= 7)
        buffer_put_u8(output, (uint8_t)(number >> shift | 0x80));
    buffer_put_u8(output, number & 0x7f);
}

static void put_value(struct record *record, size_t type, struct slice value)
{
    put_varint(&record->types, value.length ? type + 2 * value.length : TYPE_NULL);
    buffer_append(&record->values, value);
}

static size_t count_rows(const struct sqlite_rows *rows)
{
    return buffer_length(&rows->starts) / sizeof(size_t);
}

/* Frees the record. */
static void add_record(struct sqlite_rows *rows, struct record *record)
{
    size_t start = buffer_length(&rows->cells);
    buffer_append(&rows->starts, slice_bytes(&start, sizeof start));
    /* The header's length counts its own bytes. */
    size_t header = buffer_length(&record->types) + 1;
    header += header > 0x7f;
    REQUIRE(header < 1 << 14);
    put_varint(&rows->cells, header + buffer_length(&record->values));
    put_varint(&rows->cells, count_rows(rows));
    put_varint(&rows->cells, header);
    buffer_append(&rows->cells, buffer_slice(&record->types));
    buffer_append(&rows->cells, buffer_slice(&record->values));
    buffer_free(&record->types);
    buffer_free(&record->values);
}

void sqlite_rows_add(struct sqlite_rows *rows, const struct slice *values, size_t count)
{
    struct record record = {0};
    put_varint(&record.types, TYPE_INTEGER);
    buffer_put_u32(&record.values, (uint32_t)count_rows(rows) + 1);
    for (size_t i = 0; i < count; i++)
        put_value(&record, TYPE_BLOB, values[i]);
    add_record(rows, &record);
}

void sqlite_rows_free(struct sqlite_rows *rows)
{
    buffer_free(&rows->cells);
    buffer_free(&rows->starts);
}

static void pad_to(struct buffer *file, size_t length)
{
    size_t count = length - buffer_length(file);
    memset(buffer_reserve(file, count), 0, count);
    buffer_commit(file, count);
}

/* Fills the rest of the current page. The rows lie at its end. */
static bool put_leaf(struct buffer *file, const struct sqlite_rows *rows)
{
    size_t used = buffer_length(file) % PAGE_BYTES;
    size_t page = buffer_length(file) - used;
    size_t count = count_rows(rows);
    if (used + PAGE_HEADER_BYTES + PAGE_SPARE_BYTES + 2 * count + buffer_length(&rows->cells) >
        PAGE_BYTES)
        return false;
    size_t content = PAGE_BYTES - buffer_length(&rows->cells);
    buffer_put_u8(file, TABLE_LEAF);
    buffer_put_u16(file, 0); /* no free block */
    buffer_put_u16(file, (uint16_t)count);
    buffer_put_u16(file, (uint16_t)content);
    buffer_put_u8(file, 0); /* no fragment */
    for (size_t i = 0; i < count; i++) {
        size_t start;
        memcpy(&start, buffer_slice(&rows->starts).data + i * sizeof start, sizeof start);
        buffer_put_u16(file, (uint16_t)(content + start));
    }
    pad_to(file, page + content);
    buffer_append(file, buffer_slice(&rows->cells));
    return true;
}

static void put_file_header(struct buffer *file)
{
    buffer_append(file, SLICE("SQLite format 3\0"));
    buffer_put_u16(file, PAGE_BYTES);
    /* A rollback journal, no reserved bytes, and three fixed fractions. */
    buffer_append(file, SLICE("\1\1\0\x40\x20\x20"));
    /* Changes, pages, the free list, the schema's version and format, two unused, and UTF-8. */
    static const uint32_t numbers[] = {0, TABLE_PAGE, 0, 0, 1, 4, 0, 0, 1};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_put_u32(file, numbers[i]);
    pad_to(file, FILE_HEADER_BYTES);
}

bool sqlite_file_make(const char *table, const char *statement, const struct sqlite_rows *rows,
                      struct buffer *file)
{
    REQUIRE(buffer_length(file) == 0);
    struct record record = {0};
    put_value(&record, TYPE_TEXT, SLICE("table"));
    put_value(&record, TYPE_TEXT, slice_of(table));
    put_value(&record, TYPE_TEXT, slice_of(table));
    put_varint(&record.types, TYPE_BYTE);
    buffer_put_u8(&record.values, TABLE_PAGE);
    put_value(&record, TYPE_TEXT, slice_of(statement));
    SCOPED(sqlite_rows_free) struct sqlite_rows schema = {0};
    add_record(&schema, &record);

    put_file_header(file);
    return put_leaf(file, &schema) && put_leaf(file, rows);
}
