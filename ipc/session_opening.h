/*
 * What the proxy writes first on its stream to a session process: a 32-bit length and then this, in
 * one message. If the client's socket comes with it, nothing follows, and the stream's end ends the
 * session. Otherwise the proxy splices the client to the stream. No I/O.
 */
#pragma once

#include "lib/base/buffer.h"

#define SESSION_OPENING_LIMIT ((size_t)16 * 1024)
#define SESSION_INPUT_LIMIT ((size_t)12 * 1024)

struct session_opening {
    struct slice ticket; /* may be empty */
    struct slice client; /* its address, for the log alone; may be empty */
    bool is_direct;      /* see proxy/postgres_login.h */
    /* Both are empty unless the client's socket comes too. */
    struct slice input;  /* that the proxy has read from it */
    struct slice output; /* that it is still owed */
};

void session_opening_encode(const struct session_opening *opening, struct buffer *output);
/* Of what follows the length. The opening points into `input`. */
MUST_CHECK bool session_opening_decode(struct slice input, struct session_opening *opening);
