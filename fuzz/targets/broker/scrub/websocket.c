/*
 * A server's WebSocket frames. At any split they are written back as they came, and once scrubbed
 * they are still valid frames, with no key in any message however it was fragmented.
 */
#include <sodium.h>

#include "broker/scrub/body.h"
#include "fuzz/fuzz.h"
#include "fuzz/support/pieces.h"
#include "lib/http/websocket.h"

#define KEY "sk-0123456789abcdef"

struct transcript {
    struct buffer written;
    struct buffer messages; /* each followed by a line's end */
    struct buffer controls; /* the same */
    bool failed;
};

static void note_event(struct transcript *transcript, struct websocket_frame frame,
                       struct websocket_event event)
{
    bool is_control = event.kind == WEBSOCKET_CONTROL;
    struct buffer *text = is_control ? &transcript->controls : &transcript->messages;
    if (event.kind == WEBSOCKET_HEADER || is_control)
        websocket_write_header(&transcript->written, frame);
    buffer_append(&transcript->written, event.payload);
    buffer_append(text, event.payload);
    if (event.ends_message || is_control)
        buffer_put_u8(text, '\n');
    transcript->failed = event.kind == WEBSOCKET_ERROR;
}

static struct transcript transcribe(struct slice input, enum cutting cutting)
{
    struct transcript transcript = {0};
    struct websocket_parser parser = {0};
    struct pieces pieces = pieces_of(input, cutting);
    for (struct slice piece; pieces_next(&pieces, &piece);) {
        while (piece.length && !transcript.failed) {
            struct websocket_event event = websocket_parse(&parser, &piece);
            note_event(&transcript, parser.frame, event);
        }
    }
    PROPERTY(slice_starts_with(input, buffer_slice(&transcript.written)));
    if (!transcript.failed && websocket_is_between_frames(&parser))
        PROPERTY(buffer_length(&transcript.written) == input.length);
    return transcript;
}

static void transcript_free(struct transcript *transcript)
{
    buffer_free(&transcript->written);
    buffer_free(&transcript->messages);
    buffer_free(&transcript->controls);
}

struct client {
    struct http_end end;
    struct buffer received;
};

static void on_data(struct http_end *end, struct slice data)
{
    buffer_append(&CONTAINER_OF(end, struct client, end)->received, data);
}

static bool has_key(const struct buffer *text)
{
    return slice_search(buffer_slice(text), SLICE(KEY)) < buffer_length(text);
}

static void check_scrubbed(const struct scrubber *scrubber, struct slice input,
                           enum cutting cutting)
{
    static const struct http_handlers handlers = {.data = on_data};
    struct client client = {.end.handlers = &handlers};
    struct http_end broker = {0};
    http_link(&broker, &client.end);
    struct scrub_hits hits = {0};
    struct frame_scrub *scrub =
        frame_scrub_new(&(struct scanner){.scrubber = scrubber, .hits = &hits}, &broker);
    struct pieces pieces = pieces_of(input, cutting);
    for (struct slice piece; pieces_next(&pieces, &piece);) {
        if (frame_scrub_write(scrub, piece).refusal)
            break;
    }
    frame_scrub_free(scrub);

    struct transcript seen = transcribe(buffer_slice(&client.received), CUT_NOWHERE);
    PROPERTY(!seen.failed && !has_key(&seen.messages) && !has_key(&seen.controls));
    transcript_free(&seen);
    buffer_free(&client.received);
}

static struct scrubber *the_scrubber;

/* LeakSanitizer does not follow pointers in locked memory. */
__attribute__((destructor)) static void free_scrubber(void)
{
    scrubber_free(the_scrubber);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    REQUIRE(sodium_init() >= 0);
    if (!the_scrubber)
        the_scrubber = scrubber_new(&(struct scrub_value){SLICE(KEY), 0}, 1, &error);
    if (!the_scrubber)
        fatal("%s", error.message);

    struct slice input = fuzz_input(data, size);
    struct transcript whole = transcribe(input, CUT_NOWHERE);
    for (enum cutting cutting = CUT_NOWHERE; cutting < CUTTING_COUNT; cutting++) {
        struct transcript split = transcribe(input, cutting);
        PROPERTY(split.failed == whole.failed);
        PROPERTY(slice_equal(buffer_slice(&split.written), buffer_slice(&whole.written)));
        PROPERTY(slice_equal(buffer_slice(&split.messages), buffer_slice(&whole.messages)));
        transcript_free(&split);
        check_scrubbed(the_scrubber, input, cutting);
    }
    transcript_free(&whole);
    return 0;
}
