/* What lib/net/http2.c, which has the connection, shares with the file that has its streams. */
#pragma once

#include "lib/http/http2_fields.h"
#include "lib/http/sequence.h"
#include "lib/net/http2.h"

struct http2_stream;

/* Where a server's streams and a client's differ. A process links only the side that it takes. */
struct http2_side {
    struct http_handlers handlers;
    /* Completes `block->head`, or gives the failure. `is_last` is the END_STREAM flag. */
    struct failure (*read_head)(struct http2_stream *stream, struct http2_block *block,
                                bool is_last);
    /* Ends the exchange for something that the peer did, or did not do in time. */
    void (*fail)(struct http2_stream *stream, struct failure failure);
    /* What to tell the exchange of a stream that nghttp2 has closed. */
    struct failure (*describe_end)(const struct http2_stream *stream, bool is_violation);
};

extern const struct http2_side http2_server_side, http2_client_side;

struct http2_session {
    const struct http2_side *side;
    nghttp2_session *nghttp2;
    struct stream *stream;
    struct timeouts timeouts;
    struct http2_service service; /* `open` is null in a client */
    struct list streams;
    struct http2_block block; /* the peer sends one at a time */
    size_t block_frames;
    size_t abandoned;    /* streams that got no whole reply, less those that did since */
    uint64_t forgive_at; /* when that count starts afresh */
    bool has_settings;   /* the peer's */
    bool is_idle;
    bool retiring;
    bool violated;
};

struct http2_stream {
    struct http_end end;
    struct http2_session *session;
    struct link link;
    int32_t id; /* 0 until a client's request is submitted */
    struct timer timer;
    struct task release;

    struct http_sequence incoming;
    size_t fields_size; /* of the heads and trailers to send, which nghttp2 may still hold */
    size_t unconsumed;  /* received while paused */
    bool is_wide;       /* its window for receiving */
    bool answers_head;
    bool rejected; /* the status says that the rest of the request is not wanted */
    bool reset_by_peer;
    bool is_discarding; /* the reply is over and the request is not */

    struct buffer body;
    struct arena arena;
    struct http2_list trailers;
    bool head_sent;
    bool finished;
    bool cut; /* once `body` has gone out, the stream is reset with `cut_code` */
    uint32_t cut_code;
};

static inline bool http2_is_server(const struct http2_session *session)
{
    return session->service.open != NULL;
}

/* Milliseconds of silence after which a stream fails. */
uint64_t http2_timeout_in_force(const struct http2_session *session);

/* Restarts the connection's clock. An idle connection's runs on. */
void http2_session_set_timeout(struct http2_session *session);

struct http2_stream *http2_stream_new(struct http2_session *session, int32_t id);

/* What nghttp2 has received for a stream. */
void http2_stream_take_block(struct http2_stream *stream, struct http2_block *block, bool is_last);
void http2_stream_take_data(struct http2_stream *stream, struct slice data);
void http2_stream_take_end(struct http2_stream *stream);

/* Closes a client's exchange if it is over. */
void http2_stream_settle(struct http2_stream *stream);

/* Moves bytes of the body that nghttp2 has just framed into `output`. */
void http2_stream_give_data(struct http2_stream *stream, size_t length, struct buffer *output);

/* nghttp2 has closed the stream with this code. Frees it. */
void http2_stream_closed(struct http2_stream *stream, uint32_t code);
/* The connection is going. Frees it. */
void http2_stream_abort(struct http2_stream *stream);
