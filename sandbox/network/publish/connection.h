/*
 * One connection to a published port: a client on the host, joined to the command's server. Bytes
 * stay in the sockets until the other side takes them, and nothing looks at them.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

enum side {
    SIDE_CLIENT,
    SIDE_SERVER,
    SIDE_COUNT,
};

enum flow {
    FLOW_READING,
    FLOW_BLOCKED, /* until the other side has room */
    FLOW_ENDED,
};

struct connection {
    enum {
        CONNECTION_CLOSED,
        CONNECTION_DIALLING,
        CONNECTION_OPEN,
    } state;
    uint16_t port;
    unsigned attempts;
    int sockets[SIDE_COUNT];
    enum flow from[SIDE_COUNT];
};

/* Takes the client, and dials the port at 127.0.0.1 and then at ::1. If neither answers, resets. */
void connection_open(struct connection *connection, int client, uint16_t port);
/* What to wait for, on each side. */
void connection_fill_poll(const struct connection *connection, struct pollfd waits[SIDE_COUNT]);
void connection_advance(struct connection *connection, const struct pollfd waits[SIDE_COUNT]);
/* Whether the server has sent, or may yet send, something that the client has not been given. */
bool connection_owes_client(const struct connection *connection);

/* Closes a socket so that its peer sees a failure, and not the end of the data. Takes -1. */
void socket_reset(int *socket);
