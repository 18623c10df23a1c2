/* The server's side, from the secret's arrival to the first ReadyForQuery. */
#include "credentials/value.h"
#include "lib/net/tls.h"
#include "policy/host_port.h"
#include "postgres/connection.h"

void server_take_secret(struct session *session, struct control_message *message)
{
    const struct secret *secret = &session->exchange.policy->secrets[session->target->secret];
    SCOPED(buffer_free) struct buffer value = {0};
    struct lifetime lifetime;
    struct error error = {"it is a URL with no password"};
    if (value_read(secret, message->descriptor, &value, &lifetime, &error) &&
        postgres_password_of(buffer_slice(&value), &connection_of(session)->password))
        session_dial(session);
    else
        exchange_refuse(&session->exchange, REFUSAL_SECRET_UNAVAILABLE, "%s: %s", secret->name.data,
                        error.message);
}

static bool is_host_port(const struct connection *connection)
{
    const struct exchange *exchange = &connection->session.exchange;
    return policy_opens_host_port(exchange->policy, &connection->session.target->destination,
                                  &exchange->report.address);
}

struct stream *server_open(struct connection *connection, int descriptor,
                           void (*notify)(void *connection))
{
    struct exchange *exchange = &connection->session.exchange;
    struct stream *server =
        stream_new(exchange->worker->loop, descriptor, &exchange->worker->client_count);
    stream_own(server, notify, connection);
    stream_set_timeout(server, exchange->policy->timeouts.connect);
    stream_wake(server);
    if (!is_host_port(connection))
        postgres_write_code(stream_output(server), 0, POSTGRES_TLS_REQUEST, SLICE(""));
    return server;
}

/* {0} while more may come. */
static struct failure check_stream(const struct stream *server)
{
    const char *problem = server->tls ? tls_verify_problem(server->tls) : NULL;
    if (problem)
        return failure_of(REFUSAL_ORIGIN_UNTRUSTED, problem);
    if (server->status != STREAM_OPEN)
        return failure_of(REFUSAL_CONNECT_FAILED, server->problem);
    return failure_of(server->timed_out ? REFUSAL_TIMEOUT : REFUSAL_NONE, NULL);
}

bool server_is_ready(struct connection *connection, struct stream *server, struct failure *failure)
{
    struct slice answer = buffer_slice(&server->input);
    *failure = check_stream(server);
    if (is_host_port(connection) || stream_tls_is_ready(server))
        return true;
    if (server->tls || !answer.length)
        return false;
    /* Nothing that comes before the handshake is believed, or shown to the client. */
    if (!slice_is(answer, "S")) {
        *failure = failure_of(REFUSAL_ORIGIN_UNTRUSTED,
                              "the server does not offer TLS, which all but a host port must");
        return false;
    }
    buffer_consume(&server->input, answer.length);
    SSL *tls = tls_origin_new(connection->session.exchange.policy_context->version->tls,
                              &connection->session.target->destination, false);
    REQUIRE(SSL_set_alpn_protos(tls, (const uint8_t *)POSTGRES_ALPN, strlen(POSTGRES_ALPN)) == 0);
    stream_start_tls(server, tls);
    return false;
}

static enum state keep_waiting(struct connection *connection, struct failure failure)
{
    return failure.refusal ? connection_end(connection, failure) : client_run_waiting(connection);
}

enum state server_run_securing(struct connection *connection)
{
    struct stream *server = connection->server;
    struct arena *arena = &connection->session.exchange.arena;
    struct failure failure;
    if (!server_is_ready(connection, server, &failure))
        return keep_waiting(connection, failure);
    connection->login =
        (struct login){connection->wanted.user, buffer_slice(&connection->password),
                       scram_make_nonce(arena), .is_host_port = is_host_port(connection)};
    if (server->tls)
        connection->login.binding =
            scram_hash_certificate(SSL_get0_peer_certificate(server->tls), arena);
    stream_write(server, buffer_slice(&connection->startup));
    connection->session.exchange.report.sent = true;
    return STATE_LOGIN;
}

/*
 * The server's words about a wrong password would send the client looking at its own. Any answer to
 * the password itself, or to its MD5, could also quote it.
 */
static enum state take_error(struct connection *connection, const struct postgres_message *message)
{
    struct exchange *exchange = &connection->session.exchange;
    if (connection->login.state == LOGIN_AWAITS_VERDICT ||
        slice_contains(message->body, "C28P01")) {
        exchange_refuse(exchange, REFUSAL_SECRET_UNAVAILABLE,
                        "the server refused the password in the secret %s; correct it on the host",
                        exchange->policy->secrets[connection->session.target->secret].name.data);
        return STATE_ENDED;
    }
    stream_write(connection->client, message->whole);
    connection->has_told_client = true;
    return connection_end(connection, failure_of(REFUSAL_CONNECT_FAILED, NULL));
}

static enum state take_request(struct connection *connection,
                               const struct postgres_message *message)
{
    struct failure failure = message->type == 'R' ? login_take(&connection->login, message->body,
                                                               stream_output(connection->server))
                                                  : failure_of(REFUSAL_ORIGIN_MALFORMED, NULL);
    if (failure.refusal)
        return connection_end(connection, failure);
    if (connection->login.state != LOGIN_DONE)
        return STATE_LOGIN;
    buffer_free(&connection->password);
    /* No secret passes from here on, so each query is spared a wipe and two allocations. */
    SSL *tls = connection->server->tls;
    if (tls) {
        SSL_clear_options(tls, SSL_OP_CLEANSE_PLAINTEXT);
        SSL_clear_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    }
    postgres_write_code(stream_output(connection->client), 'R', POSTGRES_AUTH_OK, SLICE(""));
    return STATE_GREETING;
}

static enum state take_message(struct connection *connection,
                               const struct postgres_message *message)
{
    if (message->type == 'E')
        return take_error(connection, message);
    if (connection->state == STATE_LOGIN)
        return take_request(connection, message);
    if (message->type == 'K')
        cancel_replace_key(connection, message->body);
    else
        stream_write(connection->client, message->whole);
    return message->type == 'Z' ? STATE_OPEN : STATE_GREETING;
}

enum state server_run_login(struct connection *connection)
{
    struct stream *server = connection->server;
    struct postgres_message message;
    enum postgres_result result = postgres_read(buffer_slice(&server->input), false, &message);
    if (result == POSTGRES_INCOMPLETE)
        return keep_waiting(connection, check_stream(server));
    if (result == POSTGRES_INVALID || stream_is_congested(connection->client))
        return connection_end(connection, failure_of(REFUSAL_ORIGIN_MALFORMED, NULL));
    buffer_consume(&server->input, message.whole.length);
    stream_wake(server);
    return take_message(connection, &message);
}
