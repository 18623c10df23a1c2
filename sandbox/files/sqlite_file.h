/* Writes an SQLite database of one small table, as in https://sqlite.org/fileformat.html. */
#pragma once

#include "lib/base/buffer.h"

/* {0} has no rows. */
struct sqlite_rows {
    struct buffer cells;
    struct buffer starts; /* of each row in `cells`, as a size_t */
};

/* The first column holds the row's number. Each value is a blob, or NULL if it is empty. */
void sqlite_rows_add(struct sqlite_rows *rows, const struct slice *values, size_t count);
void sqlite_rows_free(struct sqlite_rows *rows);

/* `statement` is the table's CREATE TABLE. False if the rows take more than about 32 KiB. */
MUST_CHECK bool sqlite_file_make(const char *table, const char *statement,
                                 const struct sqlite_rows *rows, struct buffer *file);
