#include "lib/base/program.h"
#include "postgres/connection.h"

static void pass_on(struct stream *from, struct stream *to, uint64_t *count)
{
    size_t length = buffer_length(&from->input);
    if (length) {
        stream_write(to, buffer_slice(&from->input));
        buffer_consume(&from->input, length);
        *count += length;
    }
    stream_pause(from, stream_is_congested(to));
}

static enum state run_open(struct connection *connection)
{
    struct exchange *exchange = &connection->session.exchange;
    struct stream *client = connection->client;
    struct stream *server = connection->server;
    pass_on(server, client, &exchange->record.bytes_down);
    if (connection->is_cancelling)
        stream_pause(client, true);
    else
        pass_on(client, server, &exchange->record.bytes_up);
    if (server->status != STREAM_OPEN || client->write_failed ||
        (client->status != STREAM_OPEN && !connection->is_cancelling))
        return connection_end(connection, (struct failure){0});
    if (server->timed_out)
        return connection_end(connection, failure_of(REFUSAL_TIMEOUT, NULL));
    stream_set_timeout(server, exchange->policy->timeouts.reply);
    return STATE_OPEN;
}

static void advance(void *owner)
{
    static enum state (*const run[])(struct connection *) = {
        [STATE_STARTUP] = client_run_startup,
        [STATE_LEAF] = client_run_waiting,
        [STATE_CANCELLING] = client_run_waiting,
        [STATE_PASSWORD] = client_run_password,
        [STATE_SECRET] = client_run_waiting,
        [STATE_SECURING] = server_run_securing,
        [STATE_LOGIN] = server_run_login,
        [STATE_GREETING] = server_run_login,
        [STATE_OPEN] = run_open,
    };
    struct connection *connection = owner;
    for (;;) {
        enum state next = run[connection->state](connection);
        if (next == connection->state || connection->state == STATE_ENDED)
            return;
        connection->state = next;
    }
}

static void open_client(struct connection *connection)
{
    struct session *session = &connection->session;
    struct worker *worker = session->exchange.worker;
    connection->client = stream_new(worker->loop, session->client, &worker->client_count);
    session->client = -1;
    buffer_append(&connection->client->input, buffer_slice(&session->input));
    stream_write(connection->client, buffer_slice(&session->output));
}

static void begin(struct session *session)
{
    struct connection *connection = connection_of(session);
    open_client(connection);
    stream_own(connection->client, advance, connection);
    stream_set_timeout(connection->client, session->exchange.policy->timeouts.head);
    stream_wake(connection->client);
}

static void on_connected(struct session *session, int descriptor)
{
    struct connection *connection = connection_of(session);
    if (connection->is_cancelling) {
        cancel_send(connection, descriptor);
        return;
    }
    connection->server = server_open(connection, descriptor, advance);
    connection->state = STATE_SECURING;
}

static void take(struct session *session, struct control_message *message)
{
    if (message->type == CONTROL_SESSION_CERTIFICATES)
        client_attach_ca(control_take_descriptor(message));
    else if (session)
        cancel_take(connection_of(session));
}

/* Once it is open, we do not know where the server's messages end, and so can add none. */
static void end(struct session *session, struct failure failure)
{
    struct connection *connection = connection_of(session);
    if (!connection->client)
        open_client(connection);
    struct stream *client = connection->client;
    if (failure.refusal && connection->state != STATE_OPEN && !connection->has_told_client &&
        (!client->tls || stream_tls_is_ready(client)))
        postgres_write_refusal(stream_output(client), failure);
    connection->state = STATE_ENDED;
    stream_close(client, STREAM_FINISH);
    stream_close(connection->server, failure.refusal ? STREAM_DROP : STREAM_FINISH);
    stream_close(connection->canceller, STREAM_DROP);
    connection->client = NULL;
    client_end();
    challenge_free(&connection->challenge);
    scram_free(&connection->login.scram);
    buffer_free(&connection->startup);
    buffer_free(&connection->password);
    buffer_free(&connection->cancel_key);
}

int main(void)
{
    static const struct session_type type = {
        .kind = CHILD_POSTGRES,
        .size = sizeof(struct connection),
        .begin = begin,
        .on_secret = server_take_secret,
        .on_connected = on_connected,
        .survives_failed_dial = cancel_finish,
        .take = take,
        .end = end,
    };
    program_init();
    return session_main(&type);
}
