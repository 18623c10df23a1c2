#include "ipc/approval_request.h"

#include "lib/base/reader.h"

/* The body, with room for a head, trailers and a rule at their own limits. */
#define MESSAGE_LIMIT (2 * APPROVAL_REQUEST_BODY_LIMIT)

#define AT(member) offsetof(struct approval_request, member)

const struct approval_text approval_texts[APPROVAL_TEXT_COUNT] = {
    {"sandbox", AT(sandbox)},   {"policy", AT(policy)},   {"rule", AT(rule)},
    {"method", AT(method)},     {"url", AT(url)},         {"headers", AT(headers)},
    {"trailers", AT(trailers)}, {"secrets", AT(secrets)}, {"operations", AT(operations)},
    {"body", AT(body)},
};

/* What follows the type and the number in each message. */
static const struct {
    bool has_request;
    bool has_verdict;
} forms[APPROVAL_MESSAGE_TYPE_COUNT] = {
    [APPROVAL_ASK] = {.has_request = true},
    [APPROVAL_WITHDRAW] = {0},
    [APPROVAL_VERDICT] = {.has_verdict = true},
};

struct slice *approval_request_text(struct approval_request *request, size_t index)
{
    return (struct slice *)(void *)((char *)request + approval_texts[index].offset);
}

static void write_request(struct approval_request request, struct buffer *output)
{
    for (size_t i = 0; i < APPROVAL_TEXT_COUNT; i++)
        buffer_put_string(output, *approval_request_text(&request, i));
    buffer_put_u8(output, request.is_body_opaque);
    buffer_put_u8(output, request.has_override);
    buffer_put_u8(output, request.lacks_allow);
    buffer_put_u32(output, request.timeout);
}

static void read_request(struct reader *reader, struct approval_request *request)
{
    for (size_t i = 0; i < APPROVAL_TEXT_COUNT; i++)
        *approval_request_text(request, i) = reader_string(reader);
    request->is_body_opaque = reader_choice(reader, 2);
    request->has_override = reader_choice(reader, 2);
    request->lacks_allow = reader_choice(reader, 2);
    request->timeout = reader_u32(reader);
    reader->failed |=
        !slice_is_http_token(request->method) || request->body.length > APPROVAL_REQUEST_BODY_LIMIT;
}

void approval_message_write(const struct approval_message *message, struct buffer *output)
{
    size_t begun = buffer_begin_string(output);
    buffer_put_u8(output, (uint8_t)message->type);
    buffer_put_u64(output, message->number);
    if (forms[message->type].has_request)
        write_request(message->request, output);
    if (forms[message->type].has_verdict) {
        buffer_put_u8(output, (uint8_t)message->verdict);
        buffer_put_string(output, message->id);
    }
    buffer_end_string(output, begun);
}

enum approval_reading approval_message_read(struct slice *input, struct approval_message *message)
{
    struct reader stream = reader_of(*input);
    uint32_t length = reader_u32(&stream);
    struct reader reader = reader_of(reader_bytes(&stream, length));
    if (length > MESSAGE_LIMIT)
        return APPROVAL_INVALID;
    if (stream.failed)
        return APPROVAL_INCOMPLETE;

    *message = (struct approval_message){0};
    message->type = reader_choice(&reader, APPROVAL_MESSAGE_TYPE_COUNT);
    message->number = reader_u64(&reader);
    if (forms[message->type].has_request)
        read_request(&reader, &message->request);
    if (forms[message->type].has_verdict) {
        message->verdict = reader_choice(&reader, VERDICT_COUNT);
        message->id = reader_string(&reader);
    }
    if (!reader_done(&reader))
        return APPROVAL_INVALID;
    *input = stream.rest;
    return APPROVAL_READ;
}
