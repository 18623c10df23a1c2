/*
 * What an agent sends to our HTTP/2 server after the preface or, if the first byte is odd, what an
 * origin sends to our client. Every message that comes out is one valid message on HTTP/1.1, of the
 * declared length; a reply that is cut short ends in a refusal; a full stage gets no more than a
 * window; and every exchange that opens is closed.
 */
#include "fuzz/fuzz.h"
#include "fuzz/support/party.h"
#include "fuzz/support/pieces.h"
#include "fuzz/support/remote.h"
#include "lib/net/http2_stream.h"
#include "lib/net/origin_client.h"

enum {
    WINDOW = 512 * 1024,
    REPEAT_ALLOWANCE = 160 * 1024,
    ORDER_RETIRE = 'g',
    ORDER_TIME_OUT = 't', /* the oldest stream or, with an odd argument, the connection */
};

static const struct timeouts timeouts = {60000, 60000, 60000, 60000, 0};

struct connection {
    struct remote remote;
    struct parties parties;
    struct pool pool;
    size_t streams;
    /* These last while is_open(). */
    struct stream *stream;
    struct http2_session *session;
    struct origin_connection *client;
};

static bool is_open(const struct connection *connection)
{
    return connection->streams && !connection->stream->closed;
}

static void on_open(void *parties, struct http_end *end)
{
    http_link(parties_add(parties), end);
}

static void on_fail(struct http_end *end, struct failure failure)
{
    PROPERTY(failure.refusal);
    if (end->peer)
        http_close(end->peer, failure);
}

static void advance_server(void *session)
{
    if (http2_session_advance(session) != HTTP2_WAITING)
        http2_session_free(session);
}

static void start_server(struct connection *connection)
{
    struct http2_service service = {&connection->parties, on_open, on_fail};
    connection->session = http2_session_serve(connection->stream, &timeouts, &service);
    stream_own(connection->stream, advance_server, connection->session);
    buffer_append(&connection->stream->input, SLICE(NGHTTP2_CLIENT_MAGIC));
}

static void open_exchange(struct connection *connection)
{
    struct http_end *end = connection->client->type->open(connection->client, false);
    if (!end)
        return;
    connection->session = CONTAINER_OF(end, struct http2_stream, end)->session;
    http_link(parties_add(&connection->parties), end);
}

static void start_client(struct connection *connection)
{
    connection->client = http2_client_new(connection->stream, &connection->pool, &timeouts);
    open_exchange(connection);
    PROPERTY(connection->session);
}

static void time_out(struct connection *connection, uint8_t choice)
{
    struct link *oldest = connection->session->streams.first;
    struct timer *timer = oldest && choice % 2 == 0
                              ? &CONTAINER_OF(oldest, struct http2_stream, link)->timer
                              : &connection->stream->timer;
    if (timer->deadline) {
        timer_cancel(timer);
        timer->expire(timer);
    }
}

static void obey(struct connection *connection, struct order order)
{
    if (order.letter == ORDER_OPEN && connection->client)
        open_exchange(connection);
    else if (order.letter == ORDER_RETIRE && connection->client)
        pool_clear(&connection->pool);
    else if (order.letter == ORDER_RETIRE)
        http2_session_retire(connection->session);
    else if (order.letter == ORDER_TIME_OUT)
        time_out(connection, order.argument);
    else if (order.letter == ORDER_READ)
        remote_read(&connection->remote);
    else if (order.letter == ORDER_HANG_UP)
        remote_hang_up(&connection->remote);
    else
        parties_obey(&connection->parties, order);
    loop_run_tasks(connection->remote.loop);
}

/* Straight into the stream, since a read for each piece would take most of the time. */
static void deliver(struct connection *connection, struct slice traffic)
{
    struct pieces pieces = pieces_of(traffic, CUT_AT_RANDOM);
    for (struct slice piece; is_open(connection) && pieces_next(&pieces, &piece);) {
        buffer_append(&connection->stream->input, piece);
        stream_wake(connection->stream);
        loop_run_tasks(connection->remote.loop);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = slice_drop(fuzz_input(data, size), 1);
    bool is_client = size && data[0] % 2;
    struct connection connection = {
        .remote = remote_open(),
        .parties = {.are_origins = !is_client,
                    .trusts_a_close = is_client,
                    .window = WINDOW,
                    .allowance = script_allowance(input, HTTP_BURST_LIMIT)},
        .pool.limit = 1,
    };
    connection.stream =
        stream_new(connection.remote.loop, connection.remote.near, &connection.streams);
    (is_client ? start_client : start_server)(&connection);

    struct script script = script_of(input, REPEAT_ALLOWANCE);
    struct buffer traffic = {0};
    for (struct order order; script_next(&script, &traffic, &order); buffer_clear(&traffic)) {
        deliver(&connection, buffer_slice(&traffic));
        if (is_open(&connection))
            obey(&connection, order);
    }
    buffer_free(&traffic);

    remote_free(&connection.remote);
    while (connection.streams)
        remote_turn(&connection.remote);
    PROPERTY(connection.pool.by_age.count == 0);
    pool_clear(&connection.pool);
    parties_free(&connection.parties);
    return 0;
}
