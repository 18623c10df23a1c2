/*
 * Passes on a server's WebSocket frames with the secrets in each message overwritten, in constant
 * memory. A message in one frame keeps its header. Fragments are cut anew (RFC 6455 section 5.4),
 * so that control frames need not wait for a word that is held back.
 */
#include <stdlib.h>

#include "broker/scrub/body.h"
#include "broker/scrub/escapes.h"
#include "lib/base/memory.h"
#include "lib/http/websocket.h"

struct frame_scrub {
    struct http_end *client;
    struct websocket_parser parser;
    struct scanner scanner;
    enum websocket_opcode opcode; /* of the next data frame to go out */
    size_t hidden;                /* the scanner's next bytes are of a header, and do not go out */
    struct buffer output;         /* of one call, so that many small frames travel together */
};

static void put_data_header(struct frame_scrub *scrub, bool is_final, uint64_t length)
{
    websocket_write_header(&scrub->output,
                           (struct websocket_frame){scrub->opcode, is_final, length});
    scrub->opcode = WEBSOCKET_CONTINUATION;
}

static void put_text(void *context, struct slice text)
{
    struct frame_scrub *scrub = context;
    size_t count = size_min(scrub->hidden, text.length);
    scrub->hidden -= count;
    text = slice_drop(text, count);
    if (text.length == 0)
        return;
    if (!scrub->parser.frame.is_final)
        put_data_header(scrub, false, text.length);
    buffer_append(&scrub->output, text);
}

/*
 * A secret could begin in a frame's length, so the header is searched with the payload. This many
 * of its bytes are left out, since half an escape would swallow the start of the payload.
 */
static size_t count_unsearched(struct slice header)
{
    size_t count = 0;
    while (escapes_in(slice_drop(header, count)))
        count++;
    return count;
}

static void search_header(struct frame_scrub *scrub)
{
    struct buffer header = {0};
    websocket_write_header(&header, scrub->parser.frame);
    struct slice text = slice_drop(buffer_slice(&header), count_unsearched(buffer_slice(&header)));
    scrub->hidden += text.length;
    scanner_write(&scrub->scanner, text);
    buffer_free(&header);
}

static void take_header(struct frame_scrub *scrub)
{
    const struct websocket_frame *frame = &scrub->parser.frame;
    if (frame->opcode != WEBSOCKET_CONTINUATION)
        scrub->opcode = frame->opcode;
    size_t held = buffer_length(&scrub->scanner.held) - scrub->hidden;
    /* Otherwise it would part a word that runs on from the last fragment. */
    if (held == 0)
        search_header(scrub);
    /* Nothing can come between here and the message's end, so all that is left is one frame. */
    if (frame->is_final)
        put_data_header(scrub, true, held + frame->length);
}

static void take_control(struct frame_scrub *scrub, struct slice payload)
{
    size_t code_size = scrub->parser.frame.opcode == WEBSOCKET_CLOSE ? WEBSOCKET_CODE_SIZE : 0;
    struct buffer frame = {0};
    struct buffer masked = {0};
    websocket_write_header(&frame, scrub->parser.frame);
    size_t skipped = count_unsearched(buffer_slice(&frame));
    size_t kept = buffer_length(&frame) + code_size;
    buffer_append(&frame, payload);
    struct slice whole = buffer_slice(&frame);
    struct slice text = slice_drop(whole, skipped);
    if (scanner_mask(&scrub->scanner, text, &masked))
        text = buffer_slice(&masked);
    buffer_append(&scrub->output, slice_take(whole, kept));
    buffer_append(&scrub->output, slice_drop(text, kept - skipped));
    buffer_free(&frame);
    buffer_free(&masked);
}

static void take_event(struct frame_scrub *scrub, const struct websocket_event *event)
{
    if (event->kind == WEBSOCKET_HEADER)
        take_header(scrub);
    if (event->kind == WEBSOCKET_CONTROL) {
        take_control(scrub, event->payload);
    } else if (event->ends_message) {
        scanner_flush(&scrub->scanner, event->payload);
        scanner_free(&scrub->scanner); /* the connection may now be idle for hours */
    } else if (event->kind == WEBSOCKET_PAYLOAD) {
        scanner_write(&scrub->scanner, event->payload);
    }
}

struct frame_scrub *frame_scrub_new(const struct scanner *model, struct http_end *client)
{
    struct frame_scrub *scrub = allocate(sizeof *scrub);
    scrub->client = client;
    scrub->scanner = *model;
    scrub->scanner.emit = put_text;
    scrub->scanner.context = scrub;
    return scrub;
}

struct failure frame_scrub_write(struct frame_scrub *scrub, struct slice data)
{
    struct websocket_event event = {0};
    while (data.length && !event.fault) {
        event = websocket_parse(&scrub->parser, &data);
        take_event(scrub, &event);
    }
    http_send_data(scrub->client, buffer_slice(&scrub->output));
    buffer_free(&scrub->output);
    return event.fault ? failure_of(REFUSAL_ORIGIN_MALFORMED, event.fault) : (struct failure){0};
}

struct failure frame_scrub_finish(const struct frame_scrub *scrub)
{
    if (!websocket_is_between_frames(&scrub->parser))
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "a WebSocket frame was cut short");
    return (struct failure){0};
}

void frame_scrub_free(struct frame_scrub *scrub)
{
    if (scrub)
        scanner_free(&scrub->scanner);
    free(scrub);
}
