#include "ipc/frame.h"

#include "lib/base/reader.h"

enum {
    DATA_OVERHEAD = 1 + 8 + 4, /* the type, the exchange, and the length of the bytes */
};

static void put_fields(const struct http_fields *fields, struct buffer *output)
{
    buffer_put_u16(output, (uint16_t)fields->count);
    for (size_t i = 0; i < fields->count; i++) {
        buffer_put_string(output, fields->items[i].name);
        buffer_put_string(output, fields->items[i].value);
    }
}

/* A field's kind is worked out again from its name: the sender is not believed. */
static struct http_fields get_fields(struct reader *reader, struct http_field *items)
{
    struct http_fields fields = {items, reader_u16(reader)};
    if (fields.count > HTTP_FIELD_LIMIT) {
        reader->failed = true;
        fields.count = 0;
    }
    for (size_t i = 0; i < fields.count; i++) {
        struct slice name = reader_string(reader);
        items[i] = http_field_make(name, reader_string(reader));
    }
    return fields;
}

static void put_head(const struct http_head *head, struct buffer *output)
{
    buffer_put_string(output, head->method);
    buffer_put_string(output, head->authority);
    buffer_put_string(output, head->target);
    buffer_put_u16(output, (uint16_t)head->status);
    buffer_put_string(output, head->reason);
    buffer_put_u8(output, head->has_body);
    buffer_put_u64(output, head->length);
    buffer_put_u8(output, head->wants_trailers);
    buffer_put_u8(output, head->is_websocket);
    put_fields(&head->fields, output);
}

static void get_head(struct reader *reader, struct http_field *items, struct http_head *head)
{
    head->method = reader_string(reader);
    head->authority = reader_string(reader);
    head->target = reader_string(reader);
    head->status = reader_u16(reader);
    head->reason = reader_string(reader);
    head->has_body = reader_choice(reader, 2);
    head->length = reader_u64(reader);
    head->wants_trailers = reader_choice(reader, 2);
    head->is_websocket = reader_choice(reader, 2);
    head->fields = get_fields(reader, items);
}

static void put_payload(const struct frame *frame, struct buffer *output)
{
    switch (frame->type) {
    case FRAME_OPEN:
        buffer_put_string(output, frame->opening.sandbox);
        buffer_put_string(output, frame->opening.policy);
        buffer_put_u32(output, frame->opening.generation);
        buffer_put_u8(output, frame->opening.secure);
        buffer_put_string(output, frame->opening.ticket);
        buffer_put_string(output, frame->opening.client);
        break;
    case FRAME_SENT:
        break;
    case FRAME_HEAD:
        put_head(&frame->head, output);
        break;
    case FRAME_FINISH:
        put_fields(&frame->head.fields, output);
        break;
    case FRAME_CREDIT:
        buffer_put_u32(output, frame->credit);
        break;
    case FRAME_CLOSE:
        buffer_put_u8(output, (uint8_t)frame->failure.refusal);
        buffer_put_string(output, frame->failure.detail);
        buffer_put_u32(output, frame->failure.reset);
        buffer_put_u32(output, frame->failure.retry_after);
        buffer_put_u8(output, frame->failure.is_unsent);
        break;
    default:
        buffer_put_string(output, frame->bytes);
    }
}

static void get_payload(struct reader *reader, struct http_field *items, struct frame *frame)
{
    switch (frame->type) {
    case FRAME_OPEN:
        frame->opening.sandbox = reader_string(reader);
        frame->opening.policy = reader_string(reader);
        frame->opening.generation = reader_u32(reader);
        frame->opening.secure = reader_choice(reader, 2);
        frame->opening.ticket = reader_string(reader);
        frame->opening.client = reader_string(reader);
        break;
    case FRAME_SENT:
        break;
    case FRAME_HEAD:
        get_head(reader, items, &frame->head);
        break;
    case FRAME_FINISH:
        frame->head.fields = get_fields(reader, items);
        break;
    case FRAME_CREDIT:
        frame->credit = reader_u32(reader);
        break;
    case FRAME_CLOSE:
        frame->failure.refusal = reader_choice(reader, REFUSAL_COUNT);
        frame->failure.detail = reader_string(reader);
        frame->failure.reset = reader_u32(reader);
        frame->failure.retry_after = reader_u32(reader);
        frame->failure.is_unsent = reader_choice(reader, 2);
        break;
    default:
        frame->bytes = reader_string(reader);
    }
}

size_t frame_encode(const struct frame *frame, struct buffer *output)
{
    size_t start = buffer_begin_string(output);
    buffer_put_u8(output, (uint8_t)frame->type);
    buffer_put_u64(output, frame->exchange);
    put_payload(frame, output);
    buffer_end_string(output, start);
    return buffer_length(output) - start;
}

enum frame_result frame_decode(struct slice input, struct http_field fields[HTTP_FIELD_LIMIT],
                               struct frame *frame)
{
    struct reader outer = reader_of(input);
    uint32_t length = reader_u32(&outer);
    if (length > FRAME_LIMIT)
        return FRAME_INVALID;
    struct reader reader = reader_of(reader_bytes(&outer, length));
    if (outer.failed)
        return FRAME_INCOMPLETE;

    frame->size = input.length - outer.rest.length;
    frame->type = reader_choice(&reader, FRAME_TYPE_COUNT);
    frame->exchange = reader_u64(&reader);
    get_payload(&reader, fields, frame);
    return reader_done(&reader) ? FRAME_COMPLETE : FRAME_INVALID;
}

void frame_encode_data_start(uint64_t exchange, size_t length, struct buffer *output)
{
    REQUIRE(length <= FRAME_DATA_LIMIT);
    buffer_put_u32(output, (uint32_t)(DATA_OVERHEAD + length));
    buffer_put_u8(output, FRAME_DATA);
    buffer_put_u64(output, exchange);
    buffer_put_u32(output, (uint32_t)length);
}

size_t frame_decode_data_start(struct slice input, uint64_t *exchange, size_t *length)
{
    struct reader reader = reader_of(input);
    uint32_t whole = reader_u32(&reader);
    bool is_data = reader_choice(&reader, FRAME_TYPE_COUNT) == FRAME_DATA;
    uint64_t number = reader_u64(&reader);
    uint64_t count = reader_u32(&reader);
    if (reader.failed || !is_data || whole > FRAME_LIMIT || whole != DATA_OVERHEAD + count)
        return 0;
    *exchange = number;
    *length = (size_t)count;
    return input.length - reader.rest.length;
}
