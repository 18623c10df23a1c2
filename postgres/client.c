/* The client's side, up to the choice of a secret. */

#include "ipc/session_opening.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/net/tls.h"
#include "postgres/connection.h"
#include "postgres/scram.h"
#include "worker/leaves.h"

enum {
    TLS_HANDSHAKE_RECORD = 22,
    ITERATIONS = 4096, /* RFC 7677 section 4; some drivers refuse fewer */
};

/* A process has one client, and most never ask for TLS. */
static struct {
    int channel;
    struct interception interception;
    struct leaves leaves;
    struct leaf_wait wait;
    struct connection *connection;
    bool is_negotiated; /* by an SSLRequest, which is owed an answer */
} tls = {.channel = -1};

void client_attach_ca(int channel)
{
    descriptor_close(&tls.channel);
    if (tls.connection)
        leaves_attach(&tls.leaves, channel);
    else
        tls.channel = channel;
}

void client_end(void)
{
    leaves_cancel(&tls.leaves, &tls.wait);
}

static void on_leaf(struct leaf_wait *wait, SSL *accepting)
{
    (void)wait;
    struct connection *connection = tls.connection;
    if (!accepting)
        return;
    if (tls.is_negotiated)
        buffer_put_u8(stream_output(connection->client), 'S');
    stream_start_tls(connection->client, accepting);
    stream_wake(connection->client);
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_length,
                           const unsigned char *offered, unsigned offered_length, void *argument)
{
    (void)ssl;
    (void)argument;
    *chosen = (const unsigned char *)&POSTGRES_ALPN[1];
    *chosen_length = sizeof POSTGRES_ALPN - 2;
    return slice_is(slice_bytes(offered, offered_length), POSTGRES_ALPN) ? SSL_TLSEXT_ERR_OK
                                                                         : SSL_TLSEXT_ERR_NOACK;
}

static enum state begin_tls(struct connection *connection, bool is_negotiated)
{
    struct exchange *exchange = &connection->session.exchange;
    struct error error;
    if (tls.connection)
        return connection_end(connection, failure_of(REFUSAL_MALFORMED, "it asks for TLS twice"));
    if (!interception_init(&tls.interception, &error))
        return connection_end(connection, failure_of(REFUSAL_OVERLOADED, error.message));
    SSL_CTX_set_alpn_select_cb(tls.interception.context, choose_protocol, NULL);
    tls.connection = connection;
    tls.is_negotiated = is_negotiated;
    tls.wait.ready = on_leaf;
    leaves_init(&tls.leaves, &tls.interception, exchange->worker->loop);
    if (tls.channel >= 0)
        leaves_attach(&tls.leaves, tls.channel);
    tls.channel = -1;
    leaves_get(&tls.leaves, &exchange->destination, exchange->policy, &(struct mint_budgets){0},
               &tls.wait);
    return STATE_LEAF;
}

enum state client_run_waiting(struct connection *connection)
{
    struct stream *client = connection->client;
    if (connection->state == STATE_LEAF && client->tls)
        return STATE_STARTUP;
    if (client->status != STREAM_OPEN)
        return connection_end(connection, failure_of(tls_error_is_distrust(client->tls_error)
                                                         ? REFUSAL_CA_UNTRUSTED
                                                         : REFUSAL_NONE,
                                                     NULL));
    if (client->timed_out && connection->state < STATE_SECRET)
        return connection_end(connection, failure_of(REFUSAL_TIMEOUT, NULL));
    stream_pause(client, buffer_length(&client->input) > SESSION_INPUT_LIMIT);
    return connection->state;
}

static enum state refuse_login(struct connection *connection)
{
    struct session *session = &connection->session;
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_append(&text, SLICE("the policy has no login for this user and database; add one to a "
                               "secret's \"to\", or use"));
    for (const struct session_target *each = NULL; (each = session_next_target(session, each));)
        buffer_printf(&text, " %s", each->text.data);
    return connection_end(connection, failure_of(REFUSAL_SECRET_NOT_BOUND, buffer_string(&text)));
}

static enum state take_startup(struct connection *connection,
                               const struct postgres_startup *startup)
{
    struct exchange *exchange = &connection->session.exchange;
    struct buffer *output = stream_output(connection->client);
    connection->wanted = (struct session_target){
        SESSION_POSTGRES, exchange->destination, arena_copy(&exchange->arena, startup->user),
        .database = arena_copy(&exchange->arena, startup->database)};
    exchange->record.path =
        slice_of(arena_format(&exchange->arena, "/%s", connection->wanted.database.data));
    if (!session_target_like(exchange->policy->targets, &connection->wanted))
        return refuse_login(connection);
    /* The proxy has said both of these to a direct client. */
    SCOPED(buffer_free) struct buffer said = {0};
    output = connection->session.is_direct ? &said : output;
    postgres_write_startup(startup, &connection->startup, output);
    /* Hosted databases give out URLs with channel_binding=require. */
    SSL *secured = connection->client->tls;
    if (secured)
        connection->challenge = (struct challenge){
            scram_hash_certificate(SSL_get_certificate(secured), &exchange->arena),
            scram_make_nonce(&exchange->arena), .iterations = ITERATIONS};
    postgres_write_code(output, 'R', secured ? POSTGRES_AUTH_SASL : POSTGRES_AUTH_PASSWORD,
                        secured ? CHALLENGE_MECHANISMS : SLICE(""));
    return STATE_PASSWORD;
}

static enum state take_cancel(struct connection *connection, struct slice key)
{
    SCOPED(buffer_free) struct buffer text = {0};
    encode_hex(&text, slice_take(key, POSTGRES_KEY_SIZE + 1));
    connection->session.exchange.record.method = SLICE("CANCEL");
    control_tell(CONTROL_CANCEL, 0, buffer_string(&text));
    return STATE_CANCELLING;
}

enum state client_run_startup(struct connection *connection)
{
    struct stream *client = connection->client;
    struct slice input = buffer_slice(&client->input);
    if (input.length && input.data[0] == TLS_HANDSHAKE_RECORD)
        return begin_tls(connection, false);
    struct postgres_message message;
    enum postgres_result result = postgres_read(input, true, &message);
    if (result == POSTGRES_INCOMPLETE)
        return client_run_waiting(connection);
    struct postgres_startup startup;
    struct failure failure =
        result == POSTGRES_INVALID
            ? failure_of(REFUSAL_MALFORMED, "only PostgreSQL's protocol passes here")
            : postgres_read_startup(message.body, &startup);
    if (failure.refusal)
        return connection_end(connection, failure);

    buffer_consume(&client->input, message.whole.length);
    if (startup.code == POSTGRES_TLS_REQUEST)
        return begin_tls(connection, true);
    if (startup.code == POSTGRES_CANCEL_REQUEST)
        return take_cancel(connection, startup.rest);
    if (startup.code != POSTGRES_GSS_REQUEST)
        return take_startup(connection, &startup);
    if (connection->has_declined_gss)
        return connection_end(connection,
                              failure_of(REFUSAL_MALFORMED, "it asks for GSSAPI twice"));
    connection->has_declined_gss = true;
    buffer_put_u8(stream_output(client), 'N');
    stream_wake(client);
    return STATE_STARTUP;
}

static bool shows(struct connection *connection, const struct postgres_message *message,
                  struct slice placeholder)
{
    struct slice shown;
    struct slice ticket;
    if (connection->client->tls)
        return challenge_finish(&connection->challenge, message->body, placeholder,
                                stream_output(connection->client));
    return postgres_read_password(message, &shown, &ticket) && slice_equal(shown, placeholder);
}

enum state client_run_password(struct connection *connection)
{
    struct stream *client = connection->client;
    struct postgres_message message;
    enum postgres_result result = postgres_read(buffer_slice(&client->input), false, &message);
    if (result == POSTGRES_INCOMPLETE)
        return client_run_waiting(connection);
    bool begins = client->tls && !buffer_length(&connection->challenge.client_first);
    if (result == POSTGRES_INVALID || message.type != 'p' ||
        (begins && !challenge_begin(&connection->challenge, message.body, stream_output(client))))
        return connection_end(connection, failure_of(REFUSAL_MALFORMED, "it sent no password"));
    buffer_consume(&client->input, message.whole.length);
    if (begins) {
        stream_wake(client);
        return STATE_PASSWORD;
    }

    const struct policy *policy = connection->session.exchange.policy;
    const struct session_target *first = session_target_like(policy->targets, &connection->wanted);
    REQUIRE(first);
    const struct session_target *target = first;
    while (target && !shows(connection, &message, policy->secrets[target->secret].placeholder))
        target = session_target_like(target->next, &connection->wanted);
    if (target)
        session_choose(&connection->session, target);
    else
        exchange_refuse(&connection->session.exchange, REFUSAL_FOREIGN_CREDENTIAL,
                        "the password must be the placeholder; connect with the URL in $%s",
                        policy->secrets[first->secret].name.data);
    return STATE_SECRET;
}
