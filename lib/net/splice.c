#include "lib/net/splice.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/net/spare.h"

enum {
    STEP_SIZE = 1024 * 1024, /* the pipe's capacity is the real limit */
    STEPS_PER_TURN = 32,     /* so that a fast tunnel leaves time for other connections */
};

enum step {
    STEP_MOVED,
    STEP_WAIT,
    STEP_ENDED,
    STEP_BROKEN,
    STEP_NO_PIPE,
    STEP_STOPPED,
};

static enum step step_after(ssize_t count)
{
    if (count >= 0)
        return STEP_MOVED;
    return errno == EAGAIN || errno == EINTR ? STEP_WAIT : STEP_BROKEN;
}

static bool is_permitted(struct splice_side *side, ssize_t count)
{
    struct splice *splice = side->splice;
    return count <= 0 || side != &splice->origin || splice->permit(splice, (size_t)count);
}

static enum step send_opening(struct splice_side *side)
{
    struct slice bytes = buffer_slice(&side->opening);
    ssize_t count = side->outer_tls
                        ? outer_tls_send(side->outer_tls, bytes)
                        : send(side->descriptor, bytes.data, bytes.length, MSG_NOSIGNAL);
    if (count > 0)
        buffer_consume(&side->opening, (size_t)count);
    if (count > 0 && buffer_length(&side->opening) == 0)
        buffer_free(&side->opening);
    return step_after(count);
}

static enum step empty_pipe(struct splice_side *side)
{
    ssize_t count =
        splice(side->pipe[0], NULL, side->descriptor, NULL, side->piped, SPLICE_F_NONBLOCK);
    if (count > 0) {
        side->piped -= (size_t)count;
        *side->delivered += (size_t)count;
    }
    return step_after(count);
}

static struct splice_side *source_of(struct splice_side *side)
{
    struct splice *splice = side->splice;
    return side == &splice->client ? &splice->origin : &splice->client;
}

static enum step copy(struct splice_side *side)
{
    const struct splice_side *source = source_of(side);
    char bytes[OUTER_TLS_RECORD_SIZE];
    ssize_t count = source->outer_tls ? outer_tls_receive(source->outer_tls, bytes, sizeof bytes)
                                      : recv(source->descriptor, bytes, sizeof bytes, 0);
    if (!is_permitted(side, count))
        return STEP_STOPPED;
    if (count > 0) {
        buffer_append(&side->opening, slice_bytes(bytes, (size_t)count));
        *side->delivered += (size_t)count;
    }
    side->source_has_ended = count == 0;
    return step_after(count);
}

/* Only ever an empty one, so EAGAIN is always about the socket. */
static enum step fill_pipe(struct splice_side *side)
{
    if (side->pipe[0] < 0 && !pipe_unless_spare(side->pipe))
        return STEP_NO_PIPE;
    int source = watch_descriptor(&side->source_readable);
    ssize_t count = splice(source, NULL, side->pipe[1], NULL, STEP_SIZE, SPLICE_F_NONBLOCK);
    /*
     * At TCP urgent data (RFC 9293 section 3.8.5), splice(2) finds nothing, or the end, however
     * much follows, and the socket stays readable. recv(2) steps over the urgent byte.
     */
    if (count == 0 || step_after(count) == STEP_WAIT)
        return copy(side);
    if (!is_permitted(side, count))
        return STEP_STOPPED;
    if (count > 0)
        side->piped = (size_t)count;
    return step_after(count);
}

static enum step take_step(struct splice_side *side)
{
    if (buffer_length(&side->opening))
        return send_opening(side);
    if (side->source_has_ended)
        return !side->outer_tls || outer_tls_finish(side->outer_tls) ? STEP_ENDED : STEP_WAIT;
    if (side->outer_tls || source_of(side)->outer_tls)
        return copy(side);
    return side->piped ? empty_pipe(side) : fill_pipe(side);
}

static void close_pipe(struct splice_side *side)
{
    descriptor_close(&side->pipe[0]);
    descriptor_close(&side->pipe[1]);
}

static void choose_watch(struct splice_side *side)
{
    bool has_backlog = side->piped || buffer_length(&side->opening) ||
                       (side->source_has_ended && !side->shut_down);
    if (!side->piped)
        close_pipe(side);
    if (has_backlog || side->shut_down)
        watch_stop(&side->source_readable);
    else
        watch_start(&side->source_readable);
    if (has_backlog)
        watch_start(&side->writable);
    else
        watch_stop(&side->writable);
}

static bool is_complete(const struct splice *splice)
{
    return splice->client.shut_down && splice->origin.shut_down;
}

static void advance(struct splice_side *side)
{
    struct splice *splice = side->splice;
    enum step step = take_step(side);
    if (step != STEP_WAIT && step != STEP_STOPPED)
        timer_set(&splice->silence, splice->timeout);
    for (int count = 1; step == STEP_MOVED && count < STEPS_PER_TURN; count++)
        step = take_step(side);

    if (step == STEP_STOPPED)
        return;
    if (step == STEP_ENDED) {
        side->shut_down = true;
        /* This fails only after a reset, which the other direction will find. */
        (void)shutdown(side->descriptor, SHUT_WR);
    }
    choose_watch(side);
    if (step == STEP_NO_PIPE)
        splice->ended(splice, REFUSAL_OVERLOADED);
    else if (step == STEP_BROKEN || is_complete(splice))
        splice->ended(splice, REFUSAL_NONE);
}

static void on_readable(struct watch *watch)
{
    advance(CONTAINER_OF(watch, struct splice_side, source_readable));
}

static void on_writable(struct watch *watch)
{
    advance(CONTAINER_OF(watch, struct splice_side, writable));
}

static void on_silence(struct timer *timer)
{
    struct splice *splice = CONTAINER_OF(timer, struct splice, silence);
    splice->ended(splice, REFUSAL_TIMEOUT);
}

static void start_side(struct splice *splice, struct splice_side *side, int source,
                       struct loop *loop)
{
    side->splice = splice;
    side->pipe[0] = side->pipe[1] = -1;
    watch_init(&side->source_readable, loop, source, WATCH_READ, on_readable);
    watch_init(&side->writable, loop, side->descriptor, WATCH_WRITE, on_writable);
    choose_watch(side);
}

void splice_start(struct splice *splice, struct loop *loop)
{
    start_side(splice, &splice->client, splice->origin.descriptor, loop);
    start_side(splice, &splice->origin, splice->client.descriptor, loop);
    timer_init(&splice->silence, loop, on_silence);
    timer_set(&splice->silence, splice->timeout);
}

void splice_stop(struct splice *splice)
{
    struct splice_side *sides[] = {&splice->client, &splice->origin};
    timer_cancel(&splice->silence);
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        watch_stop(&sides[i]->source_readable);
        watch_stop(&sides[i]->writable);
    }
    /* A stream that was cut must not look complete. */
    struct linger reset = {.l_onoff = !is_complete(splice), .l_linger = 0};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        (void)setsockopt(sides[i]->descriptor, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
        SSL_free(sides[i]->outer_tls);
        sides[i]->outer_tls = NULL;
        descriptor_close(&sides[i]->descriptor);
        close_pipe(sides[i]);
        buffer_free(&sides[i]->opening);
    }
}
