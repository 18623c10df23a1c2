/*
 * The messages of PostgreSQL's protocol, version 3, as far as a login needs them. A session speaks
 * them, and the proxy reads a direct client's and writes refusals. No I/O.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/end.h"

/* The server's own limit for a first message. It also bounds every later one of a login. */
#define POSTGRES_MESSAGE_LIMIT 10000
#define POSTGRES_KEY_SIZE 8 /* that clients cancel with: a process id and 32 random bits */

/* What a first message starts with. */
enum {
    POSTGRES_VERSION = 3 << 16,
    POSTGRES_CANCEL_REQUEST = 80877102,
    POSTGRES_TLS_REQUEST = 80877103,
    POSTGRES_GSS_REQUEST = 80877104,
};

/* And what an 'R' message does. */
enum {
    POSTGRES_AUTH_OK = 0,
    POSTGRES_AUTH_PASSWORD = 3,
    POSTGRES_AUTH_MD5 = 5,
    POSTGRES_AUTH_SASL = 10,
    POSTGRES_AUTH_SASL_CONTINUE = 11,
    POSTGRES_AUTH_SASL_FINAL = 12,
};

struct postgres_message {
    char type; /* 0 for a client's first, which has none */
    struct slice body;
    struct slice whole;
};

enum postgres_result {
    POSTGRES_INCOMPLETE,
    POSTGRES_COMPLETE,
    POSTGRES_INVALID,
};

/* Reads the message at the start of `input`. */
enum postgres_result postgres_read(struct slice input, bool is_first,
                                   struct postgres_message *message);
void postgres_write(struct buffer *output, char type, struct slice body);
/* A message whose body is a 32-bit code and then `rest`. */
void postgres_write_code(struct buffer *output, char type, uint32_t code, struct slice rest);
/* A fatal ErrorResponse. */
void postgres_write_refusal(struct buffer *output, struct failure failure);

/* It points into the body that it was read from. */
struct postgres_startup {
    uint32_t code;
    struct slice rest; /* the parameters, or the key of a cancellation */
    struct slice user;
    struct slice database;
};

/* Refuses a parameter by which the server could take it for another login. */
MUST_CHECK struct failure postgres_read_startup(struct slice body,
                                                struct postgres_startup *startup);
/*
 * Writes it again for the server, as version 3.0 with no extension. If the client has asked for
 * more, `notice` gets the NegotiateProtocolVersion that it is owed.
 */
void postgres_write_startup(const struct postgres_startup *startup, struct buffer *output,
                            struct buffer *notice);

/* A password is a placeholder, and from a direct client perhaps a colon and a ticket. */
MUST_CHECK bool postgres_read_password(const struct postgres_message *message,
                                       struct slice *placeholder, struct slice *ticket);
