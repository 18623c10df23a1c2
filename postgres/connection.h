/*
 * keyhole-postgres: one client's connection. It plays the server until the client has named a login
 * and shown its placeholder, logs in to the real server, and from then on only copies bytes.
 *
 *     startup --> password --> secret --> securing --> login --> greeting --> open
 *      |  ^  \
 *      v  |   cancelling
 *      leaf
 */
#pragma once

#include "policy/postgres_message.h"
#include "postgres/challenge.h"
#include "postgres/login.h"
#include "session/session.h"

#define POSTGRES_ALPN "\x0apostgresql"

enum state {
    STATE_STARTUP,
    STATE_LEAF,       /* the client wants TLS, and the ca has been asked */
    STATE_CANCELLING, /* the client has only come to cancel, and the supervisor has been told */
    STATE_PASSWORD,
    STATE_SECRET, /* and then the connector is asked */
    STATE_SECURING,
    STATE_LOGIN,
    STATE_GREETING, /* until the server's first ReadyForQuery */
    STATE_OPEN,
    STATE_ENDED,
};

struct connection {
    struct session session;
    enum state state;
    struct stream *client;
    struct stream *server; /* null until it is connected */
    bool has_told_client;  /* why it ends, in the server's words */
    bool has_declined_gss;
    struct challenge challenge; /* for a client that has TLS */

    struct buffer startup; /* for the server */
    struct session_target wanted;
    struct buffer password; /* wiped after the login */
    struct login login;

    struct buffer cancel_key; /* the server's; the client has one of our own */
    bool is_cancelling;       /* our own query, so the client's next one waits */
    bool has_sent_cancel;
    struct stream *canceller;
};

static inline struct connection *connection_of(struct session *session)
{
    return CONTAINER_OF(session, struct connection, session);
}

/* Always STATE_ENDED. */
static inline enum state connection_end(struct connection *connection, struct failure failure)
{
    exchange_end(&connection->session.exchange, failure);
    return STATE_ENDED;
}

/* client.c: one function for each state. */
enum state client_run_startup(struct connection *connection);
enum state client_run_password(struct connection *connection);
enum state client_run_waiting(struct connection *connection);
/* Takes a channel to the ca. */
void client_attach_ca(int channel);
void client_end(void);

/* server.c. */
void server_take_secret(struct session *session, struct control_message *message);
/* Takes a connected socket, and asks for TLS unless it is a host port. */
struct stream *server_open(struct connection *connection, int descriptor,
                           void (*notify)(void *connection));
/* Whether a first message may be sent. If not, `failure` says whether to wait. */
bool server_is_ready(struct connection *connection, struct stream *server, struct failure *failure);
enum state server_run_securing(struct connection *connection);
enum state server_run_login(struct connection *connection);

/* cancel.c. Keeps the server's BackendKeyData, and gives the client another. */
void cancel_replace_key(struct connection *connection, struct slice key);
/* The supervisor has passed on a request: for our query, or the one that our client made. */
void cancel_take(struct connection *connection);
void cancel_send(struct connection *connection, int descriptor);
/* Lets the client go on, whether or not the server was reached. False if it was not cancelling. */
bool cancel_finish(struct session *session);
