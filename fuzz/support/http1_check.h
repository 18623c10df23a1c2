/* The properties that HTTP/1.1 requests and replies share. */
#pragma once

#include "lib/http/http1_parser.h"

enum reading {
    READ_REQUESTS,
    READ_REPLIES,
    READ_REPLIES_TO_HEAD,
    READ_REPLIES_TO_UPGRADE,
};

/*
 * Ends the process unless every split of the input gives the same events, all that is accepted
 * passes the checks of message.h, and what we write of it parses back to the same messages.
 * The input is a script (see script.h).
 */
void http1_check(enum reading reading, struct slice input);
