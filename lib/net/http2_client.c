/*
 * HTTP/2 towards an origin. The connection is in the pool whenever it has room for another stream,
 * and frees itself when it ends.
 */
#include <stdlib.h>

#include "lib/net/http2.h"
#include "lib/net/origin_client.h"

struct http2_client {
    struct origin_connection connection;
    struct pool *pool;
    struct http2_session *session;
};

static void advance(void *owner)
{
    struct http2_client *client = owner;
    bool had_settings = http2_session_has_settings(client->session);
    bool is_open = http2_session_advance(client->session) == HTTP2_WAITING;
    /* A connection outlives a pool that was cleared, and is then no member. */
    if (is_open && !had_settings && http2_session_has_settings(client->session) &&
        client->connection.member.list && client->pool->on_settings)
        client->pool->on_settings(client->pool, &client->connection,
                                  http2_session_stream_limit(client->session));
    if (!is_open || !http2_session_has_room(client->session))
        pool_remove(&client->connection);
    else
        pool_add(client->pool, &client->connection);

    if (!is_open) {
        pool_leave(client->pool, &client->connection);
        http2_session_free(client->session);
        free(client);
    }
}

static struct http_end *open_exchange(struct origin_connection *connection, bool careful)
{
    /* An origin that is closing says which requests it never saw, and those are sent again. */
    (void)careful;
    struct http2_client *client = CONTAINER_OF(connection, struct http2_client, connection);
    if (http2_session_has_room(client->session))
        return http2_session_open(client->session);
    pool_remove(connection);
    return NULL;
}

static void retire(struct origin_connection *connection)
{
    http2_session_retire(CONTAINER_OF(connection, struct http2_client, connection)->session);
}

struct origin_connection *http2_client_new(struct stream *stream, struct pool *pool,
                                           const struct timeouts *timeouts)
{
    static const struct origin_connection_type type = {open_exchange, retire, .multiplexes = true};
    struct http2_client *client = allocate(sizeof *client);
    client->connection.type = &type;
    client->pool = pool;
    pool_join(pool, &client->connection);
    client->session = http2_session_connect(stream, timeouts);
    stream_own(stream, advance, client);
    stream_wake(stream);
    return &client->connection;
}
