#include "sandbox/workspace/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/workspace/tree.h"

#define JOURNAL_LIMIT (BUFFER_LIMIT / 2)

/* `whole` is the length of the part that was not cut short. */
static bool read_records(struct slice bytes, struct slice header, record_reader *read,
                         void *context, size_t *whole, struct error *error)
{
    *whole = 0;
    if (bytes.length < header.length && slice_starts_with(header, bytes))
        return true;
    if (!slice_starts_with(bytes, header))
        return error_set(error, "another version of keyhole wrote it");
    for (struct reader rest = reader_of(slice_drop(bytes, header.length));;) {
        *whole = bytes.length - rest.rest.length;
        struct reader record = reader_of(reader_string(&rest));
        /* After a loss of power, the end of a file may read as zeros. */
        if (!record.rest.length)
            return true;
        read(context, &record);
        if (!reader_done(&record))
            return error_set(error, "it is damaged");
    }
}

int journal_open(int root, const char *path, const char *format, bool will_append,
                 record_reader *read, void *context, struct error *error)
{
    SCOPED(buffer_free) struct buffer header = {0};
    SCOPED(buffer_free) struct buffer bytes = {0};
    buffer_printf(&header, "%s\n", format);
    size_t whole = 0;
    int journal = path_open(root, path, O_RDWR | O_APPEND | O_CREAT);
    bool ok =
        (journal >= 0 || error_system(error, "cannot open it")) &&
        descriptor_read_all(journal, JOURNAL_LIMIT, &bytes, error) &&
        read_records(buffer_slice(&bytes), buffer_slice(&header), read, context, &whole, error);
    if (ok && will_append && whole < buffer_length(&bytes))
        ok = ftruncate(journal, (off_t)whole) == 0 || error_system(error, "cannot repair it");
    if (ok && will_append && !whole)
        ok = descriptor_write_all(journal, buffer_slice(&header), error);
    if (!ok) {
        error_format_context(error, "keyhole's record %s", path + 1);
        descriptor_close(&journal);
    }
    return journal;
}

bool journal_append(int journal, struct slice record, struct error *error)
{
    SCOPED(buffer_free) struct buffer bytes = {0};
    buffer_put_string(&bytes, record);
    off_t end = lseek(journal, 0, SEEK_END);
    bool ok = (size_t)end + buffer_length(&bytes) <= JOURNAL_LIMIT
                  ? descriptor_write_all(journal, buffer_slice(&bytes), error)
                  : error_set(error, "there are too many changes");
    /* Half a record, left by a full disk, would swallow the next. */
    if (!ok && ftruncate(journal, end) < 0)
        fatal("cannot repair a record in the state folder");
    return ok || error_wrap(error, "cannot keep a record in the state folder");
}
