/*
 * The head of a request or reply, in a form that is the same for every HTTP version and the wire.
 * A head owns nothing: its text and its field array belong to whoever handed it over, and last for
 * that call. The receiver may change it in place, and copies it to keep it.
 *
 * Hop-by-hop fields never get in: codecs drop them as they read, and write their own. Host and
 * Content-Length stay in `fields` only to keep their place and spelling; codecs write their values
 * from `authority` and `length`.
 */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/slice.h"

#define HTTP_HEAD_LIMIT ((size_t)64 * 1024)
#define HTTP_FIELD_LIMIT 1024
#define HTTP_LENGTH_LIMIT ((uint64_t)INT64_MAX)
#define HTTP_LENGTH_UNKNOWN UINT64_MAX

/* Names that keyhole acts on, recognised once. */
enum http_field_kind {
    FIELD_OTHER,
    FIELD_HOST,
    FIELD_CONTENT_LENGTH,
    FIELD_TRANSFER_ENCODING,
    FIELD_CONNECTION,
    FIELD_HOP_BY_HOP, /* Keep-Alive, Proxy-Connection, Proxy-Authorization, TE, Upgrade and so on */
    FIELD_OVERRIDE,   /* X-HTTP-Method-Override, X-Original-URL and so on; _ counts as - */
    FIELD_EXPECT,
    FIELD_AUTHORIZATION,
    FIELD_COOKIE,
    FIELD_SET_COOKIE,
};

struct http_field {
    struct slice name;
    struct slice value;
    enum http_field_kind kind;
};

struct http_fields {
    struct http_field *items;
    size_t count;
};

struct http_head {
    /* A request. */
    struct slice method;
    struct slice authority; /* the Host field; empty if there was none */
    struct slice target;    /* as it was sent */
    /* A reply. */
    unsigned status; /* 0 in a request */
    struct slice reason;

    struct http_fields fields;
    bool has_body;   /* false if no content can follow, as with a length of 0 or a reply to HEAD */
    uint64_t length; /* as declared, even with no body; or HTTP_LENGTH_UNKNOWN */

    bool is_sensitive; /* any field may hold a secret, so none may enter a compression table */

    /* What is left of hop-by-hop fields. */
    bool wants_trailers; /* a request's TE, without which gRPC servers do not answer */
    bool is_websocket;   /* a GET that asks for that upgrade, or the 101 that grants it */
};

struct http_field http_field_make(struct slice name, struct slice value);
/* Connection and Transfer-Encoding included. */
bool http_field_is_hop_by_hop(const struct http_field *field);

/* The first field of a kind, or null. */
struct http_field *http_fields_find(const struct http_fields *fields, enum http_field_kind kind);
/* Removes every field of a kind, and keeps the order of the rest. */
void http_fields_remove(struct http_fields *fields, enum http_field_kind kind);
/* These three go by name, in any case. `value`, unless null, gets that of the last one counted. */
size_t http_fields_count(const struct http_fields *fields, struct slice name, struct slice *value);
/* The value is borrowed. */
void http_fields_replace(struct http_fields *fields, struct slice name, struct slice value);
void http_fields_drop(struct http_fields *fields, struct slice name);
/* Replaces the field's value, or adds the field. Both texts are borrowed. */
void http_fields_set(struct http_fields *fields, struct slice name, struct slice value,
                     struct arena *arena);
/* Makes a request offer no content coding and no WebSocket extension. */
void http_ask_for_plain_reply(struct http_fields *fields, struct arena *arena);

/* The memory that a copy takes. */
size_t http_fields_size(const struct http_fields *fields);
struct http_fields http_fields_copy(const struct http_fields *fields, struct arena *arena);
struct http_head http_head_copy(const struct http_head *head, struct arena *arena);

/* For a reply that came without one. May be empty. */
const char *http_reason_phrase(unsigned status);

/* RFC 9110 section 5.5: no control character but tab, and no blank at either end. */
bool http_is_field_value(struct slice text);
/* Whether a Content-Type has a charset in which ASCII text may be spelt otherwise. */
bool http_names_strange_charset(struct slice type);
/* RFC 9110 section 9.2.2. */
bool http_is_idempotent(struct slice method);

/*
 * For heads and trailers that did not come from our HTTP/1.1 parser: whether writing them as
 * HTTP/1.1 gives exactly this one message. Checks syntax, limits and framing, and that there is no
 * hop-by-hop field. A request's target must be in origin form or "*", and its method not CONNECT.
 * A reply with no body and a length other than 0 is valid, but unless it is a 1xx, 204 or 304 it is
 * right only for HEAD: the caller, who knows the method, checks that.
 */
MUST_CHECK bool http_request_is_valid(const struct http_head *head);
MUST_CHECK bool http_reply_is_valid(const struct http_head *head);
MUST_CHECK bool http_trailers_are_valid(const struct http_fields *trailers);
