#include "ssh/connection.h"

#include <libssh/server.h>

#include "ssh/command.h"
#include "ssh/origin.h"

enum {
    CHANNEL_LIMIT = 10, /* as sshd's MaxSessions */
    USER_LIMIT = 256,
};

/* A user that no rule names is refused at its first command, where a client shows the reason. */
static int on_login(ssh_session session, const char *user, void *context)
{
    (void)session;
    struct connection *connection = context;
    if (connection->user.length || !user[0] || strlen(user) > USER_LIMIT)
        return SSH_AUTH_DENIED;
    connection->user = arena_copy(&connection->arena, slice_of(user));
    timer_cancel(&connection->deadline);
    return SSH_AUTH_SUCCESS;
}

static ssh_channel on_channel(ssh_session session, void *context)
{
    (void)session;
    struct connection *connection = context;
    return connection->user.length && connection->commands.count < CHANNEL_LIMIT
               ? command_new(connection)->near.handle
               : NULL;
}

/* For all that has no callback. 1 has libssh refuse it, unless it is the request to log in. */
static int on_other_request(ssh_session session, ssh_message message, void *connection)
{
    (void)session;
    int type = ssh_message_type(message);
    int subtype = ssh_message_subtype(message);
    if (type == SSH_REQUEST_CHANNEL_OPEN)
        record_forwarding(connection, subtype == SSH_CHANNEL_DIRECT_TCPIP ? "port" : "other");
    else if (type == SSH_REQUEST_GLOBAL && subtype == SSH_GLOBAL_REQUEST_TCPIP_FORWARD)
        record_forwarding(connection, "port");
    return 1;
}

static void close_connection(struct connection *connection)
{
    LIST_EACH (link, &connection->commands)
        command_free(CONTAINER_OF(link, struct command, link));
    if (connection->session)
        exchange_end(&connection->session->exchange, (struct failure){0});
    peer_close(&connection->client);
    peer_close(&connection->origin);
    timer_cancel(&connection->wake);
    connection->worker->client_count--;
}

static bool greet_client(struct peer *client)
{
    int result = client->event ? SSH_AGAIN : ssh_handle_key_exchange(client->session);
    if (result == SSH_OK)
        peer_establish(client);
    return result != SSH_ERROR;
}

/* Every call into libssh comes from here: see ssh/peer.h. */
static void advance(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, wake);
    bool is_good = greet_client(&connection->client);
    peer_poll(&connection->client);
    if (!is_good && connection->session)
        exchange_refuse(&connection->session->exchange, REFUSAL_MALFORMED, "%s",
                        ssh_get_error(connection->client.session));
    /* Only a client that ignores its window gets overfull, and we could not see that one leave. */
    if (!is_good || peer_is_lost(&connection->client) || peer_is_overfull(&connection->client)) {
        close_connection(connection);
        return;
    }
    origin_advance(connection);
    LIST_EACH (link, &connection->commands)
        command_advance(CONTAINER_OF(link, struct command, link));
    if (connection->session && connection->origin_state == ORIGIN_READY &&
        !connection->origin.session && !connection->commands.count)
        exchange_end(&connection->session->exchange, (struct failure){0});
    peer_wait(&connection->client);
    peer_wait(&connection->origin);
}

static void on_deadline(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, deadline);
    exchange_refuse(&connection->session->exchange, REFUSAL_TIMEOUT, "%s took too long",
                    connection->user.length ? "logging in to the server" : "the client's login");
}

static void accept_client(struct connection *connection, int socket, ssh_key host_key)
{
    static struct ssh_server_callbacks_struct callbacks = {
        .size = sizeof callbacks,
        .auth_none_function = on_login,
        .channel_open_request_session_function = on_channel,
    };
    ssh_session session = connection->client.session;
    ssh_bind bind = ssh_bind_new();
    callbacks.userdata = connection;
    REQUIRE(bind && !ssh_bind_options_set(bind, SSH_BIND_OPTIONS_PROCESS_CONFIG, &(bool){false}) &&
            !ssh_bind_options_set(bind, SSH_BIND_OPTIONS_IMPORT_KEY, host_key) &&
            !ssh_bind_accept_fd(bind, session, socket) &&
            !ssh_options_set(session, SSH_OPTIONS_COMPRESSION, "none") &&
            !ssh_set_server_callbacks(session, &callbacks));
    ssh_bind_free(bind);
    ssh_set_message_callback(session, on_other_request, connection);
    ssh_set_auth_methods(session, SSH_AUTH_METHOD_NONE);
}

void connection_begin(struct connection *connection, struct session *session, ssh_key host_key)
{
    struct worker *worker = connection->worker = session->exchange.worker;
    connection->session = session;
    timer_init(&connection->wake, worker->loop, advance);
    timer_init(&connection->deadline, worker->loop, on_deadline);
    timer_set(&connection->deadline, session->exchange.policy->timeouts.head);
    peer_open(&connection->client, worker->loop, session->client, &connection->wake);
    accept_client(connection, session->client, host_key);
    session->client = -1;
    worker->client_count++;
    wake_up(&connection->wake);
}

/* The commands end later, since whoever calls this may be walking the list of exchanges. */
void connection_end(struct connection *connection, struct failure failure)
{
    if (!connection->session)
        return;
    connection->session = NULL;
    connection->failure =
        failure.refusal ? (struct failure){failure.refusal,
                                           .detail = arena_copy(&connection->arena, failure.detail)}
                        : failure_of(REFUSAL_CONNECT_FAILED, SERVER_HAS_GONE);
    timer_cancel(&connection->deadline);
    wake_up(&connection->wake);
}
