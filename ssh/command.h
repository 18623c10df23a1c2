/*
 * One channel of the client's: a command, a shell or sftp. It passes the filter chain as an
 * exchange (ssh/exchange.c), and then runs on a channel to the origin.
 *
 *     near ─ client_end ═ exchange ═ origin_end ─ far
 *
 * A push is two exchanges on one such channel, as it is two requests over HTTPS. The first carries
 * the server's list of refs and nothing of the client's. The second begins with the client's first
 * byte.
 */
#pragma once

#include "filter/exchange.h"
#include "policy/ssh_rules.h"
#include "ssh/peer.h"

struct connection;

enum command_kind {
    COMMAND_NONE, /* the client has yet to say */
    COMMAND_GIT,
    COMMAND_OTHER,
    COMMAND_SHELL,
    COMMAND_SUBSYSTEM,
};

/* What is asked of the origin, in this order. */
enum command_step {
    STEP_LOGIN,
    STEP_OPEN,
    STEP_VARIABLE,
    STEP_TERMINAL,
    STEP_START,
    STEP_RUNNING,
};

struct command {
    struct link link;
    struct connection *connection;
    struct arena arena;

    enum command_kind kind;
    struct slice text;          /* a C string */
    struct ssh_git_command git; /* of COMMAND_GIT */
    char git_protocol[64];
    bool has_terminal;
    bool is_resized;
    char terminal[64];
    int columns;
    int rows;
    char signal[16]; /* for the origin, and not yet sent */

    struct channel near;
    struct http_end client_end;
    struct exchange *exchange; /* null before it begins, and once it has ended */
    struct http_end origin_end;
    struct channel far;

    enum command_step step;
    bool is_pushing;   /* the second exchange has begun */
    bool has_sent_all; /* to the exchange */
    bool has_replied;
    bool has_ended;
    bool has_closed; /* towards the client */
    int exit_status; /* or -1 */
    char exit_signal[16];
};

/* Opens `near`, and joins the connection's list. */
struct command *command_new(struct connection *connection);
/* Does what can be done now. It may free the command. */
void command_advance(struct command *command);
void command_free(struct command *command);

/* ssh/exchange.c. Links `client_end` to a new exchange, and starts that. */
void command_begin_exchange(struct command *command);
/* The exchange is about to reach the origin. */
void command_note_sending(const struct command *command);
/* Records that the client has asked for some kind of forwarding. */
void record_forwarding(struct connection *connection, const char *kind);
