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

struct passage {
    struct passage_plan plan;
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
static void fail(struct passage *passage, enum refusal refusal, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&passage->detail, format, arguments);
    va_end(arguments);
    watch_stop(&passage->watch);
    passage->plan.callback(passage->plan.context,
                           &(struct dial_result){.descriptor = -1,
                                                 .refusal = refusal,
                                                 .detail = buffer_string(&passage->detail)});
}

static void succeed(struct passage *passage, bool is_forwarding)
{
    struct dial_result result = {.descriptor = passage->descriptor,
                                 .is_forwarding = is_forwarding,
                                 .authorization = buffer_slice(&passage->authorization)};
    watch_stop(&passage->watch);
    passage->descriptor = -1;
    passage->plan.callback(passage->plan.context, &result);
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

static void judge_head(struct passage *passage)
{
    unsigned status = read_status(buffer_slice(&passage->head));
    buffer_clear(&passage->head);
    if (status / 100 == 1 && status != 101) /* RFC 9110 section 15.2: another follows */
        return;
    if (status / 100 == 2)
        succeed(passage, false);
    else if (status == 0)
        fail(passage, REFUSAL_CONNECT_FAILED, "upstream.proxy did not answer in HTTP");
    else if (status == 407)
        fail(passage, REFUSAL_CONNECT_FAILED,
             "upstream.proxy answered 407; %s upstream.proxy_login",
             passage->plan.chain->login ? "check" : "set");
    else if (passage->plan.destination->port == scheme_default_port(SCHEME_HTTP) &&
             passage->plan.chain->login)
        fail(passage, REFUSAL_CONNECT_FAILED,
             "upstream.proxy answered CONNECT with %u; with a login, only a host that a rule names "
             "without a wildcard is reached without CONNECT",
             status);
    else
        fail(passage, REFUSAL_CONNECT_FAILED, "upstream.proxy answered CONNECT with %u", status);
}

static bool is_whole(struct slice head)
{
    return slice_ends_with(head, SLICE("\n\r\n")) || slice_ends_with(head, SLICE("\n\n"));
}

/* What follows the head is the origin's and must stay in the socket, so this looks first. */
static ssize_t take_head_bytes(struct passage *passage)
{
    struct buffer *head = &passage->head;
    size_t before = buffer_length(head);
    char *room = buffer_reserve(head, PEEK_SIZE);
    ssize_t seen = recv(passage->descriptor, room, PEEK_SIZE, MSG_PEEK);
    if (seen <= 0)
        return seen;
    buffer_commit(head, (size_t)seen);
    size_t count = 1;
    while (count < (size_t)seen && !is_whole(slice_take(buffer_slice(head), before + count)))
        count++;
    ssize_t taken = recv(passage->descriptor, room, count, 0);
    buffer_truncate(head, before + (taken > 0 ? (size_t)taken : 0));
    return taken;
}

static void on_readable(struct watch *watch)
{
    struct passage *passage = CONTAINER_OF(watch, struct passage, watch);
    ssize_t count = take_head_bytes(passage);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        fail(passage, REFUSAL_CONNECT_FAILED, "upstream.proxy hung up without an answer");
        return;
    }
    passage->reply_length += (size_t)count;
    if (passage->reply_length > REPLY_LIMIT)
        fail(passage, REFUSAL_CONNECT_FAILED, "the answer of upstream.proxy is too long");
    else if (is_whole(buffer_slice(&passage->head)))
        judge_head(passage);
}

static void await(struct passage *passage, enum watch_kind kind, void (*ready)(struct watch *))
{
    watch_stop(&passage->watch);
    watch_init(&passage->watch, passage->plan.loop, passage->descriptor, kind, ready);
    watch_start(&passage->watch);
}

static void on_writable(struct watch *watch)
{
    struct passage *passage = CONTAINER_OF(watch, struct passage, watch);
    struct slice rest = buffer_slice(&passage->request);
    ssize_t count = send(passage->descriptor, rest.data, rest.length, MSG_NOSIGNAL);
    if (count < 0) {
        if (errno != EAGAIN && errno != EINTR)
            fail(passage, REFUSAL_CONNECT_FAILED, "upstream.proxy hung up without an answer");
        return;
    }
    buffer_consume(&passage->request, (size_t)count);
    if (buffer_length(&passage->request) == 0) {
        buffer_free(&passage->request);
        await(passage, WATCH_READ, on_readable);
    }
}

static void on_reached(void *context, const struct dial_result *result)
{
    struct passage *passage = context;
    passage->dial = NULL;
    passage->descriptor = result->descriptor;
    if (result->descriptor >= 0 && passage->plan.is_forwarding)
        succeed(passage, true);
    else if (result->descriptor >= 0)
        await(passage, WATCH_WRITE, on_writable);
    else
        fail(passage,
             result->refusal == REFUSAL_OVERLOADED ? REFUSAL_OVERLOADED : REFUSAL_CONNECT_FAILED,
             "upstream.proxy cannot be reached: %s", result->detail);
}

static void write_connect(struct passage *passage)
{
    const struct destination *to = passage->plan.destination;
    struct buffer *request = &passage->request;
    buffer_printf(request, "CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u\r\nUser-Agent: keyhole\r\n",
                  to->host, to->port, to->host, to->port);
    if (buffer_length(&passage->authorization)) {
        buffer_append(request, SLICE("Proxy-Authorization: "));
        buffer_append(request, buffer_slice(&passage->authorization));
        buffer_append(request, SLICE("\r\n"));
        buffer_free(&passage->authorization);
    }
    buffer_append(request, SLICE("\r\n"));
}

static void reach_proxy(struct passage *passage, struct slice login)
{
    if (login.length) {
        buffer_append(&passage->authorization, SLICE("Basic ")); /* RFC 7617 section 2 */
        encode_base64(&passage->authorization, login);
    }
    if (!passage->plan.is_forwarding)
        write_connect(passage);
    passage->dial = dial_upstream_proxy(passage->plan.dialer, on_reached, passage);
}

void login_wait_supply(struct login_wait *wait, struct slice login)
{
    list_remove(&wait->link);
    reach_proxy(CONTAINER_OF(wait, struct passage, wait), login);
}

void login_wait_settle(struct login_wait *wait, int descriptor, enum refusal refusal,
                       const char *detail)
{
    struct passage *passage = CONTAINER_OF(wait, struct passage, wait);
    REQUIRE((descriptor >= 0) == (refusal == REFUSAL_NONE));
    list_remove(&wait->link);
    passage->descriptor = descriptor;
    if (refusal)
        fail(passage, refusal, "%s", detail);
    else
        succeed(passage, false);
}

struct passage *passage_start(const struct passage_plan *plan)
{
    struct passage *passage = allocate(sizeof *passage);
    passage->plan = *plan;
    passage->descriptor = -1;
    passage->wait.destination = plan->destination;
    if (plan->chain->login) {
        REQUIRE(plan->keeper);
        list_append(&plan->keeper->waits, &passage->wait.link);
        plan->keeper->attend(plan->keeper);
    } else {
        reach_proxy(passage, (struct slice){0});
    }
    return passage;
}

void passage_free(struct passage *passage)
{
    if (!passage)
        return;
    list_remove(&passage->wait.link);
    dial_cancel(passage->dial);
    watch_stop(&passage->watch);
    descriptor_close(&passage->descriptor);
    buffer_free(&passage->authorization);
    buffer_free(&passage->request);
    buffer_free(&passage->head);
    buffer_free(&passage->detail);
    free(passage);
}
