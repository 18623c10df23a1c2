#include "lib/http/websocket.h"

#include <openssl/evp.h>

#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "lib/base/reader.h"

/* The first two bytes of a frame (RFC 6455 section 5.2). */
enum {
    BIT_FINAL = 0x80,
    BITS_RESERVED = 0x70,
    BITS_OPCODE = 0x0f,
    BIT_MASKED = 0x80,
    BITS_LENGTH = 0x7f,
    LENGTH_IN_TWO_BYTES = 126,
    LENGTH_IN_EIGHT_BYTES = 127,
};

/* Empty unless the field occurs exactly once. */
static struct slice find_only(const struct http_fields *fields, struct slice name)
{
    struct slice value = {0};
    return http_fields_count(fields, name, &value) == 1 ? value : (struct slice){0};
}

void websocket_expect(const struct http_head *request, char accept[WEBSOCKET_ACCEPT_SIZE])
{
    struct slice key = find_only(&request->fields, SLICE("Sec-WebSocket-Key"));
    struct buffer text = {0};
    buffer_append(&text, key);
    buffer_append(&text, SLICE("258EAFA5-E914-47DA-95CA-C5AB0DC85B11"));
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    bool hashed = EVP_Digest(text.data, buffer_length(&text), digest, &length, EVP_sha1(), NULL);
    buffer_clear(&text);
    if (hashed && key.length)
        encode_base64(&text, slice_bytes(digest, length));
    slice_to_string(buffer_slice(&text), accept, WEBSOCKET_ACCEPT_SIZE);
    buffer_free(&text);
}

bool websocket_is_accepted(const struct http_head *reply, const char accept[WEBSOCKET_ACCEPT_SIZE])
{
    return accept[0] && slice_is(find_only(&reply->fields, SLICE("Sec-WebSocket-Accept")), accept);
}

static bool is_control(enum websocket_opcode opcode)
{
    return opcode >= WEBSOCKET_CLOSE;
}

/* The bytes that a length takes beyond a frame's first two. */
static size_t width_of(uint64_t length)
{
    if (length < LENGTH_IN_TWO_BYTES)
        return 0;
    return length <= UINT16_MAX ? 2 : 8;
}

static size_t width_announced(uint8_t second_byte)
{
    if ((second_byte & BITS_LENGTH) < LENGTH_IN_TWO_BYTES)
        return 0;
    return (second_byte & BITS_LENGTH) == LENGTH_IN_TWO_BYTES ? 2 : 8;
}

/* Whether the parser now has at least `count` bytes. */
static bool gather(struct websocket_parser *parser, struct slice *input, size_t count)
{
    REQUIRE(count <= sizeof parser->bytes);
    for (; parser->gathered < count && input->length; *input = slice_drop(*input, 1))
        parser->bytes[parser->gathered++] = input->data[0];
    return parser->gathered >= count;
}

static const char *check_frame(const struct websocket_frame *frame, bool in_message)
{
    switch (frame->opcode) {
    case WEBSOCKET_CONTINUATION: /* RFC 6455 section 5.4 */
        return in_message ? NULL : "a WebSocket frame continues no message";
    case WEBSOCKET_TEXT:
    case WEBSOCKET_BINARY:
        return in_message ? "a WebSocket message begins inside another" : NULL;
    case WEBSOCKET_CLOSE: /* RFC 6455 sections 5.5 and 5.5.1 */
    case WEBSOCKET_PING:
    case WEBSOCKET_PONG:
        if (!frame->is_final || frame->length > WEBSOCKET_CONTROL_LIMIT)
            return "a WebSocket control frame is fragmented or too long";
        if (frame->opcode == WEBSOCKET_CLOSE && frame->length == 1)
            return "a WebSocket close frame has half a status code";
        return NULL;
    }
    return "a WebSocket frame has an unknown opcode";
}

/* RFC 6455 sections 5.1 and 5.2. */
static const char *read_header(struct websocket_parser *parser)
{
    struct reader reader = reader_of(slice_bytes(parser->bytes, parser->gathered));
    uint8_t first = reader_u8(&reader);
    uint8_t second = reader_u8(&reader);
    size_t width = width_announced(second);
    uint64_t length = width ? reader_number(&reader, width) : (uint64_t)(second & BITS_LENGTH);
    parser->frame = (struct websocket_frame){first & BITS_OPCODE, first & BIT_FINAL, length};
    if (first & BITS_RESERVED)
        return "a WebSocket frame has a reserved bit set";
    if (parser->is_masked != (bool)(second & BIT_MASKED))
        return parser->is_masked ? "a WebSocket frame from the client is not masked"
                                 : "a WebSocket frame from the server is masked";
    if (parser->is_masked)
        memcpy(parser->mask, parser->bytes + 2 + width, sizeof parser->mask);
    if (width != width_of(length) || length >> 62)
        return "a WebSocket frame's length is not valid";
    return check_frame(&parser->frame, parser->in_message);
}

static struct websocket_event parse_control(struct websocket_parser *parser, struct slice *input)
{
    size_t length = (size_t)parser->frame.length;
    if (!gather(parser, input, length))
        return (struct websocket_event){.kind = WEBSOCKET_MORE};
    parser->remaining = parser->gathered = 0;
    return (struct websocket_event){.kind = WEBSOCKET_CONTROL,
                                    .payload = slice_bytes(parser->bytes, length)};
}

static struct websocket_event parse_header(struct websocket_parser *parser, struct slice *input)
{
    if (!gather(parser, input, 2))
        return (struct websocket_event){.kind = WEBSOCKET_MORE};
    uint8_t second = (uint8_t)parser->bytes[1];
    size_t mask_size = parser->is_masked && second & BIT_MASKED ? WEBSOCKET_MASK_SIZE : 0;
    if (!gather(parser, input, 2 + width_announced(second) + mask_size))
        return (struct websocket_event){.kind = WEBSOCKET_MORE};
    const char *fault = read_header(parser);
    if (fault)
        return (struct websocket_event){.kind = WEBSOCKET_ERROR, .fault = fault};
    const struct websocket_frame *frame = &parser->frame;
    parser->gathered = 0;
    parser->remaining = frame->length;
    if (is_control(frame->opcode))
        return parse_control(parser, input);
    parser->in_message = !frame->is_final;
    return (struct websocket_event){.kind = WEBSOCKET_HEADER,
                                    .ends_message = frame->is_final && frame->length == 0};
}

struct websocket_event websocket_parse(struct websocket_parser *parser, struct slice *input)
{
    if (input->length == 0)
        return (struct websocket_event){.kind = WEBSOCKET_MORE};
    if (parser->remaining == 0)
        return parse_header(parser, input);
    if (is_control(parser->frame.opcode))
        return parse_control(parser, input);
    struct slice payload = slice_take(*input, parser->remaining);
    *input = slice_drop(*input, payload.length);
    uint64_t offset = parser->frame.length - parser->remaining;
    parser->remaining -= payload.length;
    return (struct websocket_event){.kind = WEBSOCKET_PAYLOAD,
                                    .payload = payload,
                                    .offset = offset,
                                    .ends_message = parser->frame.is_final && !parser->remaining};
}

/* RFC 6455 section 5.3. */
void websocket_unmask(const struct websocket_parser *parser, struct slice piece, uint64_t offset,
                      char *plain)
{
    for (size_t i = 0; i < piece.length; i++)
        plain[i] = (char)(piece.data[i] ^ parser->mask[(offset + i) % WEBSOCKET_MASK_SIZE]);
}

bool websocket_is_between_frames(const struct websocket_parser *parser)
{
    return parser->remaining == 0 && parser->gathered == 0;
}

void websocket_write_header(struct buffer *output, struct websocket_frame frame)
{
    size_t width = width_of(frame.length);
    buffer_put_u8(output, (uint8_t)(frame.opcode | (frame.is_final ? BIT_FINAL : 0)));
    if (width)
        buffer_put_u8(output, width == 2 ? LENGTH_IN_TWO_BYTES : LENGTH_IN_EIGHT_BYTES);
    buffer_put_number(output, frame.length, size_max(width, 1));
}
