#include "sandbox/guest/mux.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/reader.h"

enum {
    CHUNK_SIZE = 64 * 1024,
    WINDOW = 4 * CHUNK_SIZE,
    OVERDRAFT = 1024 * 1024, /* for mux_drain(): the default of fs.pipe-max-size */
    /* Of a frame, and of what the other end has left unread. It is more than exec can carry. */
    BACKLOG_LIMIT = 16 * 1024 * 1024,
};

#define STREAM_OF(each) CONTAINER_OF(each, struct mux_stream, link)

struct mux mux_of(int descriptor, bool (*on_frame)(struct mux *mux, const struct frame *frame))
{
    REQUIRE(fcntl(descriptor, F_SETFL, O_NONBLOCK) == 0);
    return (struct mux){.descriptor = descriptor, .on_frame = on_frame};
}

void mux_send(struct mux *mux, struct frame frame)
{
    buffer_put_u8(&mux->output, (uint8_t)frame.kind);
    buffer_put_u32(&mux->output, frame.stream);
    buffer_put_u32(&mux->output, frame.value);
    buffer_put_string(&mux->output, frame.bytes);
}

void mux_add(struct mux *mux, uint32_t id, int source, int target)
{
    struct mux_stream *stream = allocate(sizeof *stream);
    *stream = (struct mux_stream){.source = source, .target = target, .id = id, .credit = WINDOW};
    /* The caller's streams may block, but a writable pipe always takes this much. */
    stream->write_limit = target >= 0 && fcntl(target, F_GETFL) & O_NONBLOCK ? WINDOW : PIPE_BUF;
    list_append(&mux->streams, &stream->link);
}

void mux_add_socket(struct mux *mux, uint32_t id, int socket)
{
    mux_add(mux, id, socket, socket);
    STREAM_OF(mux->streams.last)->is_socket = true;
}

struct mux_stream *mux_find(const struct mux *mux, uint32_t id)
{
    LIST_EACH (each, &mux->streams) {
        if (STREAM_OF(each)->id == id)
            return STREAM_OF(each);
    }
    return NULL;
}

static void close_side(struct mux_stream *stream, int *side)
{
    if (stream->source == stream->target)
        *side = -1;
    descriptor_close(side);
}

static bool is_temporary(ssize_t result)
{
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

static bool read_source(struct mux *mux, struct mux_stream *stream, int64_t allowance)
{
    static char chunk[CHUNK_SIZE];
    if (stream->source < 0 || allowance <= 0)
        return false;
    ssize_t count = read(stream->source, chunk, size_min(sizeof chunk, (size_t)allowance));
    if (count > 0) {
        stream->credit -= count;
        mux_send(mux, (struct frame){FRAME_DATA, stream->id, 0, slice_bytes(chunk, (size_t)count)});
    } else if (!is_temporary(count)) {
        mux_send(mux, (struct frame){FRAME_END, stream->id, .value = count < 0});
        close_side(stream, &stream->source);
        stream->has_ended |= count < 0 && stream->is_socket;
    }
    return count > 0;
}

static void write_target(struct mux *mux, struct mux_stream *stream)
{
    struct slice bytes = slice_take(buffer_slice(&stream->pending), stream->write_limit);
    ssize_t count = write(stream->target, bytes.data, bytes.length);
    if (count > 0) {
        buffer_consume(&stream->pending, (size_t)count);
        mux_send(mux, (struct frame){FRAME_CREDIT, stream->id, .value = (uint32_t)count});
    } else if (!is_temporary(count)) {
        if (errno != EPIPE)
            mux->write_errno = errno;
        mux_send(mux, (struct frame){FRAME_UNREAD, .stream = stream->id});
        buffer_clear(&stream->pending);
        close_side(stream, &stream->target);
    }
}

/* Passes the other side's end on, once all that came before it has been written. */
static void settle(struct mux_stream *stream)
{
    if (stream->has_ended && !buffer_length(&stream->pending)) {
        if (stream->is_socket && stream->has_failed) {
            (void)setsockopt(stream->target, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                             sizeof(struct linger));
            close_side(stream, &stream->source);
        } else if (stream->is_socket && stream->target >= 0) {
            shutdown(stream->target, SHUT_WR);
        }
        close_side(stream, &stream->target);
    }
    if (stream->source < 0 && stream->target < 0) {
        list_remove(&stream->link);
        buffer_free(&stream->pending);
        free(stream);
    }
}

static void take_data(struct mux *mux, struct mux_stream *stream, struct slice bytes)
{
    if (!mux->keeps) {
        buffer_append(&stream->pending, bytes);
        return;
    }
    for (size_t i = 0; i < bytes.length; i++) {
        if (mux->keeps(mux, bytes.data[i]))
            buffer_put_u8(&stream->pending, (uint8_t)bytes.data[i]);
        else
            mux_send(mux, (struct frame){FRAME_CREDIT, stream->id, .value = 1});
    }
}

static bool take_frame(struct mux *mux, const struct frame *frame)
{
    if (frame->kind > FRAME_UNREAD)
        return mux->on_frame(mux, frame);
    struct mux_stream *stream = mux_find(mux, frame->stream);
    if (!stream)
        return true;
    if (frame->kind == FRAME_DATA && stream->target >= 0) {
        take_data(mux, stream, frame->bytes);
    } else if (frame->kind == FRAME_CREDIT) {
        stream->credit += frame->value;
    } else if (frame->kind == FRAME_END) {
        stream->has_ended = true;
        stream->has_failed = frame->value;
    } else if (frame->kind == FRAME_UNREAD) {
        close_side(stream, &stream->source);
    }
    return stream->credit <= WINDOW && buffer_length(&stream->pending) <= WINDOW + OVERDRAFT;
}

static bool receive(struct mux *mux)
{
    ssize_t count = read(mux->descriptor, buffer_reserve(&mux->input, WINDOW), WINDOW);
    if (count <= 0)
        return is_temporary(count);
    buffer_commit(&mux->input, (size_t)count);
    for (;;) {
        struct reader reader = reader_of(buffer_slice(&mux->input));
        struct frame frame = {.kind = reader_u8(&reader)};
        frame.stream = reader_u32(&reader);
        frame.value = reader_u32(&reader);
        frame.bytes = reader_string(&reader);
        if (reader.failed)
            return buffer_length(&mux->input) < BACKLOG_LIMIT;
        if (frame.kind >= FRAME_KIND_COUNT || !take_frame(mux, &frame))
            return false;
        buffer_consume(&mux->input, buffer_length(&mux->input) - reader.rest.length);
    }
}

/* If the other end has gone, receive() finds that out, after its last frames. */
static bool flush(struct mux *mux)
{
    struct slice bytes = buffer_slice(&mux->output);
    ssize_t count = bytes.length ? write(mux->descriptor, bytes.data, bytes.length) : 0;
    if (!is_temporary(count))
        buffer_consume(&mux->output, count < 0 ? bytes.length : (size_t)count);
    return buffer_length(&mux->output) < BACKLOG_LIMIT;
}

static void fill_waits(const struct mux *mux, struct pollfd *waits)
{
    size_t backlog = buffer_length(&mux->output);
    int events = (mux->is_paused ? 0 : POLLIN) | (backlog ? POLLOUT : 0);
    *waits++ = (struct pollfd){mux->descriptor, (short)events, 0};
    LIST_EACH (each, &mux->streams) {
        struct mux_stream *stream = STREAM_OF(each);
        bool reads = !stream->is_paused && stream->credit > 0 && backlog < WINDOW;
        bool writes = buffer_length(&stream->pending);
        stream->waits = waits;
        *waits++ = (struct pollfd){reads ? stream->source : -1, POLLIN, 0};
        *waits++ = (struct pollfd){writes ? stream->target : -1, POLLOUT, 0};
    }
}

bool mux_turn(struct mux *mux, struct pollfd *others, size_t count, int timeout)
{
    size_t total = count + 1 + 2 * mux->streams.count;
    struct pollfd *waits = resize_array(NULL, total, sizeof *waits);
    for (size_t i = 0; i < count; i++)
        waits[i] = (struct pollfd){others[i].fd, others[i].events, 0};
    fill_waits(mux, waits + count);
    bool ok = poll(waits, total, timeout) >= 0 || errno == EINTR;
    for (size_t i = 0; i < count; i++)
        others[i].revents = waits[i].revents;

    LIST_EACH (each, &mux->streams) {
        struct mux_stream *stream = STREAM_OF(each);
        if (stream->waits[0].revents)
            read_source(mux, stream, stream->credit);
        if (stream->waits[1].revents)
            write_target(mux, stream);
    }
    ok = ok && (!(waits[count].revents & ~POLLOUT) || receive(mux)) && flush(mux);
    free(waits);
    LIST_EACH (each, &mux->streams)
        settle(STREAM_OF(each));
    if (!ok)
        descriptor_close(&mux->descriptor);
    return mux->descriptor >= 0;
}

void mux_drain(struct mux *mux)
{
    LIST_EACH (each, &mux->streams) {
        while (read_source(mux, STREAM_OF(each), STREAM_OF(each)->credit + OVERDRAFT))
            continue;
    }
}

bool mux_has_pending(const struct mux *mux)
{
    LIST_EACH (each, &mux->streams) {
        if (buffer_length(&STREAM_OF(each)->pending))
            return true;
    }
    return false;
}
