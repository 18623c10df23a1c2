#include "connector/proxy_connect.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "policy/upstream_proxy.h"

enum {
    REPLY_LIMIT = 32 * 1024, /* of all heads, interim ones included */
    PEEK_SIZE = 1024,
};

struct proxy_connect {
    struct proxy_connect_plan plan;
    struct login_wait wait;
    struct dial *dial;
    int descriptor;
    struct watch watch;
    struct buffer authorization;
    struct buffer request;
    struct buffer head; /* of the reply, which could echo the login */
    size_t reply_length;
    struct buffer detail;
};

/* A detail is our own words: the proxy's never reach an agent. */
PRINTF_LIKE(3, 4)
static void fail(struct proxy_connect *proxied, enum refusal refusal, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&proxied->detail, format, arguments);
    va_end(arguments);
    watch_stop(&proxied->watch);
    proxied->plan.callback(proxied->plan.context,
                           &(struct dial_result){.descriptor = -1,
                                                 .refusal = refusal,
                                                 .detail = buffer_string(&proxied->detail)});
}

static void succeed(struct proxy_connect *proxied, bool is_forwarding)
{
    struct dial_result result = {.descriptor = proxied->descriptor,
                                 .is_forwarding = is_forwarding,
                                 .authorization = buffer_slice(&proxied->authorization)};
    watch_stop(&proxied->watch);
    proxied->descriptor = -1;
    proxied->plan.callback(proxied->plan.context, &result);
}

/* RFC 9112 section 4. 0 if the head does not begin with a status line. */
static unsigned read_status(struct slice head)
{
    uint64_t status = 0;
    struct slice rest = slice_drop(head, SLICE("HTTP/1.x ").length);
    bool ok = (slice_starts_with(head, SLICE("HTTP/1.1 ")) ||
               slice_starts_with(head, SLICE("HTTP/1.0 "))) &&
              rest.length > 3 && slice_to_number(slice_take(rest, 3), 599, &status) &&
              status >= 100 && slice_has(SLICE(" \r\n"), rest.data[3]);
    return ok ? (unsigned)status : 0;
}

static void judge_head(struct proxy_connect *proxied)
{
    unsigned status = read_status(buffer_slice(&proxied->head));
    buffer_clear(&proxied->head);
    if (status / 100 == 1 && status != 101) /* RFC 9110 section 15.2: another follows */
        return;
    if (status / 100 == 2)
        succeed(proxied, false);
    else if (status == 0)
        fail(proxied, REFUSAL_CONNECT_FAILED, "upstream.proxy did not answer in HTTP");
    else if (status == 407)
        fail(proxied, REFUSAL_CONNECT_FAILED,
             "upstream.proxy answered 407; %s upstream.proxy_login",
             proxied->plan.upstream_proxy->login ? "check" : "set");
    else if (proxied->plan.destination->port == scheme_default_port(SCHEME_HTTP) &&
             proxied->plan.upstream_proxy->login)
        fail(proxied, REFUSAL_CONNECT_FAILED,
             "upstream.proxy answered CONNECT with %u; with a login, only a host that a rule names "
             "without a wildcard is reached without CONNECT",
             status);
    else
        fail(proxied, REFUSAL_CONNECT_FAILED, "upstream.proxy answered CONNECT with %u", status);
}

static bool is_whole(struct slice head)
{
    return slice_ends_with(head, SLICE("\n\r\n")) || slice_ends_with(head, SLICE("\n\n"));
}

/* What follows the head is the origin's and must stay in the socket, so this looks first. */
static ssize_t take_head_bytes(struct proxy_connect *proxied)
{
    struct buffer *head = &proxied->head;
    size_t before = buffer_length(head);
    char *room = buffer_reserve(head, PEEK_SIZE);
    ssize_t seen = recv(proxied->descriptor, room, PEEK_SIZE, MSG_PEEK);
    if (seen <= 0)
        return seen;
    buffer_commit(head, (size_t)seen);
    size_t count = 1;
    while (count < (size_t)seen && !is_whole(slice_take(buffer_slice(head), before + count)))
        count++;
    ssize_t taken = recv(proxied->descriptor, room, count, 0);
    buffer_truncate(head, before + (taken > 0 ? (size_t)taken : 0));
    return taken;
}

static void on_readable(struct watch *watch)
{
    struct proxy_connect *proxied = CONTAINER_OF(watch, struct proxy_connect, watch);
    ssize_t count = take_head_bytes(proxied);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        fail(proxied, REFUSAL_CONNECT_FAILED, "upstream.proxy hung up without an answer");
        return;
    }
    proxied->reply_length += (size_t)count;
    if (proxied->reply_length > REPLY_LIMIT)
        fail(proxied, REFUSAL_CONNECT_FAILED, "the answer of upstream.proxy is too long");
    else if (is_whole(buffer_slice(&proxied->head)))
        judge_head(proxied);
}

static void await(struct proxy_connect *proxied, enum watch_kind kind,
                  void (*ready)(struct watch *))
{
    watch_stop(&proxied->watch);
    watch_init(&proxied->watch, proxied->plan.loop, proxied->descriptor, kind, ready);
    watch_start(&proxied->watch);
}

static void on_writable(struct watch *watch)
{
    struct proxy_connect *proxied = CONTAINER_OF(watch, struct proxy_connect, watch);
    struct slice rest = buffer_slice(&proxied->request);
    ssize_t count = send(proxied->descriptor, rest.data, rest.length, MSG_NOSIGNAL);
    if (count < 0) {
        if (errno != EAGAIN && errno != EINTR)
            fail(proxied, REFUSAL_CONNECT_FAILED, "upstream.proxy hung up without an answer");
        return;
    }
    buffer_consume(&proxied->request, (size_t)count);
    if (buffer_length(&proxied->request) == 0) {
        buffer_free(&proxied->request);
        await(proxied, WATCH_READ, on_readable);
    }
}

static void on_reached(void *context, const struct dial_result *result)
{
    struct proxy_connect *proxied = context;
    proxied->dial = NULL;
    proxied->descriptor = result->descriptor;
    if (result->descriptor >= 0 && proxied->plan.is_forwarding)
        succeed(proxied, true);
    else if (result->descriptor >= 0)
        await(proxied, WATCH_WRITE, on_writable);
    else
        fail(proxied,
             result->refusal == REFUSAL_OVERLOADED ? REFUSAL_OVERLOADED : REFUSAL_CONNECT_FAILED,
             "upstream.proxy cannot be reached: %s", result->detail);
}

static void write_connect(struct proxy_connect *proxied)
{
    const struct destination *to = proxied->plan.destination;
    struct buffer *request = &proxied->request;
    buffer_printf(request, "CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u\r\nUser-Agent: keyhole\r\n",
                  to->host, to->port, to->host, to->port);
    if (buffer_length(&proxied->authorization)) {
        buffer_append(request, SLICE("Proxy-Authorization: "));
        buffer_append(request, buffer_slice(&proxied->authorization));
        buffer_append(request, SLICE("\r\n"));
        buffer_free(&proxied->authorization);
    }
    buffer_append(request, SLICE("\r\n"));
}

static void reach_proxy(struct proxy_connect *proxied, struct slice login)
{
    if (login.length) {
        buffer_append(&proxied->authorization, SLICE("Basic ")); /* RFC 7617 section 2 */
        encode_base64(&proxied->authorization, login);
    }
    if (!proxied->plan.is_forwarding)
        write_connect(proxied);
    proxied->dial = dial_upstream_proxy(proxied->plan.dialer, on_reached, proxied);
}

void login_wait_resume(struct login_wait *wait, struct slice login)
{
    list_remove(&wait->link);
    reach_proxy(CONTAINER_OF(wait, struct proxy_connect, wait), login);
}

void login_wait_settle(struct login_wait *wait, int descriptor, enum refusal refusal,
                       const char *detail)
{
    struct proxy_connect *proxied = CONTAINER_OF(wait, struct proxy_connect, wait);
    REQUIRE((descriptor >= 0) == (refusal == REFUSAL_NONE));
    list_remove(&wait->link);
    proxied->descriptor = descriptor;
    if (refusal)
        fail(proxied, refusal, "%s", detail);
    else
        succeed(proxied, false);
}

struct proxy_connect *proxy_connect_start(const struct proxy_connect_plan *plan)
{
    struct proxy_connect *proxied = allocate(sizeof *proxied);
    proxied->plan = *plan;
    proxied->descriptor = -1;
    proxied->wait.destination = plan->destination;
    if (plan->upstream_proxy->login) {
        REQUIRE(plan->keeper);
        list_append(&plan->keeper->waits, &proxied->wait.link);
        plan->keeper->attend(plan->keeper);
    } else {
        reach_proxy(proxied, (struct slice){0});
    }
    return proxied;
}

void proxy_connect_free(struct proxy_connect *proxied)
{
    if (!proxied)
        return;
    list_remove(&proxied->wait.link);
    dial_cancel(proxied->dial);
    watch_stop(&proxied->watch);
    descriptor_close(&proxied->descriptor);
    buffer_free(&proxied->authorization);
    buffer_free(&proxied->request);
    buffer_free(&proxied->head);
    buffer_free(&proxied->detail);
    free(proxied);
}
