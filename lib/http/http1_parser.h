/*
 * Reads HTTP/1.x messages from bytes: llhttp, plus the checks that it lacks. It does no I/O, copies
 * no text, and gives the same result however the input is split. It knows the methods that
 * llhttp knows, and refuses others.
 */
#pragma once

#include <llhttp.h>

#include "lib/base/refusal.h"
#include "lib/http/message.h"

enum http1_event_kind {
    HTTP1_MORE, /* call again once there is more input */
    HTTP1_HEAD,
    HTTP1_DATA,
    HTTP1_END,   /* follows every head, 1xx included, even when no input is left */
    HTTP1_ERROR, /* final */
};

/* Its slices point into the input. Its field arrays last until the next call on the parser. */
struct http1_event {
    enum http1_event_kind kind;
    size_t consumed; /* input to drop before the next call, whatever the kind */

    struct http_head head;          /* HTTP1_HEAD */
    bool is_version_1_0;            /* HTTP1_HEAD */
    bool keep_alive;                /* HTTP1_HEAD: another message may follow this one */
    struct slice proxy_credentials; /* HTTP1_HEAD: Proxy-Authorization, if there is just one */

    struct slice data;           /* HTTP1_DATA: never empty */
    struct http_fields trailers; /* HTTP1_END */

    /* HTTP1_ERROR. In replies the refusal is always REFUSAL_ORIGIN_MALFORMED. */
    enum refusal refusal;
    const char *detail; /* a fixed clause that quotes no input */
};

/* What a parser reads. They are objects so that a process links only the one that it names. */
extern const struct http1_side http1_requests, http1_replies;

enum http1_state {
    HTTP1_BETWEEN_MESSAGES,
    HTTP1_IN_HEAD,
    HTTP1_IN_COUNTED_BODY,
    HTTP1_IN_BODY_UNTIL_CLOSE,
    HTTP1_IN_CHUNK_SIZE,
    HTTP1_IN_CHUNK_DATA,
    HTTP1_IN_CHUNK_END,
    HTTP1_IN_TRAILERS,
    HTTP1_FAILED,
};

/* How far the search through unconsumed lines has come, so that no byte is searched twice. */
struct http1_scan {
    size_t searched;
    size_t line_start;
    size_t lines;
};

struct http1_parser {
    const struct http1_side *side;
    bool answers_head;      /* the owner sets this: the replies to come answer a HEAD request */
    bool answers_websocket; /* the same, for a request that a 101 may answer */

    /* Private. */
    llhttp_t llhttp;
    enum http1_state state;
    struct http1_scan scan;
    unsigned empty_lines;
    uint64_t remaining;        /* of the body or chunk */
    struct http_field *fields; /* of the last event */
    enum refusal refusal;
    const char *detail;
};

void http1_parser_init(struct http1_parser *parser, const struct http1_side *side);
/* Frees the last event's field array, which is all the memory that a parser ever holds. */
void http1_parser_free(struct http1_parser *parser);

/* `input` is all that has arrived and not been consumed. It may move between calls. */
void http1_parse(struct http1_parser *parser, struct slice input, struct http1_event *event);

/* Whether the parser is inside a reply's body that only the end of the connection ends. */
bool http1_parser_ends_at_close(const struct http1_parser *parser);
