#include "cli/log/source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ipc/audit_files.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

enum {
    LINE_LIMIT = 256 * 1024, /* above a record whose every text is full and escaped */
    READ_SIZE = 64 * 1024,
    MARK_SIZE = 512,
    LOOK_INTERVAL = 100, /* milliseconds */
};

struct file {
    int descriptor;
    char *name;
    struct stat status;
};

struct source {
    struct source_options options;
    struct file current;                    /* its descriptor is -1 while there is no log yet */
    struct file later[AUDIT_OLD_FILES + 1]; /* the newest first */
    size_t later_count;

    struct buffer input;
    bool skipping; /* the rest of a long line */
    uint64_t line_number;
    off_t offset;
    struct buffer mark; /* the last bytes read */
};

static void close_file(struct file *file)
{
    descriptor_close(&file->descriptor);
    free(file->name);
    file->name = NULL;
}

static bool is_stream(const struct source *source)
{
    return source->current.descriptor >= 0 && !S_ISREG(source->current.status.st_mode);
}

static bool is_queued(const struct source *source, const struct file *file)
{
    for (size_t i = 0; i < source->later_count; i++) {
        if (same_file(&source->later[i].status, &file->status))
            return true;
    }
    return false;
}

/* The current file itself may have been removed, and then only the times tell. */
static bool was_read(const struct source *source, const struct file *file, unsigned age)
{
    struct stat current;
    if (source->current.descriptor < 0 || fstat(source->current.descriptor, &current) < 0)
        return false;
    struct timespec a = file->status.st_mtim;
    struct timespec b = current.st_mtim;
    bool older = a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
    return same_file(&current, &file->status) || (age > 0 && older);
}

static bool open_file(const char *path, unsigned age, struct file *file)
{
    file->name = age ? format_string("%s.%u", path, age) : copy_string(path);
    file->descriptor = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                              : open(file->name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return file->descriptor >= 0 && fstat(file->descriptor, &file->status) == 0;
}

/*
 * Opens the files that are newer than the current one. A rotation moves files the way this loop
 * goes, so it may meet one twice but misses none.
 */
static bool queue_files(struct source *source, struct error *error)
{
    bool fine = true;
    bool done = false;
    unsigned oldest = source->options.rotated ? AUDIT_OLD_FILES : 0;
    for (unsigned age = 0; age <= oldest && fine && !done; age++) {
        struct file file = {0};
        if (!open_file(source->options.path, age, &file)) {
            if (errno != ENOENT || (!source->options.rotated && source->current.descriptor < 0))
                fine = error_system(error, "cannot read %s", file.name);
        } else if (was_read(source, &file, age)) {
            done = true;
        } else if (!is_queued(source, &file)) {
            source->later[source->later_count++] = file;
            continue;
        }
        close_file(&file);
    }
    return fine;
}

static void start_over(struct source *source)
{
    buffer_clear(&source->input);
    buffer_clear(&source->mark);
    source->skipping = false;
    source->line_number = 0;
    source->offset = is_stream(source) ? 0 : lseek(source->current.descriptor, 0, SEEK_CUR);
}

/* A truncated file may have grown back since the last look, so its size would not tell. */
static bool was_truncated(const struct source *source)
{
    struct slice mark = buffer_slice(&source->mark);
    char found[MARK_SIZE];
    if (!source->options.follow || is_stream(source) || !mark.length)
        return false;
    ssize_t count =
        pread(source->current.descriptor, found, mark.length, source->offset - (off_t)mark.length);
    return count >= 0 && !slice_equal(mark, slice_bytes(found, (size_t)count));
}

/* Writers go on with a renamed file until they reopen the log, so an empty successor is none. */
static bool has_successor(const struct source *source)
{
    struct stat status;
    return strcmp(source->options.path, "-") != 0 && stat(source->options.path, &status) == 0 &&
           status.st_size > 0 &&
           (source->current.descriptor < 0 || !same_file(&status, &source->current.status));
}

/* As read(2). */
static ssize_t read_more(struct source *source)
{
    if (source->current.descriptor < 0)
        return 0;
    if (was_truncated(source) && lseek(source->current.descriptor, 0, SEEK_SET) == 0) {
        report("%s was truncated; reading it from its start", source->current.name);
        start_over(source);
    }
    struct pollfd ready = {source->current.descriptor, POLLIN, 0};
    if (is_stream(source) && poll(&ready, 1, 0) == 0) {
        errno = EAGAIN;
        return -1;
    }

    char *room = buffer_reserve(&source->input, READ_SIZE);
    ssize_t count = read(source->current.descriptor, room, READ_SIZE);
    if (count > 0) {
        size_t kept = size_min((size_t)count, MARK_SIZE);
        buffer_commit(&source->input, (size_t)count);
        buffer_append(&source->mark, slice_bytes(room + count - kept, kept));
        buffer_consume(&source->mark,
                       size_max(buffer_length(&source->mark), MARK_SIZE) - MARK_SIZE);
        source->offset += count;
    }
    return count;
}

/* Takes the first `length` bytes as a line, and its newline if it has one. */
static enum source_result take_line(struct source *source, size_t length, struct slice *line)
{
    struct slice text = buffer_slice(&source->input);
    bool too_long = source->skipping || length > LINE_LIMIT;
    *line = slice_take(text, length);
    buffer_consume(&source->input, size_min(length + 1, text.length));
    source->skipping = false;
    source->line_number++;
    return too_long ? SOURCE_LONG_LINE : length < text.length ? SOURCE_LINE : SOURCE_LAST_LINE;
}

enum source_result source_next(struct source *source, struct slice *line, struct error *error)
{
    for (;;) {
        struct slice text = buffer_slice(&source->input);
        size_t length = slice_find(text, '\n');
        if (length < text.length)
            return take_line(source, length, line);
        if (length > LINE_LIMIT) {
            source->skipping = true;
            buffer_clear(&source->input);
        }

        ssize_t count = read_more(source);
        if (count > 0)
            continue;
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            return SOURCE_IDLE;
        if (count < 0) {
            error_format_system(error, "cannot read %s", source->current.name);
            return SOURCE_FAILED;
        }

        if (source->options.follow && !is_stream(source) && !source->later_count) {
            if (has_successor(source) && !queue_files(source, error))
                return SOURCE_FAILED;
            if (!source->later_count)
                return SOURCE_IDLE;
            continue; /* for what was written to this file in the meantime */
        }
        if (buffer_length(&source->input) || source->skipping)
            return take_line(source, buffer_length(&source->input), line);
        if (!source->later_count)
            return SOURCE_END;
        close_file(&source->current);
        source->current = source->later[--source->later_count];
        start_over(source);
    }
}

bool source_wait(const struct source *source)
{
    struct pollfd watched[] = {{STDOUT_FILENO, 0, 0}, {source->current.descriptor, POLLIN, 0}};
    (void)(is_stream(source) ? poll(watched, 2, -1) : poll(watched, 1, LOOK_INTERVAL));
    return watched[0].revents == 0;
}

const char *source_name(const struct source *source)
{
    return strcmp(source->options.path, "-") == 0 ? "standard input" : source->current.name;
}

uint64_t source_line_number(const struct source *source)
{
    return source->line_number;
}

struct source *source_open(struct source_options options, struct error *error)
{
    struct source *source = allocate(sizeof *source);
    source->options = options;
    source->current.descriptor = -1;
    if (!queue_files(source, error)) {
        source_close(source);
        return NULL;
    }
    if (!source->later_count)
        report("nothing has been logged to %s yet", options.path);
    return source;
}

void source_close(struct source *source)
{
    if (!source)
        return;
    close_file(&source->current);
    for (size_t i = 0; i < source->later_count; i++)
        close_file(&source->later[i]);
    buffer_free(&source->input);
    buffer_free(&source->mark);
    free(source);
}
