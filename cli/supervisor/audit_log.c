#include "cli/supervisor/audit_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/reader.h"
#include "lib/net/stream.h"

enum {
    RECORD_LIMIT = 64 * 1024,
    PENDING_LIMIT = 4 * 1024 * 1024, /* above this, records wait in the roles */
    RETRY = 100,                     /* milliseconds */
    PATIENCE = 1000,                 /* for a pipe whose reader is slow */
};

struct audit_log {
    struct loop *loop;
    int descriptor;
    struct audit_log_owner owner;
    struct list feeds;
    struct buffer pending;
    struct watch writable;
    struct timer retry;
    uint64_t stuck_since; /* 0 while writes go through */
    const char *problem;
    bool closing;
    bool lost;
};

struct feed {
    struct link link;
    struct audit_log *log;
    struct stream *stream;
    bool from_broker;
};

/* A crash or a full disk may have torn the last line, and ours must not join it. */
static bool ends_mid_line(const char *path, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return false;
    int reader = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    char last = '\n';
    bool torn = reader >= 0 && pread(reader, &last, 1, status.st_size - 1) == 1 && last != '\n';
    descriptor_close(&reader);
    return torn;
}

int audit_log_open(const char *path, struct error *error)
{
    int descriptor =
        open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);
    if (descriptor < 0 || (ends_mid_line(path, descriptor) && write(descriptor, "\n", 1) != 1)) {
        error_format_system(error, "cannot open the audit log %s", path);
        descriptor_close(&descriptor);
    }
    return descriptor;
}

static void set_problem(struct audit_log *log, const char *problem)
{
    bool changed = (problem == NULL) != (log->problem == NULL);
    log->problem = problem;
    if (changed)
        log->owner.on_state(log->owner.context, problem);
}

static void write_pending(struct audit_log *log)
{
    struct slice text = buffer_slice(&log->pending);
    ssize_t count = text.length ? write(log->descriptor, text.data, text.length) : 0;
    int cause = count < 0 ? errno : 0;
    if (count > 0) {
        buffer_consume(&log->pending, (size_t)count);
        log->stuck_since = 0;
    }
    buffer_shrink(&log->pending);

    watch_stop(&log->writable);
    if (buffer_length(&log->pending) == 0) {
        timer_cancel(&log->retry);
        set_problem(log, NULL);
    } else {
        log->stuck_since = log->stuck_since ? log->stuck_since : clock_now();
        timer_set(&log->retry, cause ? RETRY : 0);
        if (cause == EAGAIN)
            watch_start(&log->writable);
        if (cause && cause != EAGAIN && cause != EINTR)
            set_problem(log, strerror(cause));
        else if (clock_now() - log->stuck_since > PATIENCE)
            set_problem(log, "its reader has stopped");
    }
    LIST_EACH (link, &log->feeds)
        stream_pause(CONTAINER_OF(link, struct feed, link)->stream,
                     !log->closing && buffer_length(&log->pending) > PENDING_LIMIT);
}

static void on_retry(struct timer *timer)
{
    write_pending(CONTAINER_OF(timer, struct audit_log, retry));
}

static void on_writable(struct watch *watch)
{
    write_pending(CONTAINER_OF(watch, struct audit_log, writable));
}

/* False if the feed holds something that is not a record. */
static bool read_records(struct feed *feed)
{
    struct audit_log *log = feed->log;
    struct buffer *input = &feed->stream->input;
    for (;;) {
        struct reader reader = reader_of(buffer_slice(input));
        uint32_t length = reader_u32(&reader);
        struct slice encoded = reader_bytes(&reader, length);
        if (reader.failed)
            return length <= RECORD_LIMIT;

        struct audit_record record;
        if (!audit_record_decode(encoded, &record) ||
            (record.secrets.length + record.scrubbed.length > 0 && !feed->from_broker))
            return false;
        audit_record_write_json(&record, &log->pending);
        if (!record.lost)
            log->owner.on_record(log->owner.context, &record);
        buffer_consume(input, sizeof length + length);
    }
}

static void on_feed(void *owner)
{
    struct feed *feed = owner;
    struct audit_log *log = feed->log;
    /* A worker whose feed has been closed refuses every request. */
    bool valid = read_records(feed);
    log->lost |= !valid;
    if (!valid || feed->stream->status != STREAM_OPEN) {
        stream_close(feed->stream, STREAM_DROP);
        list_remove(&feed->link);
        free(feed);
    }
    write_pending(log);
}

void audit_log_add_feed(struct audit_log *log, int descriptor, bool from_broker)
{
    struct feed *feed = allocate(sizeof *feed);
    feed->log = log;
    feed->from_broker = from_broker;
    feed->stream = stream_new(log->loop, descriptor, NULL);
    list_append(&log->feeds, &feed->link);
    stream_own(feed->stream, on_feed, feed);
}

void audit_log_event(struct audit_log *log, const char *event, const char *sandbox,
                     const char *detail)
{
    audit_event_write_json(event, slice_of(sandbox), slice_of(detail), &log->pending);
    write_pending(log);
}

void audit_log_action(struct audit_log *log, const struct audit_action *action)
{
    audit_action_write_json(action, &log->pending);
    write_pending(log);
}

const char *audit_log_problem(const struct audit_log *log)
{
    return log->problem;
}

struct audit_log *audit_log_new(struct loop *loop, int descriptor, struct audit_log_owner owner)
{
    struct audit_log *log = allocate(sizeof *log);
    log->loop = loop;
    log->descriptor = descriptor;
    log->owner = owner;
    watch_init(&log->writable, loop, descriptor, WATCH_WRITE, on_writable);
    timer_init(&log->retry, loop, on_retry);
    return log;
}

bool audit_log_close(struct audit_log *log)
{
    log->closing = true;
    write_pending(log);
    while (log->feeds.count || (buffer_length(&log->pending) && !log->problem))
        loop_turn(log->loop);

    bool complete = !log->lost && buffer_length(&log->pending) == 0;
    watch_stop(&log->writable);
    timer_cancel(&log->retry);
    buffer_free(&log->pending);
    free(log);
    return complete;
}
