/*
 * A client cancels a query from a new connection, and so through another session. That one tells
 * the supervisor, which tells this one if both are the same tenant's. The server's key stays here.
 */
#include <sodium.h>

#include "lib/base/encoding.h"
#include "postgres/connection.h"

void cancel_replace_key(struct connection *connection, struct slice key)
{
    if (buffer_length(&connection->cancel_key))
        return;
    buffer_append(&connection->cancel_key, key);
    char own[POSTGRES_KEY_SIZE];
    randombytes_buf(own, sizeof own);
    /* Drivers report the process id, but a key that works with no ticket needs all its bits. */
    if (!connection->session.is_direct && key.length >= sizeof(uint32_t))
        memcpy(own, key.data, sizeof(uint32_t));
    SCOPED(buffer_free) struct buffer text = {0};
    encode_hex(&text, slice_bytes(own, sizeof own));
    control_tell(CONTROL_CANCEL_KEY, connection->session.is_direct, buffer_string(&text));
    postgres_write(stream_output(connection->client), 'K', slice_bytes(own, sizeof own));
}

void cancel_take(struct connection *connection)
{
    if (connection->state == STATE_CANCELLING) {
        connection_end(connection, (struct failure){0});
    } else if (connection->state == STATE_OPEN && !connection->is_cancelling) {
        connection->is_cancelling = true;
        session_dial(&connection->session);
    }
}

bool cancel_finish(struct session *session)
{
    struct connection *connection = connection_of(session);
    bool was_cancelling = connection->is_cancelling;
    stream_close(connection->canceller, STREAM_DROP);
    connection->canceller = NULL;
    connection->is_cancelling = connection->has_sent_cancel = false;
    stream_wake(connection->client);
    return was_cancelling;
}

/* The server answers only by closing, once it has acted. */
static void on_canceller(void *owner)
{
    struct connection *connection = owner;
    struct stream *canceller = connection->canceller;
    struct failure failure;
    if (server_is_ready(connection, canceller, &failure) && !connection->has_sent_cancel) {
        connection->has_sent_cancel = true;
        postgres_write_code(stream_output(canceller), 0, POSTGRES_CANCEL_REQUEST,
                            buffer_slice(&connection->cancel_key));
    }
    if (failure.refusal || buffer_length(&canceller->input))
        cancel_finish(&connection->session);
}

void cancel_send(struct connection *connection, int descriptor)
{
    connection->canceller = server_open(connection, descriptor, on_canceller);
}
