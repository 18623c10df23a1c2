/*
 * A file of records that only grows, so that a process may be killed at any moment: a record that
 * was cut short is dropped when the file is next opened. The file starts with a line that names its
 * format and version, and each record with its length in four bytes.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/reader.h"

/* Reads all the fields of one record, which last only for the call. */
typedef void record_reader(void *context, struct reader *record);

/*
 * Passes each record to `read`. Makes the file if it is missing. Returns a descriptor for
 * journal_append(), or -1. Only one process at a time may open a journal with `will_append`.
 */
MUST_CHECK int journal_open(int root, const char *path, const char *format, bool will_append,
                            record_reader *read, void *context, struct error *error);
MUST_CHECK bool journal_append(int journal, struct slice record, struct error *error);
