#include "tests/unit/lib/http/transcript.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tests/unit/support/unit.h"

static void put_fields(struct buffer *output, const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        buffer_printf(output, "|%.*s=%.*s", SLICE_PRINT(fields->items[i].name),
                      SLICE_PRINT(fields->items[i].value));
    }
    buffer_put_u8(output, ']');
}

static void put_head(struct buffer *output, const struct http1_event *event)
{
    const struct http_head *head = &event->head;
    if (head->status) {
        assert_true(http_reply_is_valid(head));
        buffer_printf(output, "[%u %.*s", head->status, SLICE_PRINT(head->reason));
    } else {
        if (slice_has(SLICE("/*"), head->target.data[0]) && !slice_is(head->method, "CONNECT"))
            assert_true(http_request_is_valid(head));
        buffer_printf(output, "[%.*s %.*s @%.*s", SLICE_PRINT(head->method),
                      SLICE_PRINT(head->target), SLICE_PRINT(head->authority));
    }
    buffer_printf(output, "%s%s%s", event->is_version_1_0 ? " 1.0" : "",
                  event->keep_alive ? "" : " close", head->has_body ? " body" : "");
    if (head->length != HTTP_LENGTH_UNKNOWN)
        buffer_printf(output, " length=%" PRIu64, head->length);
    put_fields(output, &head->fields);
}

static void put_event(struct buffer *output, const struct http1_event *event)
{
    if (event->kind == HTTP1_HEAD) {
        put_head(output, event);
    } else if (event->kind == HTTP1_DATA) {
        assert_true(event->data.length > 0);
        buffer_append(output, event->data);
    } else if (event->kind == HTTP1_END) {
        assert_true(http_trailers_are_valid(&event->trailers));
        buffer_append(output, SLICE("[end"));
        put_fields(output, &event->trailers);
    } else if (event->kind == HTTP1_ERROR) {
        assert_non_null(event->detail);
        buffer_printf(output, "[%u %s]", refusal_status(event->refusal),
                      refusal_code(event->refusal));
    }
}

/* From a copy of the exact size, so that the sanitizer sees a read past it or a kept pointer. */
static struct http1_event parse_copy(struct http1_parser *parser, struct slice input,
                                     struct buffer *output)
{
    struct http1_event event;
    char *copy = memcpy(allocate_raw(input.length), input.data, input.length);
    http1_parse(parser, slice_bytes(copy, input.length), &event);
    assert_true(event.consumed <= input.length);
    put_event(output, &event);
    free(copy);
    return event;
}

void transcribe(struct buffer *output, enum reading reading, struct slice input, size_t first,
                size_t step)
{
    struct http1_parser parser;
    struct http1_event event = {0};
    http1_parser_init(&parser, reading == REQUESTS ? &http1_requests : &http1_replies);
    parser.answers_head = reading == REPLIES_TO_HEAD;
    for (size_t arrived = size_min(first, input.length); event.kind != HTTP1_ERROR;) {
        event = parse_copy(&parser, slice_take(input, arrived), output);
        input = slice_drop(input, event.consumed);
        arrived -= event.consumed;
        if (event.kind == HTTP1_MORE && arrived == input.length)
            break;
        if (event.kind == HTTP1_MORE)
            arrived += size_min(step, input.length - arrived);
    }
    if (http1_parser_ends_at_close(&parser))
        buffer_append(output, SLICE("[until close]"));
    if (event.kind != HTTP1_ERROR && input.length)
        buffer_printf(output, "[left %zu]", input.length);
    http1_parser_free(&parser);
}

size_t seeded_below(uint64_t *seed, size_t limit)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % limit;
}
