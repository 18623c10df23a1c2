#include "lib/net/stream.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "lib/net/outer_tls.h"

enum {
    READ_SIZE = LOOP_SCRATCH_SIZE,
    CONGESTION = 160 * 1024,
    LARGE_PIECE = 8 * 1024, /* is worth a record or a system call of its own, to save a copy */
    UNREAD_LIMIT = 4 * 1024 * 1024,
    LINGER_SILENCE = 2000,
    LINGER_LIMIT = 30 * 1000,
    FLUSH_SILENCE = 60 * 1000,
};

/* OpenSSL reads from the slice that we have just received, and writes to `sealed`. */

static int bio_read(BIO *bio, char *data, size_t size, size_t *count)
{
    struct stream *stream = BIO_get_data(bio);
    struct slice bytes = slice_take(stream->ciphertext, size);
    BIO_clear_retry_flags(bio);
    *count = bytes.length;
    if (bytes.length == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(data, bytes.data, bytes.length);
    stream->ciphertext = slice_drop(stream->ciphertext, bytes.length);
    return 1;
}

static int bio_write(BIO *bio, const char *data, size_t size, size_t *count)
{
    struct stream *stream = BIO_get_data(bio);
    buffer_append(&stream->sealed, slice_bytes(data, size));
    *count = size;
    return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *bio_method;

static void make_bio_method(void)
{
    bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
    REQUIRE(bio_method && BIO_meth_set_read_ex(bio_method, bio_read) &&
            BIO_meth_set_write_ex(bio_method, bio_write) &&
            BIO_meth_set_ctrl(bio_method, bio_control));
}

static void end_input(struct stream *stream, enum stream_status status, const char *problem)
{
    if (stream->status == STREAM_OPEN) {
        stream->status = status;
        stream->problem = problem;
    }
    watch_stop(&stream->readable);
}

static void note_tls_result(struct stream *stream, int result)
{
    int kind = SSL_get_error(stream->tls, result);
    if (kind == SSL_ERROR_WANT_READ)
        return;
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    if (!stream->tls_error)
        stream->tls_error = ERR_peek_error();
    ERR_clear_error();
    end_input(stream, kind == SSL_ERROR_ZERO_RETURN ? STREAM_ENDED : STREAM_BROKEN,
              reason ? reason : "TLS failed");
}

/*
 * OpenSSL decrypts each record in one buffer, which it wipes twice, frees and allocates again.
 * While another record is sure to follow in the same call, all that is left to a later one.
 */
static int read_early_record(SSL *tls, char *plain, size_t room, size_t *count)
{
    uint64_t wiping = SSL_get_options(tls) & SSL_OP_CLEANSE_PLAINTEXT;
    long releasing = SSL_get_mode(tls) & (long)SSL_MODE_RELEASE_BUFFERS;
    SSL_clear_options(tls, wiping);
    SSL_clear_mode(tls, releasing);
    int result = SSL_read_ex(tls, plain, room, count);
    SSL_set_options(tls, wiping);
    SSL_set_mode(tls, releasing);
    return result;
}

static int read_record(struct stream *stream, size_t room, size_t *count)
{
    char *plain = buffer_reserve(&stream->input, room);
    /* From 3.2, OpenSSL frees the buffer whatever SSL_clear_mode() says, so it must wipe it. */
    bool can_postpone = OPENSSL_version_major() == 3 && OPENSSL_version_minor() < 2;
    if (can_postpone && stream->ciphertext.length >= 2 * (size_t)SSL3_RT_MAX_PACKET_SIZE)
        return read_early_record(stream->tls, plain, room, count);
    return SSL_read_ex(stream->tls, plain, room, count);
}

/* OpenSSL keeps a partial record itself, so none of `ciphertext` is needed afterwards. */
static void decrypt(struct stream *stream, struct slice ciphertext)
{
    size_t unsent = buffer_length(&stream->sealed);
    stream->ciphertext = ciphertext;
    int result = SSL_is_init_finished(stream->tls) ? 1 : SSL_do_handshake(stream->tls);
    size_t room = ciphertext.length;
    /* A record that the last read began comes on top, and growing would copy all before it. */
    if (room > LARGE_PIECE)
        room += SSL3_RT_MAX_PLAIN_LENGTH;
    while (result == 1 && (stream->ciphertext.length || SSL_pending(stream->tls))) {
        size_t count = 0;
        room = size_max(room, size_max((size_t)SSL_pending(stream->tls), 1));
        result = read_record(stream, room, &count);
        buffer_commit(&stream->input, count);
        room = stream->ciphertext.length;
    }
    if (result != 1)
        note_tls_result(stream, result);
    stream->ciphertext = (struct slice){0};

    if (buffer_length(&stream->sealed) == unsent)
        return;
    task_schedule(stream->loop, &stream->flush);
    /* What TLS itself says is outside flow control, so a peer could provoke it and never read. */
    if (buffer_length(&stream->sealed) > UNREAD_LIMIT)
        end_input(stream, STREAM_BROKEN, "the peer does not read");
}

/* The number of bytes read, or 0 with the status updated. */
static size_t receive(struct stream *stream, char *room)
{
    size_t size = stream->read_limit ? size_min(stream->read_limit, READ_SIZE) : READ_SIZE;
    ssize_t count = stream->outer_tls ? outer_tls_receive(stream->outer_tls, room, READ_SIZE)
                                      : recv(stream->descriptor, room, size, 0);
    if (count > 0)
        return (size_t)count;
    stream->was_reset |= count < 0 && errno != EAGAIN && errno != EINTR;
    if (stream->was_reset)
        end_input(stream, STREAM_BROKEN, "the connection was reset");
    else if (count == 0)
        end_input(stream, stream->tls ? STREAM_BROKEN : STREAM_ENDED, "the connection was closed");
    return 0;
}

static void tell_owner(struct stream *stream)
{
    task_cancel(&stream->wake);
    if (stream->notify)
        stream->notify(stream->owner);
    buffer_shrink(&stream->input);
}

/* Closing a socket with unread input resets it, and the peer may then lose our last words. */
static void linger(struct stream *stream)
{
    buffer_free(&stream->input);
    if (stream_backlog(stream) > 0) {
        timer_set(&stream->timer, FLUSH_SILENCE);
        return;
    }
    if (!stream->shut_down) {
        if (stream->finishes_outer_tls && !stream->write_failed &&
            !outer_tls_finish(stream->outer_tls)) {
            watch_start(&stream->writable);
            timer_set(&stream->timer, FLUSH_SILENCE);
            return;
        }
        stream->shut_down = true;
        stream->linger_until = clock_now() + LINGER_LIMIT;
        (void)shutdown(stream->descriptor, SHUT_WR);
    }
    if (stream->status != STREAM_OPEN || clock_now() > stream->linger_until)
        task_schedule(stream->loop, &stream->release);
    else
        timer_set(&stream->timer, LINGER_SILENCE);
}

static void on_readable(struct watch *watch)
{
    struct stream *stream = CONTAINER_OF(watch, struct stream, readable);
    if (stream->tls) {
        char *room = loop_scratch(stream->loop);
        size_t count = receive(stream, room);
        if (count && !stream->closed)
            decrypt(stream, slice_bytes(room, count));
    } else {
        buffer_commit(&stream->input, receive(stream, buffer_reserve(&stream->input, READ_SIZE)));
    }

    if (!stream->closed)
        tell_owner(stream);
    else if (stream->shut_down)
        linger(stream);
    else
        buffer_free(&stream->input);
}

static void fail_output(struct stream *stream)
{
    if (!stream->write_failed && !stream->closed)
        stream_wake(stream);
    stream->write_failed = true;
    buffer_free(&stream->output);
    buffer_free(&stream->sealed);
}

static void reset_on_close(struct stream *stream)
{
    struct linger reset = {.l_onoff = 1, .l_linger = 0};
    (void)setsockopt(stream->descriptor, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    /* A flush may be due in this turn, and must not end with a FIN. */
    stream->shut_down = true;
}

static void charge_lease(struct stream *stream)
{
    size_t bytes = stream_backlog(stream) + stream->queued;
    if (!stream->lease || charge_try(&stream->lease->unsent, bytes, BUDGET_KEEP))
        return;
    reset_on_close(stream);
    fail_output(stream);
    end_input(stream, STREAM_BROKEN, "the peer does not read");
    stream->queued = 0;
    charge_set(&stream->lease->unsent, 0);
}

void stream_note_queued(struct stream *stream, size_t bytes)
{
    if (bytes == stream->queued)
        return;
    stream->queued = bytes;
    /* The backlog is charged once the socket has had its chance to take it. */
    task_schedule(stream->loop, &stream->flush);
}

bool stream_is_short_of_memory(const struct stream *stream)
{
    return stream->lease && !charge_has_room(&stream->lease->unsent, 0, BUDGET_BUFFER);
}

static bool has_drained(const struct stream *stream)
{
    size_t backlog = stream_backlog(stream);
    return backlog == 0 || (backlog < CONGESTION / 2 && !stream_is_short_of_memory(stream));
}

static void seal(struct stream *stream, struct slice plain)
{
    if (plain.length == 0)
        return;
    /* One allocation for all the records: each adds well under 1/128 to a full one. */
    buffer_reserve(&stream->sealed, plain.length + plain.length / 128 + 128);
    size_t count = 0;
    if (!SSL_write_ex(stream->tls, plain.data, plain.length, &count)) {
        ERR_clear_error();
        fail_output(stream);
    }
}

static void encrypt(struct stream *stream)
{
    seal(stream, buffer_slice(&stream->output));
    buffer_free(&stream->output);
}

static ssize_t transmit(struct stream *stream, struct slice bytes)
{
    return stream->outer_tls ? outer_tls_send(stream->outer_tls, bytes)
                             : send(stream->descriptor, bytes.data, bytes.length, MSG_NOSIGNAL);
}

/* What anybody on the network may read needs no wipe. */
static void free_sealed(struct stream *stream)
{
    free(stream->sealed.data);
    stream->sealed = (struct buffer){0};
}

static void flush(struct stream *stream)
{
    if (stream->write_failed)
        fail_output(stream);
    if (stream->tls)
        encrypt(stream);

    struct buffer *pending = stream->tls ? &stream->sealed : &stream->output;
    struct slice bytes = buffer_slice(pending);
    ssize_t count = bytes.length ? transmit(stream, bytes) : 0;
    if (count >= 0)
        buffer_consume(pending, (size_t)count);
    else if (errno != EAGAIN && errno != EINTR)
        fail_output(stream);
    charge_lease(stream);

    if (buffer_length(pending)) {
        watch_start(&stream->writable);
    } else {
        watch_stop(&stream->writable);
        buffer_free(&stream->output);
        free_sealed(stream);
    }

    if (stream->closed) {
        linger(stream);
    } else if (stream->congested && has_drained(stream)) {
        stream->congested = false;
        stream_wake(stream);
    }
}

static void on_flush(struct task *task)
{
    flush(CONTAINER_OF(task, struct stream, flush));
}

static void on_writable(struct watch *watch)
{
    struct stream *stream = CONTAINER_OF(watch, struct stream, writable);
    task_schedule(stream->loop, &stream->flush);
}

static void on_wake(struct task *task)
{
    tell_owner(CONTAINER_OF(task, struct stream, wake));
}

static void on_timeout(struct timer *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, timer);
    stream->timed_out = true;
    task_schedule(stream->loop, stream->closed ? &stream->release : &stream->wake);
}

static void on_release(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, release);
    watch_stop(&stream->readable);
    watch_stop(&stream->writable);
    timer_cancel(&stream->timer);
    task_cancel(&stream->wake);
    task_cancel(&stream->flush);
    SSL_free(stream->tls);
    SSL_free(stream->outer_tls);
    descriptor_close(&stream->descriptor);
    buffer_free(&stream->input);
    buffer_free(&stream->output);
    buffer_free(&stream->sealed);
    if (stream->tally)
        --*stream->tally;
    if (stream->lease)
        stream->lease->end(stream->lease);
    free(stream);
}

struct stream *stream_new(struct loop *loop, int descriptor, size_t *tally)
{
    struct stream *stream = allocate(sizeof *stream);
    stream->loop = loop;
    stream->descriptor = descriptor;
    stream->wake.run = on_wake;
    stream->flush.run = on_flush;
    stream->release.run = on_release;
    stream->tally = tally;
    if (tally)
        ++*tally;
    watch_init(&stream->readable, loop, descriptor, WATCH_READ, on_readable);
    watch_init(&stream->writable, loop, descriptor, WATCH_WRITE, on_writable);
    timer_init(&stream->timer, loop, on_timeout);
    return stream;
}

void stream_own(struct stream *stream, void (*notify)(void *owner), void *owner)
{
    stream->notify = notify;
    stream->owner = owner;
    stream_pause(stream, false);
}

void stream_close(struct stream *stream, enum stream_closing how)
{
    if (!stream)
        return;
    REQUIRE(!stream->closed);
    stream->closed = true;
    stream->notify = NULL;

    stream->queued = 0;
    if (how == STREAM_RESET)
        reset_on_close(stream);
    if (how == STREAM_DROP || how == STREAM_RESET) {
        task_schedule(stream->loop, &stream->release);
        return;
    }
    stream->finishes_outer_tls = how == STREAM_FINISH && stream->outer_tls;
    if (how == STREAM_FINISH && stream_tls_is_ready(stream)) {
        encrypt(stream);
        if (SSL_shutdown(stream->tls) < 0)
            ERR_clear_error();
    }
    stream_pause(stream, false);
    task_schedule(stream->loop, &stream->flush);
}

int stream_detach(struct stream *stream, struct buffer *received, struct buffer *unsent,
                  SSL **outer_tls)
{
    REQUIRE(!stream->tls);
    int descriptor = stream->descriptor;
    watch_stop(&stream->readable);
    watch_stop(&stream->writable);
    task_cancel(&stream->flush);
    stream->descriptor = -1;
    *outer_tls = stream->outer_tls;
    stream->outer_tls = NULL;
    *received = stream->input;
    *unsent = stream->output;
    stream->input = stream->output = (struct buffer){0};
    stream_close(stream, STREAM_DROP);
    return descriptor;
}

void stream_start_tls(struct stream *stream, SSL *tls)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_bio_method);
    BIO *bio = BIO_new(bio_method);
    REQUIRE(bio && !stream->tls);
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    stream->tls = tls;

    /* What was written before now, such as the answer to a CONNECT, goes out in the clear. */
    struct buffer received = stream->input;
    stream->input = (struct buffer){0};
    buffer_append(&stream->sealed, buffer_slice(&stream->output));
    buffer_free(&stream->output);
    decrypt(stream, buffer_slice(&received));
    buffer_free(&received);
}

bool stream_tls_is_ready(const struct stream *stream)
{
    return stream->tls && SSL_is_init_finished(stream->tls);
}

struct buffer *stream_output(struct stream *stream)
{
    task_schedule(stream->loop, &stream->flush);
    return &stream->output;
}

/* Sends `output` and then `bytes` in one call, and gives the rest. A flush will meet any error. */
static struct slice send_behind_output(struct stream *stream, struct slice bytes)
{
    struct slice first = buffer_slice(&stream->output);
    struct iovec parts[] = {{(void *)first.data, first.length}, {(void *)bytes.data, bytes.length}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    ssize_t count = sendmsg(stream->descriptor, &message, MSG_NOSIGNAL);
    if (count < 0)
        return bytes;
    size_t of_first = size_min((size_t)count, first.length);
    buffer_consume(&stream->output, of_first);
    return slice_drop(bytes, (size_t)count - of_first);
}

void stream_write(struct stream *stream, struct slice bytes)
{
    struct buffer *output = stream_output(stream);
    if (bytes.length < LARGE_PIECE || stream->write_failed) {
        buffer_append(output, bytes);
    } else if (stream_tls_is_ready(stream)) {
        /* The rest of one read is likely to follow, and growing would copy all before it. */
        if (buffer_length(&stream->sealed) == 0)
            buffer_reserve(&stream->sealed, READ_SIZE + READ_SIZE / 8);
        encrypt(stream);
        seal(stream, bytes);
    } else {
        bool is_direct = !stream->tls && !stream->outer_tls && !stream->writable.started;
        buffer_append(output, is_direct ? send_behind_output(stream, bytes) : bytes);
    }
    /* One read can make a long backlog, which is no reason to pause for a peer that keeps up. */
    if (stream_backlog(stream) > CONGESTION && !stream->writable.started)
        flush(stream);
}

size_t stream_backlog(const struct stream *stream)
{
    return buffer_length(&stream->output) + buffer_length(&stream->sealed);
}

/* A peer that closes with bytes unread, or gets some afterwards, resets the connection. */
bool stream_was_read(const struct stream *stream)
{
    struct tcp_info tcp;
    if (stream->write_failed || stream_backlog(stream) > 0)
        return false;
    /* On a Unix socket, there is no more to be learnt. */
    if (getsockopt(stream->descriptor, IPPROTO_TCP, TCP_INFO, &tcp, &(socklen_t){sizeof tcp}) < 0)
        return !stream->was_reset;
    return tcp.tcpi_state == TCP_CLOSE_WAIT && tcp.tcpi_unacked == 0;
}

bool stream_is_congested(struct stream *stream)
{
    if (stream_backlog(stream) > CONGESTION ||
        (stream->writable.started && stream_backlog(stream) && stream_is_short_of_memory(stream)))
        stream->congested = true;
    return stream->congested;
}

void stream_pause(struct stream *stream, bool paused)
{
    if (paused || stream->status != STREAM_OPEN)
        watch_stop(&stream->readable);
    else
        watch_start(&stream->readable);
}

void stream_wake(struct stream *stream)
{
    task_schedule(stream->loop, &stream->wake);
}

void stream_set_timeout(struct stream *stream, uint64_t milliseconds)
{
    stream->timed_out = false;
    timer_set(&stream->timer, milliseconds);
}

bool stream_is_quiet(const struct stream *stream)
{
    char byte = 0;
    return recv(stream->descriptor, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN;
}
