#include "supervisor/approvals.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "ipc/connect.h"
#include "lib/base/file.h"
#include "lib/net/stream.h"
#include "lib/url/url.h"
#include "policy/ticket/ticket.h"
#include "supervisor/child.h"
#include "supervisor/grants.h"

enum {
    COUNT_LIMIT = 256,
    SANDBOX_COUNT_LIMIT = 32,
    SIZE_LIMIT = 64 * 1024 * 1024,
    SANDBOX_SIZE_LIMIT = 8 * 1024 * 1024,
    BACKLOG_LIMIT = 4 * 1024 * 1024, /* of verdicts that a worker does not read */
};

struct approvals {
    struct loop *loop;
    struct audit_log *log;
    struct list feeds;
    struct list queue;
    struct list watches;
    struct grants grants;
    int channel[2]; /* our end and the connector's; or -1 */
};

struct feed {
    struct link link;
    struct approvals *approvals;
    struct stream *stream;
    bool from_broker;
};

struct entry {
    struct approval approval;
    struct link link;
    struct feed *feed;
    uint64_t number;
    struct buffer message; /* which the approval request's text points into */
    struct timer expiry;
};

static struct entry *entry_of(struct link *link)
{
    return CONTAINER_OF(link, struct entry, link);
}

static void tell_watches(const struct approvals *approvals, const struct approval *arrived)
{
    LIST_EACH (link, &approvals->watches) {
        struct approvals_watch *watch = CONTAINER_OF(link, struct approvals_watch, link);
        watch->changed(watch, arrived);
    }
}

static void remove_entry(struct entry *entry)
{
    list_remove(&entry->link);
    timer_cancel(&entry->expiry);
    tell_watches(entry->feed->approvals, NULL);
    buffer_free(&entry->message);
    free(entry);
}

static void send_verdict(struct feed *feed, uint64_t number, enum verdict verdict, const char *id)
{
    struct approval_message message = {
        .type = APPROVAL_VERDICT, .number = number, .verdict = verdict, .id = slice_of(id)};
    approval_message_write(&message, stream_output(feed->stream));
}

/* The host is that of the URL which the operator saw. If this fails, the connector refuses it. */
static void tell_connector(const struct approvals *approvals,
                           const struct approval_request *request)
{
    struct slice scheme = slice_take(request->url, slice_search(request->url, SLICE("://")) + 3);
    struct slice authority = slice_before(slice_drop(request->url, scheme.length), '/');
    struct url url;
    if (url_parse(slice_take(request->url, scheme.length + authority.length), &url))
        return;
    SCOPED(buffer_free) struct buffer message = {0};
    connect_request_encode(
        &(struct connect_request){.policy = request->policy, .destination = url.destination},
        &message);
    if (buffer_length(&message) <= CONNECT_REQUEST_LIMIT)
        (void)!packet_send(approvals->channel[0], buffer_slice(&message), -1);
}

static void settle(struct entry *entry, enum verdict verdict, const char *id)
{
    if (verdict == VERDICT_APPROVED)
        tell_connector(entry->feed->approvals, &entry->approval.request);
    send_verdict(entry->feed, entry->number, verdict, id);
    remove_entry(entry);
}

static void on_expiry(struct timer *timer)
{
    settle(CONTAINER_OF(timer, struct entry, expiry), VERDICT_EXPIRED, NULL);
}

/* Fifty bits, so that instances need not agree on ids. No two of the characters look alike. */
static void make_id(char id[APPROVAL_ID_LENGTH + 1])
{
    static const char alphabet[] = "23456789abcdefghijkmnpqrstuvwxyz";
    for (size_t i = 0; i < APPROVAL_ID_LENGTH; i++)
        id[i] = alphabet[randombytes_uniform(sizeof alphabet - 1)];
    id[APPROVAL_ID_LENGTH] = '\0';
}

static bool has_room(const struct approvals *approvals, const struct approval_request *request,
                     size_t size)
{
    size_t total_size = size;
    size_t own_size = size;
    size_t own_count = 0;
    LIST_EACH (link, &approvals->queue) {
        const struct entry *entry = entry_of(link);
        total_size += buffer_length(&entry->message);
        if (slice_equal(entry->approval.request.sandbox, request->sandbox) &&
            slice_equal(entry->approval.request.policy, request->policy)) {
            own_size += buffer_length(&entry->message);
            own_count++;
        }
    }
    return approvals->queue.count < COUNT_LIMIT && own_count < SANDBOX_COUNT_LIMIT &&
           total_size <= SIZE_LIMIT && own_size <= SANDBOX_SIZE_LIMIT;
}

static void enqueue(struct feed *feed, struct slice encoded)
{
    struct entry *entry = allocate(sizeof *entry);
    struct approval_message message;
    buffer_append(&entry->message, encoded);
    struct slice copy = buffer_slice(&entry->message);
    REQUIRE(approval_message_read(&copy, &message) == APPROVAL_READ);

    entry->feed = feed;
    entry->number = message.number;
    make_id(entry->approval.id);
    entry->approval.request = message.request;
    entry->approval.asked = audit_clock();
    entry->approval.expires = entry->approval.asked + (uint64_t)message.request.timeout * 1000;
    timer_init(&entry->expiry, feed->approvals->loop, on_expiry);
    timer_set(&entry->expiry, message.request.timeout);
    list_append(&feed->approvals->queue, &entry->link);
    tell_watches(feed->approvals, &entry->approval);
}

static void take_request(struct feed *feed, const struct approval_message *message,
                         struct slice encoded)
{
    struct approvals *approvals = feed->approvals;
    const char *grant = grants_find(&approvals->grants, &message->request, feed->from_broker);
    if (grant) {
        tell_connector(approvals, &message->request);
        send_verdict(feed, message->number, VERDICT_APPROVED, grant);
    } else if (!has_room(approvals, &message->request, encoded.length)) {
        send_verdict(feed, message->number, VERDICT_QUEUE_FULL, NULL);
    } else {
        enqueue(feed, encoded);
    }
}

/* With a null `number`, all of this feed's. */
static void withdraw(const struct feed *feed, const uint64_t *number)
{
    LIST_EACH (link, &feed->approvals->queue) {
        struct entry *entry = entry_of(link);
        if (entry->feed == feed && (!number || entry->number == *number))
            remove_entry(entry);
    }
}

/* False if the feed holds something that its worker may not say. */
static bool read_messages(struct feed *feed)
{
    struct buffer *input = &feed->stream->input;
    for (;;) {
        struct slice rest = buffer_slice(input);
        struct approval_message message;
        enum approval_reading reading = approval_message_read(&rest, &message);
        if (reading != APPROVAL_READ)
            return reading == APPROVAL_INCOMPLETE;

        struct slice encoded = slice_take(buffer_slice(input), buffer_length(input) - rest.length);
        if (message.type == APPROVAL_WITHDRAW)
            withdraw(feed, &message.number);
        else if (message.type == APPROVAL_ASK &&
                 (feed->from_broker || message.request.secrets.length == 0))
            take_request(feed, &message, encoded);
        else
            return false;
        buffer_consume(input, encoded.length);
    }
}

/* A worker whose feed has been closed refuses whatever it would have asked about. */
static void close_feed(struct feed *feed)
{
    withdraw(feed, NULL);
    stream_close(feed->stream, STREAM_DROP);
    list_remove(&feed->link);
    free(feed);
}

static void on_feed(void *owner)
{
    struct feed *feed = owner;
    if (!read_messages(feed) || feed->stream->status != STREAM_OPEN ||
        stream_backlog(feed->stream) > BACKLOG_LIMIT)
        close_feed(feed);
}

void approvals_add_feed(struct approvals *approvals, int descriptor, bool from_broker)
{
    struct feed *feed = allocate(sizeof *feed);
    feed->approvals = approvals;
    feed->from_broker = from_broker;
    feed->stream = stream_new(approvals->loop, descriptor, NULL);
    list_append(&approvals->feeds, &feed->link);
    stream_own(feed->stream, on_feed, feed);
}

int approvals_open_channel(struct approvals *approvals, struct error *error)
{
    if (approvals->channel[1] < 0 && !child_make_pair(SOCK_SEQPACKET, approvals->channel, error))
        return -1;
    return approvals->channel[1];
}

void approvals_watch(struct approvals *approvals, struct approvals_watch *watch)
{
    list_append(&approvals->watches, &watch->link);
}

const struct approval *approvals_next(const struct approvals *approvals,
                                      const struct approval *previous)
{
    struct link *link = previous ? CONTAINER_OF(previous, struct entry, approval)->link.next
                                 : approvals->queue.first;
    return link ? &entry_of(link)->approval : NULL;
}

const struct approval *approvals_find(const struct approvals *approvals, struct slice id)
{
    const struct approval *approval = approvals_next(approvals, NULL);
    while (approval && !slice_is(id, approval->id))
        approval = approvals_next(approvals, approval);
    return approval;
}

/* False if it is a yes that cannot be logged. The log then gets the refusal in its place. */
static bool record_answer(struct approvals *approvals, const struct approval *approval,
                          enum approval_answer answer, const struct audit_actor *by,
                          struct error *error)
{
    static const char *const words[] = {
        [APPROVAL_ONCE] = "once", [APPROVAL_RUN] = "run", [APPROVAL_NO] = "no"};
    const struct approval_request *request = &approval->request;
    /* A query may hold a credential. */
    struct slice url = slice_before(request->url, '?');
    struct slice operations = slice_take(request->operations, AUDIT_TEXT_LIMIT);
    SCOPED_STRING detail = format_string(
        "%s %.*s %.*s%s%.*s", approval->id, SLICE_PRINT(request->method), SLICE_PRINT(url),
        operations.length ? " " : "", SLICE_PRINT(slice_take(operations, operations.length - 1)));
    for (char *end = detail; (end = strchr(end, '\n'));)
        *end = ',';
    detail[ticket_cut_off(slice_of(detail)).length] = '\0';
    struct audit_action action = {.event = "approval",
                                  .sandbox = request->sandbox,
                                  .policy = request->policy,
                                  .detail = slice_of(detail),
                                  .outcome = words[answer],
                                  .by = by};
    if (answer == APPROVAL_NO) {
        audit_log_action(approvals->log, &action);
    } else if (!audit_log_try_action(approvals->log, &action, error)) {
        action.outcome = refusal_code(REFUSAL_AUDIT_FAILED);
        audit_log_action(approvals->log, &action);
        return false;
    }
    return true;
}

static void release_covered(struct approvals *approvals)
{
    LIST_EACH (link, &approvals->queue) {
        struct entry *entry = entry_of(link);
        const char *grant =
            grants_find(&approvals->grants, &entry->approval.request, entry->feed->from_broker);
        if (grant)
            settle(entry, VERDICT_APPROVED, grant);
    }
}

bool approvals_answer(struct approvals *approvals, struct slice id, enum approval_answer answer,
                      const struct audit_actor *by, struct error *error)
{
    const struct approval *approval = approvals_find(approvals, id);
    if (!approval)
        return error_set(error, "no request with that id is waiting");
    struct entry *entry = CONTAINER_OF(approval, struct entry, approval);
    if (answer == APPROVAL_RUN && !grants_admit(&approvals->grants, &approval->request, error))
        return false;

    if (!record_answer(approvals, approval, answer, by, error)) {
        settle(entry, VERDICT_UNRECORDED, approval->id);
        return error_wrap(error, "the audit log cannot be written, so the request was refused");
    }
    if (answer == APPROVAL_NO) {
        settle(entry, VERDICT_REFUSED, approval->id);
    } else if (answer == APPROVAL_ONCE) {
        settle(entry, VERDICT_APPROVED, approval->id);
    } else {
        grants_add(&approvals->grants, &approval->request, entry->feed->from_broker, approval->id);
        release_covered(approvals);
    }
    return true;
}

struct approvals *approvals_new(struct loop *loop, struct audit_log *log)
{
    struct approvals *approvals = allocate(sizeof *approvals);
    approvals->loop = loop;
    approvals->log = log;
    approvals->channel[0] = approvals->channel[1] = -1;
    return approvals;
}

void approvals_free(struct approvals *approvals)
{
    LIST_EACH (link, &approvals->feeds)
        close_feed(CONTAINER_OF(link, struct feed, link));
    LIST_EACH (link, &approvals->watches)
        list_remove(link);
    descriptor_close(&approvals->channel[0]);
    descriptor_close(&approvals->channel[1]);
    grants_free(&approvals->grants);
    free(approvals);
}
