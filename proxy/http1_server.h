/* HTTP/1.1 towards a client: one exchange at a time, so pipelined requests are each judged. */
#pragma once

#include "lib/http/http1_parser.h"
#include "lib/http/http1_writer.h"
#include "proxy/route.h"
#include "worker/worker.h"

enum http1_server_result {
    HTTP1_SERVER_WAITING,
    HTTP1_SERVER_TUNNEL, /* it accepted a CONNECT and fixed the route; the stream is the caller's */
    HTTP1_SERVER_CLOSED, /* it has closed the stream */
};

/* Private; it lives in its client. */
struct http1_server {
    struct http_end end;
    struct worker *worker;
    struct stream *stream;
    struct route *route;
    struct http1_parser parser;
    int state;
    bool head_begun;
    bool half_closed;
    bool is_dismissed;
    bool has_replied; /* a client retries on a used connection that closes, but not on a new one */

    struct http1_exchange {
        bool is_version_1_0;
        bool keep_alive;
        bool expects_continue;
        bool request_done;
        uint64_t unread; /* of the request's body, if its length is known */
        size_t discarded;
        bool reply_begun;
        bool reply_done;
        bool ends_at_close;
        bool switched; /* to WebSocket */
        enum http1_framing framing;
    } current;
};

void http1_server_start(struct http1_server *server, struct worker *worker, struct stream *stream,
                        struct route *route);
/* Call this whenever the stream calls back. Unless it is waiting, the server holds nothing more. */
enum http1_server_result http1_server_advance(struct http1_server *server);
/* It takes no further request, and closes once the current exchange has ended. */
void http1_server_dismiss(struct http1_server *server);
/* Whether no request has begun yet. */
bool http1_server_is_unused(const struct http1_server *server);
