/*
 * Requests for connections, and the connector's answers, over a SOCK_SEQPACKET pair. No I/O.
 *
 * A request names a policy and a destination, and never an address to connect to. The answer has
 * the request's id and carries the connected socket. A request that is cancelled may still be
 * answered.
 *
 * The connector gets `upstream.proxy_login` on another channel, one for each policy that has a
 * login: it sends any one byte, and the broker answers with a LOGIN_ byte and then the login.
 */
#pragma once

#include "lib/url/destination.h"
#include "policy/policy.h"

#define CONNECT_REQUEST_LIMIT ((size_t)66 * 1024) /* an encoded one, with the longest target */
#define CONNECT_ANSWER_LIMIT 1024
#define LOGIN_ANSWER_LIMIT (1 + SECRET_LIMIT)

enum connect_type {
    CONNECT_OPEN,
    CONNECT_CANCEL, /* only `id` counts */
    CONNECT_TYPE_COUNT,
};

struct connect_request {
    enum connect_type type;
    uint32_t id;
    struct slice policy; /* its name */
    struct destination destination;
    /*
     * Both are empty, unless the connection is for one http:// request that upstream.proxy should
     * forward. The connector then sends the start of that request itself: see `is_forwarding`.
     */
    struct slice method;
    struct slice target;
    struct slice sandbox; /* empty, unless the proxy asks the supervisor for a session */
};

struct connect_result {
    int descriptor;         /* connected, non-blocking and now the callback's; or -1 */
    struct address address; /* connected to, or last blocked or failed; none for a name that
                               upstream.proxy resolves */
    bool is_own_address;    /* with a connection: that address is this machine's */
    enum refusal refusal;   /* with -1 */
    struct slice detail;    /* with a refusal: a clause, valid during the callback */
    /* The socket leads to upstream.proxy, which has the request line, Host and Connection: close.
     */
    bool is_forwarding;
};

typedef void connect_callback(void *context, const struct connect_result *result);

enum {
    LOGIN_UNAVAILABLE,
    LOGIN_FOLLOWS,
};

void connect_request_encode(const struct connect_request *request, struct buffer *output);
/* The request points into `input`. Its destination, method and target are well formed. */
MUST_CHECK bool connect_request_decode(struct slice input, struct connect_request *request);

/* The descriptor travels beside these bytes. */
void connect_answer_encode(uint32_t id, const struct connect_result *result, struct buffer *output);
MUST_CHECK bool connect_answer_decode(struct slice input, uint32_t *id,
                                      struct connect_result *result);
