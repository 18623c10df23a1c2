#include "connector/proxy_connect.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "connector/service_tls.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "policy/upstream_proxy.h"

enum {
    REPLY_LIMIT = 32 * 1024, /* of all heads, interim ones included */
    PEEK_SIZE = 1024,
};

struct proxy_connect {
    struct dial_plan plan;
    struct destination destination;
    bool is_forwarding;
    struct login_wait wait;
    struct dial *dial;
    struct service_tls *tls; /* during its handshake */
    int descriptor;
    struct watch watch;
    struct buffer request;
    struct buffer head; /* of the reply, which could echo the login */
    size_t reply_length;
    struct buffer detail;
};

static bool is_service(const struct proxy_connect *proxied)
{
    return upstream_proxy_is_service(proxied->plan.policy->upstream_proxy);
}

static const char *name_of(const struct proxy_connect *proxied)
{
    return is_service(proxied) ? "the service of --via" : "upstream.proxy";
}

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
                           &(struct connect_result){.descriptor = -1,
                                                    .refusal = refusal,
                                                    .detail = buffer_slice(&proxied->detail)});
}

static void succeed(struct proxy_connect *proxied)
{
    struct connect_result result = {proxied->descriptor, .is_forwarding = proxied->is_forwarding};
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
        succeed(proxied);
    else if (is_service(proxied) && status == 407)
        fail(proxied, REFUSAL_TICKET_REQUIRED, "the service of --via refused the ticket");
    else if (is_service(proxied))
        fail(proxied, status == 403 ? REFUSAL_NOT_ALLOWED : REFUSAL_CONNECT_FAILED,
             "the service of --via answered with %u; its log says why", status);
    else if (status == 0)
        fail(proxied, REFUSAL_CONNECT_FAILED, "upstream.proxy did not answer in HTTP");
    else if (status == 407)
        fail(proxied, REFUSAL_CONNECT_FAILED,
             "upstream.proxy answered 407; %s upstream.proxy_login",
             proxied->plan.policy->upstream_proxy->login ? "check" : "set");
    else if (proxied->destination.port == scheme_default_port(SCHEME_HTTP) &&
             proxied->plan.policy->upstream_proxy->login)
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
        fail(proxied, REFUSAL_CONNECT_FAILED, "%s hung up without an answer", name_of(proxied));
        return;
    }
    proxied->reply_length += (size_t)count;
    if (proxied->reply_length > REPLY_LIMIT)
        fail(proxied, REFUSAL_CONNECT_FAILED, "the answer of %s is too long", name_of(proxied));
    else if (is_whole(buffer_slice(&proxied->head)))
        judge_head(proxied);
}

static void await(struct proxy_connect *proxied, enum watch_kind kind,
                  void (*ready)(struct watch *))
{
    watch_stop(&proxied->watch);
    watch_init(&proxied->watch, proxied->plan.network->loop, proxied->descriptor, kind, ready);
    watch_start(&proxied->watch);
}

static void on_writable(struct watch *watch)
{
    struct proxy_connect *proxied = CONTAINER_OF(watch, struct proxy_connect, watch);
    struct slice rest = buffer_slice(&proxied->request);
    ssize_t count = send(proxied->descriptor, rest.data, rest.length, MSG_NOSIGNAL);
    if (count < 0) {
        if (errno != EAGAIN && errno != EINTR)
            fail(proxied, REFUSAL_CONNECT_FAILED, "%s hung up without an answer", name_of(proxied));
        return;
    }
    buffer_consume(&proxied->request, (size_t)count);
    if (buffer_length(&proxied->request) > 0)
        return;
    buffer_free(&proxied->request);
    if (proxied->is_forwarding)
        succeed(proxied);
    else
        await(proxied, WATCH_READ, on_readable);
}

static void on_reached(void *context, const struct connect_result *result)
{
    struct proxy_connect *proxied = context;
    proxied->dial = NULL;
    proxied->tls = NULL;
    proxied->descriptor = result->descriptor;
    if (result->descriptor >= 0)
        await(proxied, WATCH_WRITE, on_writable);
    else
        fail(proxied,
             result->refusal == REFUSAL_OVERLOADED ? REFUSAL_OVERLOADED : REFUSAL_CONNECT_FAILED,
             "%s cannot be reached: %.*s", name_of(proxied), SLICE_PRINT(result->detail));
}

static void on_service_reached(void *context, const struct connect_result *result)
{
    struct proxy_connect *proxied = context;
    if (result->descriptor < 0) {
        on_reached(proxied, result);
        return;
    }
    struct dial_plan plan = proxied->plan;
    plan.callback = on_reached;
    plan.context = proxied;
    proxied->dial = NULL;
    proxied->tls = service_tls_start(&plan, result->descriptor);
}

static void write_request_start(struct buffer *output, const struct connect_request *request)
{
    const struct destination *to = &request->destination;
    if (!request->method.length) {
        buffer_printf(output, "CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u\r\n", to->host, to->port,
                      to->host, to->port);
        return;
    }
    /* RFC 9112 sections 3.2.2 and 3.2.4. The proxy goes by the target, and not by any Host. */
    buffer_printf(output, "%.*s http://", SLICE_PRINT(request->method));
    destination_write_authority(to, output);
    if (!slice_is(request->target, "*"))
        buffer_append(output, request->target);
    buffer_append(output, SLICE(" HTTP/1.1\r\nConnection: close\r\n"));
}

/* Host comes last when forwarding, so that no folded line can extend one of the other fields. */
static void write_request_end(struct proxy_connect *proxied, struct slice login)
{
    struct buffer *output = &proxied->request;
    if (login.length) {
        buffer_append(output, SLICE("Proxy-Authorization: Basic ")); /* RFC 7617 section 2 */
        SCOPED(buffer_free) struct buffer credentials = {0};
        buffer_append(&credentials, is_service(proxied) ? SLICE("keyhole:") : SLICE(""));
        buffer_append(&credentials, login);
        encode_base64(output, buffer_slice(&credentials));
        buffer_append(output, SLICE("\r\n"));
    }
    if (proxied->is_forwarding) {
        buffer_append(output, SLICE("Host: "));
        destination_write_authority(&proxied->destination, output);
    } else {
        buffer_append(output, SLICE("User-Agent: keyhole\r\n"));
    }
    buffer_append(output, SLICE("\r\n"));
}

static void on_login(struct login_wait *wait, struct slice login, enum refusal refusal)
{
    struct proxy_connect *proxied = CONTAINER_OF(wait, struct proxy_connect, wait);
    if (refusal) {
        fail(proxied, refusal,
             refusal == REFUSAL_BROKER_DOWN ? "only the broker has upstream.proxy_login"
                                            : "the source of upstream.proxy_login is failing");
        return;
    }
    write_request_end(proxied, login);
    struct dial_plan plan = proxied->plan;
    plan.callback = is_service(proxied) ? on_service_reached : on_reached;
    plan.context = proxied;
    proxied->dial = dial_upstream_proxy(&plan);
}

struct proxy_connect *proxy_connect_start(const struct dial_plan *plan,
                                          const struct connect_request *request)
{
    struct proxy_connect *proxied = allocate(sizeof *proxied);
    proxied->plan = *plan;
    proxied->destination = request->destination;
    proxied->is_forwarding = request->method.length > 0;
    proxied->descriptor = -1;
    proxied->wait.ready = on_login;
    write_request_start(&proxied->request, request);
    if (plan->policy->upstream_proxy->login)
        login_source_ask(plan->login, &proxied->wait);
    else
        on_login(&proxied->wait, (struct slice){0}, REFUSAL_NONE);
    return proxied;
}

void proxy_connect_free(struct proxy_connect *proxied)
{
    if (!proxied)
        return;
    list_remove(&proxied->wait.link);
    dial_cancel(proxied->dial);
    service_tls_cancel(proxied->tls);
    watch_stop(&proxied->watch);
    descriptor_close(&proxied->descriptor);
    buffer_free(&proxied->request);
    buffer_free(&proxied->head);
    buffer_free(&proxied->detail);
    free(proxied);
}
