/*
 * An HTTP/2 connection by nghttp2, on either side. Each stream is an http_end. A stream's window is
 * opened only while its peer is not full, so flow control reaches from end to end; the connection's
 * window is always open, so one stalled stream holds up no other.
 */
#pragma once

#include "lib/http/end.h"
#include "lib/net/stream.h"
#include "lib/net/timeouts.h"

#define HTTP2_STREAM_LIMIT 128

struct http2_session;

/* What makes a session a server's. */
struct http2_service {
    void *context;
    /* Links a new stream to an exchange. */
    void (*open)(void *context, struct http_end *end);
    /* Ends that exchange for a fault in the request, with a reply that says so. */
    void (*fail)(struct http_end *end, struct failure failure);
};

enum http2_result {
    HTTP2_WAITING,
    HTTP2_ENDED,    /* the owner frees the session */
    HTTP2_VIOLATED, /* the same, and the peer broke the protocol while no stream was open */
};

/* A server's session, and a client's. The stream stays the caller's until the session is freed. */
struct http2_session *http2_session_serve(struct stream *stream, const struct timeouts *timeouts,
                                          const struct http2_service *service);
struct http2_session *http2_session_connect(struct stream *stream, const struct timeouts *timeouts);
/* Closes the stream, and every exchange that is still open. */
void http2_session_free(struct http2_session *session);

/* Call this whenever the stream calls back. */
enum http2_result http2_session_advance(struct http2_session *session);

/* For a server. Asks the client to open no more streams, but takes any that still come. */
void http2_session_give_notice(struct http2_session *session);
/* Says GOAWAY. Open streams go on, and the session ends with the last of them. */
void http2_session_retire(struct http2_session *session);

/* For a client. The limit is a guess until the origin's SETTINGS have come. */
bool http2_session_has_settings(const struct http2_session *session);
size_t http2_session_stream_limit(const struct http2_session *session);
bool http2_session_has_room(const struct http2_session *session);
struct http_end *http2_session_open(struct http2_session *session);
