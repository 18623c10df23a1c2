#include "supervisor/audit_log.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/reader.h"
#include "lib/net/stream.h"
#include "supervisor/floods.h"

enum {
    RECORD_LIMIT = 64 * 1024,
    JSON_GROWTH = 3,                  /* a usual line is under so many times its record */
    PENDING_LIMIT = 4 * 1024 * 1024,  /* above this, records wait in the child processes */
    CLOSING_LIMIT = 64 * 1024 * 1024, /* they cannot while stopping, so refusals are counted */
    RETRY = 100,                      /* milliseconds */
    TIMEOUT = 1000,                   /* for a pipe whose reader is slow */
};

struct audit_log {
    struct loop *loop;
    struct audit_file *file;
    struct audit_log_owner owner;
    struct list feeds;
    struct buffer pending;
    struct floods floods;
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

static void set_problem(struct audit_log *log, const char *problem)
{
    bool changed = (problem == NULL) != (log->problem == NULL);
    log->problem = problem;
    if (changed)
        log->owner.on_state(log->owner.context, problem);
}

static void write_pending(struct audit_log *log)
{
    size_t done = 0;
    watch_stop(&log->writable);
    ssize_t count = audit_file_write(log->file, buffer_slice(&log->pending), &done);
    int cause = count < 0 ? errno : 0;
    if (count > 0)
        log->stuck_since = 0;
    buffer_consume(&log->pending, done);
    buffer_shrink(&log->pending);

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
        else if (clock_now() - log->stuck_since > TIMEOUT)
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

static void on_counted(struct floods *floods)
{
    write_pending(CONTAINER_OF(floods, struct audit_log, floods));
}

/* False if the feed holds something that is not a record. */
static bool read_records(struct feed *feed)
{
    struct audit_log *log = feed->log;
    struct buffer *input = &feed->stream->input;
    buffer_reserve(&log->pending, JSON_GROWTH * buffer_length(input));
    for (;;) {
        struct reader reader = reader_of(buffer_slice(input));
        uint32_t length = reader_u32(&reader);
        struct slice encoded = reader_bytes(&reader, length);
        if (reader.failed)
            return length <= RECORD_LIMIT;

        struct audit_record record;
        if (!audit_record_decode(encoded, &record) ||
            (record.secrets.length + record.scrubbed.length + record.captured.length > 0 &&
             !feed->from_broker))
            return false;
        bool has_room = !record.is_unlisted && buffer_length(&log->pending) < CLOSING_LIMIT;
        if (record.lost || (!record.allowed && !has_room))
            floods_count(&log->floods, &record);
        else
            floods_write(&log->floods, &record, log->file->rotates ? log->file->changes + 1 : 0);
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

void audit_log_start(struct audit_log *log, const char *sandbox, const char *policy_path,
                     bool is_learning)
{
    audit_start_write_json(slice_of(sandbox), slice_of(policy_path), is_learning, &log->pending);
    write_pending(log);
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

bool audit_log_try_action(struct audit_log *log, const struct audit_action *action,
                          struct error *error)
{
    size_t before = buffer_length(&log->pending);
    audit_action_write_json(action, &log->pending);
    size_t size = buffer_length(&log->pending) - before;
    write_pending(log);
    /* A full disk takes what fits, and says so only to the next write. */
    if (!log->problem && buffer_length(&log->pending))
        write_pending(log);
    if (!log->problem)
        return true;
    size_t pending = buffer_length(&log->pending);
    if (pending >= log->file->begun + size)
        buffer_truncate(&log->pending, pending - size);
    return error_set(error, "%s", log->problem);
}

const char *audit_log_problem(const struct audit_log *log)
{
    return log->problem;
}

struct audit_log *audit_log_new(struct loop *loop, struct audit_file *file,
                                struct audit_log_owner owner)
{
    struct audit_log *log = allocate(sizeof *log);
    log->loop = loop;
    log->file = file;
    log->owner = owner;
    log->floods = (struct floods){.loop = loop, .lines = &log->pending, .on_counted = on_counted};
    floods_open(&log->floods);
    watch_init(&log->writable, loop, file->descriptor, WATCH_WRITE, on_writable);
    timer_init(&log->retry, loop, on_retry);
    return log;
}

bool audit_log_reopen(struct audit_log *log, struct error *error)
{
    watch_stop(&log->writable);
    bool reopened = audit_file_reopen(log->file, error);
    write_pending(log);
    return reopened;
}

void audit_log_begin_closing(struct audit_log *log)
{
    log->closing = true;
    write_pending(log);
}

bool audit_log_close(struct audit_log *log)
{
    audit_log_begin_closing(log);
    while (log->feeds.count)
        loop_turn(log->loop);
    floods_close(&log->floods);
    write_pending(log);
    while (buffer_length(&log->pending) && !log->problem)
        loop_turn(log->loop);

    bool complete = !log->lost && buffer_length(&log->pending) == 0;
    watch_stop(&log->writable);
    timer_cancel(&log->retry);
    buffer_free(&log->pending);
    free(log);
    return complete;
}
