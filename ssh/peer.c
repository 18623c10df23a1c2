#include "ssh/peer.h"

#include <fcntl.h>
#include <poll.h>

enum {
    /* libssh's windows are smaller, but it lets a peer overrun them. */
    UNREAD_LIMIT = 3 * 1024 * 1024,
    WRITE_SIZE = 128 * 1024,
    POLL_LIMIT = 64, /* in one turn; each may read as little as 4 KiB */
};

static void on_readable(struct watch *watch)
{
    wake_up(CONTAINER_OF(watch, struct peer, readable)->wake);
}

static void on_writable(struct watch *watch)
{
    wake_up(CONTAINER_OF(watch, struct peer, writable)->wake);
}

void peer_open(struct peer *peer, struct loop *loop, int socket, struct timer *wake)
{
    *peer = (struct peer){.session = ssh_new(), .wake = wake};
    REQUIRE(peer->session);
    ssh_set_blocking(peer->session, false);
    ssh_set_counters(peer->session, NULL, &peer->traffic);
    watch_init(&peer->readable, loop, socket, WATCH_READ, on_readable);
    watch_init(&peer->writable, loop, socket, WATCH_WRITE, on_writable);
}

void peer_establish(struct peer *peer)
{
    /* libssh has made the socket block. */
    REQUIRE(fcntl(watch_descriptor(&peer->readable), F_SETFL, O_NONBLOCK) == 0);
    peer->event = ssh_event_new();
    REQUIRE(peer->event && ssh_event_add_session(peer->event, peer->session) == SSH_OK);
}

bool peer_is_lost(const struct peer *peer)
{
    return !peer->session || ssh_get_status(peer->session) & (SSH_CLOSED | SSH_CLOSED_ERROR);
}

static bool has_unsent(const struct peer *peer)
{
    return ssh_get_status(peer->session) & SSH_WRITE_PENDING;
}

bool peer_is_overfull(const struct peer *peer)
{
    LIST_EACH (link, &peer->channels) {
        const struct channel *channel = CONTAINER_OF(link, struct channel, link);
        if (channel->unread[DATA] + channel->unread[ERRORS] > UNREAD_LIMIT)
            return true;
    }
    return false;
}

/* libssh answers requests by itself, so a peer that does not read must not be read either. */
static bool is_stalled(const struct peer *peer)
{
    struct pollfd room = {.fd = watch_descriptor(&peer->writable), .events = POLLOUT};
    return peer_is_overfull(peer) || (has_unsent(peer) && poll(&room, 1, 0) == 0);
}

void peer_poll(struct peer *peer)
{
    for (int i = 0; i < POLL_LIMIT && peer->event && !peer_is_lost(peer) && !is_stalled(peer);
         i++) {
        if (ssh_event_dopoll(peer->event, 0) != SSH_OK)
            break;
    }
    peer->seen = peer->traffic.in_packets;
}

void peer_wait(struct peer *peer)
{
    bool is_lost = peer_is_lost(peer);
    bool is_idle = is_lost || peer_is_overfull(peer);
    bool writes = !is_idle && has_unsent(peer);
    (writes ? watch_start : watch_stop)(&peer->writable);
    (is_idle || writes ? watch_stop : watch_start)(&peer->readable);
    if (peer->session && (is_lost || peer->seen != peer->traffic.in_packets))
        wake_up(peer->wake);
}

void peer_close(struct peer *peer)
{
    if (!peer->session)
        return;
    watch_stop(&peer->readable);
    watch_stop(&peer->writable);
    LIST_EACH (link, &peer->channels)
        channel_close(CONTAINER_OF(link, struct channel, link));
    if (peer->event) {
        ssh_event_remove_session(peer->event, peer->session);
        ssh_event_free(peer->event);
    }
    ssh_free(peer->session);
    peer->session = NULL;
    peer->event = NULL;
}

/* The bytes stay with libssh, which would otherwise widen the window at once. */
static int on_data(ssh_session session, ssh_channel handle, void *data, uint32_t length, int stream,
                   void *context)
{
    (void)session, (void)handle, (void)data;
    struct channel *channel = context;
    channel->unread[stream ? ERRORS : DATA] = length;
    return 0;
}

/* All of it, since libssh 0.10 widens the window at each read, whatever it still holds. */
static void take_unread(struct channel *channel)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        uint32_t count = channel->unread[stream];
        if (!count)
            continue;
        struct buffer *input = &channel->input[stream];
        channel->unread[stream] = 0;
        int got = ssh_channel_read_timeout(channel->handle, buffer_reserve(input, count), count,
                                           stream, 0);
        buffer_commit(input, got > 0 ? (size_t)got : 0);
    }
}

/* libssh gives nothing more once the connection has ended, which may be next. */
static void on_eof(ssh_session session, ssh_channel handle, void *context)
{
    (void)session, (void)handle;
    struct channel *channel = context;
    if (!channel->has_eof)
        take_unread(channel);
    channel->has_eof = true;
}

static void on_close(ssh_session session, ssh_channel handle, void *context)
{
    on_eof(session, handle, context);
    ((struct channel *)context)->has_close = true;
}

void channel_open(struct channel *channel, struct peer *peer)
{
    channel->peer = peer;
    channel->handle = ssh_channel_new(peer->session);
    channel->callbacks.userdata = channel;
    channel->callbacks.channel_data_function = on_data;
    channel->callbacks.channel_eof_function = on_eof;
    channel->callbacks.channel_close_function = on_close;
    ssh_callbacks_init(&channel->callbacks);
    REQUIRE(channel->handle &&
            ssh_set_channel_callbacks(channel->handle, &channel->callbacks) == SSH_OK);
    list_append(&peer->channels, &channel->link);
}

void channel_read(struct channel *channel)
{
    if (channel->handle && !channel->has_eof && !buffer_length(&channel->input[DATA]) &&
        !buffer_length(&channel->input[ERRORS]))
        take_unread(channel);
}

static void write_stream(struct channel *channel, int stream)
{
    struct buffer *output = &channel->output[stream];
    while (buffer_length(output) && !has_unsent(channel->peer) &&
           !peer_is_overfull(channel->peer)) {
        size_t room = size_min(ssh_channel_window_size(channel->handle), WRITE_SIZE);
        struct slice piece = slice_take(buffer_slice(output), room);
        int count = piece.length
                        ? (stream == ERRORS ? ssh_channel_write_stderr : ssh_channel_write)(
                              channel->handle, piece.data, (uint32_t)piece.length)
                        : 0;
        if (count == 0)
            return;
        /* After an error the channel takes no more. */
        buffer_consume(output, count > 0 ? (size_t)count : buffer_length(output));
    }
}

size_t channel_write(struct channel *channel)
{
    if (channel->handle) {
        write_stream(channel, ERRORS);
        write_stream(channel, DATA);
    }
    size_t left = buffer_length(&channel->output[DATA]) + buffer_length(&channel->output[ERRORS]);
    if (channel->handle && !left && channel->wants_eof && !channel->sent_eof) {
        channel->sent_eof = true;
        ssh_channel_send_eof(channel->handle);
    }
    return left;
}

void channel_close(struct channel *channel)
{
    if (!channel->handle)
        return;
    ssh_remove_channel_callbacks(channel->handle, &channel->callbacks);
    ssh_channel_free(channel->handle);
    list_remove(&channel->link);
    channel->handle = NULL;
    channel->peer = NULL;
}

void channel_free(struct channel *channel)
{
    channel_close(channel);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        buffer_free(&channel->input[stream]);
        buffer_free(&channel->output[stream]);
    }
}
