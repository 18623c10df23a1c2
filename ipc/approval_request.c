#include "ipc/approval_request.h"

#include "lib/base/reader.h"

/* The body, with room for a head, trailers and a rule at their own limits. */
#define MESSAGE_LIMIT (2 * QUESTION_BODY_LIMIT)

static void write_question(const struct question *question, struct buffer *output)
{
    buffer_put_string(output, question->sandbox);
    buffer_put_string(output, question->policy);
    buffer_put_string(output, question->rule);
    buffer_put_string(output, question->method);
    buffer_put_string(output, question->url);
    buffer_put_string(output, question->headers);
    buffer_put_string(output, question->trailers);
    buffer_put_string(output, question->secrets);
    buffer_put_string(output, question->body);
    buffer_put_u8(output, question->has_override);
    buffer_put_u8(output, question->lacks_allow);
    buffer_put_u32(output, question->patience);
}

static void read_question(struct reader *reader, struct question *question)
{
    question->sandbox = reader_string(reader);
    question->policy = reader_string(reader);
    question->rule = reader_string(reader);
    question->method = reader_string(reader);
    question->url = reader_string(reader);
    question->headers = reader_string(reader);
    question->trailers = reader_string(reader);
    question->secrets = reader_string(reader);
    question->body = reader_string(reader);
    question->has_override = reader_choice(reader, 2);
    question->lacks_allow = reader_choice(reader, 2);
    question->patience = reader_u32(reader);
    reader->failed |=
        !slice_is_http_token(question->method) || question->body.length > QUESTION_BODY_LIMIT;
}

void question_message_write(const struct question_message *message, struct buffer *output)
{
    size_t begun = buffer_begin_string(output);
    buffer_put_u8(output, (uint8_t)message->type);
    buffer_put_u64(output, message->number);
    if (message->type == QUESTION_ASK) {
        write_question(&message->question, output);
    } else if (message->type == QUESTION_VERDICT) {
        buffer_put_u8(output, (uint8_t)message->verdict);
        buffer_put_string(output, message->id);
    }
    buffer_end_string(output, begun);
}

enum question_reading question_message_read(struct slice *input, struct question_message *message)
{
    struct reader stream = reader_of(*input);
    uint32_t length = reader_u32(&stream);
    struct reader reader = reader_of(reader_bytes(&stream, length));
    if (length > MESSAGE_LIMIT)
        return QUESTION_INVALID;
    if (stream.failed)
        return QUESTION_INCOMPLETE;

    *message = (struct question_message){0};
    message->type = reader_choice(&reader, QUESTION_MESSAGE_TYPE_COUNT);
    message->number = reader_u64(&reader);
    if (message->type == QUESTION_ASK) {
        read_question(&reader, &message->question);
    } else if (message->type == QUESTION_VERDICT) {
        message->verdict = reader_choice(&reader, VERDICT_COUNT);
        message->id = reader_string(&reader);
    }
    if (!reader_done(&reader))
        return QUESTION_INVALID;
    *input = stream.rest;
    return QUESTION_READ;
}
