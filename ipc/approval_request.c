#include "ipc/approval_request.h"

#include "lib/base/reader.h"

/* The body, with room for a head, trailers and a rule at their own limits. */
#define MESSAGE_LIMIT (2 * APPROVAL_REQUEST_BODY_LIMIT)

static void write_approval_request(const struct approval_request *approval_request,
                                   struct buffer *output)
{
    buffer_put_string(output, approval_request->sandbox);
    buffer_put_string(output, approval_request->policy);
    buffer_put_string(output, approval_request->rule);
    buffer_put_string(output, approval_request->method);
    buffer_put_string(output, approval_request->url);
    buffer_put_string(output, approval_request->headers);
    buffer_put_string(output, approval_request->trailers);
    buffer_put_string(output, approval_request->secrets);
    buffer_put_string(output, approval_request->body);
    buffer_put_u8(output, approval_request->has_override);
    buffer_put_u8(output, approval_request->lacks_allow);
    buffer_put_u32(output, approval_request->timeout);
}

static void read_approval_request(struct reader *reader, struct approval_request *approval_request)
{
    approval_request->sandbox = reader_string(reader);
    approval_request->policy = reader_string(reader);
    approval_request->rule = reader_string(reader);
    approval_request->method = reader_string(reader);
    approval_request->url = reader_string(reader);
    approval_request->headers = reader_string(reader);
    approval_request->trailers = reader_string(reader);
    approval_request->secrets = reader_string(reader);
    approval_request->body = reader_string(reader);
    approval_request->has_override = reader_choice(reader, 2);
    approval_request->lacks_allow = reader_choice(reader, 2);
    approval_request->timeout = reader_u32(reader);
    reader->failed |= !slice_is_http_token(approval_request->method) ||
                      approval_request->body.length > APPROVAL_REQUEST_BODY_LIMIT;
}

void approval_request_message_write(const struct approval_request_message *message,
                                    struct buffer *output)
{
    size_t begun = buffer_begin_string(output);
    buffer_put_u8(output, (uint8_t)message->type);
    buffer_put_u64(output, message->number);
    if (message->type == APPROVAL_REQUEST_ASK) {
        write_approval_request(&message->approval_request, output);
    } else if (message->type == APPROVAL_REQUEST_VERDICT) {
        buffer_put_u8(output, (uint8_t)message->verdict);
        buffer_put_string(output, message->id);
    }
    buffer_end_string(output, begun);
}

enum approval_request_reading
approval_request_message_read(struct slice *input, struct approval_request_message *message)
{
    struct reader stream = reader_of(*input);
    uint32_t length = reader_u32(&stream);
    struct reader reader = reader_of(reader_bytes(&stream, length));
    if (length > MESSAGE_LIMIT)
        return APPROVAL_REQUEST_INVALID;
    if (stream.failed)
        return APPROVAL_REQUEST_INCOMPLETE;

    *message = (struct approval_request_message){0};
    message->type = reader_choice(&reader, APPROVAL_REQUEST_MESSAGE_TYPE_COUNT);
    message->number = reader_u64(&reader);
    if (message->type == APPROVAL_REQUEST_ASK) {
        read_approval_request(&reader, &message->approval_request);
    } else if (message->type == APPROVAL_REQUEST_VERDICT) {
        message->verdict = reader_choice(&reader, VERDICT_COUNT);
        message->id = reader_string(&reader);
    }
    if (!reader_done(&reader))
        return APPROVAL_REQUEST_INVALID;
    *input = stream.rest;
    return APPROVAL_REQUEST_READ;
}
