#include "fuzz/support/http1_check.h"

#include "fuzz/fuzz.h"
#include "fuzz/support/pieces.h"
#include "fuzz/support/script.h"
#include "lib/http/http1_writer.h"
#include "lib/http/sequence.h"
#include "lib/http/websocket.h"

/* Writing adds up to four fields, which could take a longer input past the limit on their count. */
#define ROUND_TRIP_LIMIT ((HTTP_FIELD_LIMIT - 4) * SLICE("a:\r\n").length)

struct transcript {
    struct buffer messages;   /* what has to survive being written anew */
    struct buffer connection; /* what concerns this hop alone */
    struct buffer written;
    enum http1_framing framing;
    struct http_sequence sequence;
    bool is_interim;
    bool failed;
};

/* The writer may add Host and Content-Length, whose values the head carries apart. */
static void note_fields(struct buffer *messages, const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (field->kind == FIELD_HOST || field->kind == FIELD_CONTENT_LENGTH)
            continue;
        buffer_put_string(messages, field->name);
        buffer_put_string(messages, field->value);
    }
    buffer_put_string(messages, SLICE(""));
}

/* The example of RFC 6455 section 1.3. A head is accepted only if it has that very proof. */
static void check_handshake(const struct http_head *head)
{
    static const char proof[WEBSOCKET_ACCEPT_SIZE] = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=";
    char expected[WEBSOCKET_ACCEPT_SIZE];
    websocket_expect(head, expected);
    bool has_key = false;
    bool has_proof = false;
    for (size_t i = 0; i < head->fields.count; i++) {
        has_key |= slice_is(head->fields.items[i].value, "dGhlIHNhbXBsZSBub25jZQ==");
        has_proof |= slice_is(head->fields.items[i].value, proof);
    }
    PROPERTY(has_key || !slice_is(slice_of(expected), proof));
    PROPERTY(has_proof || !websocket_is_accepted(head, proof));
}

static void note_head(struct transcript *transcript, const struct http_head *head,
                      enum http1_connection connection)
{
    if (head->status)
        PROPERTY(http_reply_is_valid(head));
    else if (slice_has(SLICE("/*"), head->target.data[0]) && !slice_is(head->method, "CONNECT"))
        PROPERTY(http_request_is_valid(head));
    if (head->is_websocket)
        check_handshake(head);
    if (http_is_idempotent(head->method))
        PROPERTY(!slice_is(head->method, "POST") && !slice_is(head->method, "PATCH"));
    transcript->is_interim = http_is_interim(head);
    PROPERTY(http_sequence_head(&transcript->sequence, head));

    struct buffer *messages = &transcript->messages;
    buffer_put_string(messages, head->method);
    buffer_put_string(messages, head->authority);
    buffer_put_string(messages, head->target);
    buffer_put_u32(messages, head->status);
    buffer_put_string(messages, head->status == 100 ? SLICE("Continue") : head->reason);
    buffer_put_u8(messages, head->has_body);
    buffer_put_u64(messages, head->length);
    buffer_put_u8(messages, head->is_websocket);
    note_fields(messages, &head->fields);

    bool is_chunked = head->has_body && head->length == HTTP_LENGTH_UNKNOWN && !head->is_websocket;
    transcript->framing = is_chunked ? HTTP1_CHUNKED : HTTP1_PLAIN;
    http1_write_head(&transcript->written, head, transcript->framing, connection);
}

static enum http1_connection connection_of(const struct http1_event *event)
{
    if (!event->keep_alive)
        return HTTP1_CLOSE;
    return event->is_version_1_0 ? HTTP1_PERSIST_1_0 : HTTP1_PERSIST;
}

static void note_event(struct transcript *transcript, const struct http1_event *event)
{
    switch (event->kind) {
    case HTTP1_HEAD:
        note_head(transcript, &event->head, connection_of(event));
        buffer_put_u8(&transcript->connection, event->is_version_1_0);
        buffer_put_u8(&transcript->connection, event->keep_alive);
        buffer_put_u8(&transcript->connection, event->head.wants_trailers);
        break;
    case HTTP1_DATA:
        PROPERTY(event->data.length > 0);
        PROPERTY(http_sequence_data(&transcript->sequence, event->data.length));
        buffer_append(&transcript->messages, event->data);
        http1_write_data(&transcript->written, transcript->framing, event->data);
        break;
    case HTTP1_END:
        PROPERTY(http_trailers_are_valid(&event->trailers));
        PROPERTY(transcript->is_interim || http_sequence_finish(&transcript->sequence));
        transcript->sequence = (struct http_sequence){0};
        note_fields(&transcript->messages, &event->trailers);
        http1_write_end(&transcript->written, transcript->framing, &event->trailers);
        break;
    case HTTP1_ERROR:
        PROPERTY(event->refusal && event->detail);
        buffer_put_u8(&transcript->connection, (uint8_t)event->refusal);
        transcript->failed = true;
        break;
    case HTTP1_MORE:
        break;
    }
}

static struct transcript transcribe(enum reading reading, struct slice input, enum cutting cutting)
{
    struct transcript transcript = {0};
    struct http1_parser parser;
    http1_parser_init(&parser, reading == READ_REQUESTS ? &http1_requests : &http1_replies);
    parser.answers_head = reading == READ_REPLIES_TO_HEAD;
    parser.answers_websocket = reading == READ_REPLIES_TO_UPGRADE;

    struct buffer arrived = {0};
    struct pieces pieces = pieces_of(input, cutting);
    for (struct slice piece; !transcript.failed && pieces_next(&pieces, &piece);) {
        buffer_append(&arrived, piece);
        struct http1_event event;
        do {
            http1_parse(&parser, buffer_slice(&arrived), &event);
            note_event(&transcript, &event);
            buffer_consume(&arrived, event.consumed);
        } while (event.kind != HTTP1_MORE && !transcript.failed);
    }
    PROPERTY(reading != READ_REQUESTS || !http1_parser_ends_at_close(&parser));
    buffer_put_u8(&transcript.connection, http1_parser_ends_at_close(&parser));
    buffer_free(&arrived);
    http1_parser_free(&parser);
    return transcript;
}

static void transcript_free(struct transcript *transcript)
{
    buffer_free(&transcript->messages);
    buffer_free(&transcript->connection);
    buffer_free(&transcript->written);
}

static void check(enum reading reading, struct slice input)
{
    struct transcript whole = transcribe(reading, input, CUT_NOWHERE);
    for (enum cutting cutting = CUT_EVERYWHERE; cutting < CUTTING_COUNT; cutting++) {
        struct transcript split = transcribe(reading, input, cutting);
        PROPERTY(slice_equal(buffer_slice(&split.messages), buffer_slice(&whole.messages)));
        PROPERTY(slice_equal(buffer_slice(&split.connection), buffer_slice(&whole.connection)));
        transcript_free(&split);
    }
    if (input.length <= ROUND_TRIP_LIMIT) {
        struct transcript again = transcribe(reading, buffer_slice(&whole.written), CUT_NOWHERE);
        PROPERTY(!again.failed);
        PROPERTY(slice_equal(buffer_slice(&again.messages), buffer_slice(&whole.messages)));
        transcript_free(&again);
    }
    transcript_free(&whole);
}

void http1_check(enum reading reading, struct slice input)
{
    struct script script = script_of(input, HTTP_HEAD_LIMIT);
    struct buffer traffic = {0};
    for (struct order order; script_next(&script, &traffic, &order);)
        continue;
    check(reading, buffer_slice(&traffic));
    buffer_free(&traffic);
}
