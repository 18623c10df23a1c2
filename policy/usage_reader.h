/*
 * Finds the token usage in a reply of Anthropic's, OpenAI's or Gemini's API as it streams past. The
 * reply is one JSON text or a stream of server-sent events, and its first byte tells which. No I/O.
 *
 * Usage counts only at the places where a vendor puts it. What a model writes, and what an API
 * echoes of a request, lies in strings or under other members. The JSON is the vendor's, so its
 * syntax is not checked.
 */
#pragma once

#include "policy/token_usage.h"

enum {
    USAGE_SLOTS = 11,
    USAGE_DEPTH = 8,
};

/* The JSON text that is being read: the whole reply, or the data of one event. */
struct usage_text {
    uint8_t places[USAGE_DEPTH]; /* the open objects and arrays that may hold usage */
    size_t depth;
    uint64_t other_depth; /* of those that are open inside them, and cannot */
    uint8_t next;         /* the place of the value that comes next */
    bool is_in_string;
    bool is_escaped;
    char word[64]; /* the start of the latest string or number */
    size_t word_length;
    bool has_output;     /* it has a count that covers the output */
    bool is_provisional; /* it says that the model is still at work */
    bool is_last;        /* it says that no more of this call will follow */
};

/* {0} is at the start of a reply. It owns no memory. A caller reads only its last three members. */
struct usage_reader {
    uint8_t state;
    size_t column; /* how much of "data:" a line has begun with */
    bool is_after_return;
    struct usage_text text;
    uint64_t counts[USAGE_SLOTS];
    uint64_t iterations[USAGE_SLOTS];
    struct response_id id; /* of the response that an event is about */
    bool has_usage;        /* if the reply ends here, its usage is known */
    bool is_error;         /* its type is "error" */
};

/* Reads the next piece. True if the call is over and its usage is known; the rest is not read. */
bool usage_read(struct usage_reader *reader, struct slice input);
/* What the reply has reported so far. */
struct token_usage usage_tokens(const struct usage_reader *reader);
