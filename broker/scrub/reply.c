#include "broker/scrub/reply.h"

#include "broker/scrub/body.h"

enum {
    STATUS_PARTIAL_CONTENT = 206,
    LEAST_MARGIN = 4096, /* leaves room for a longer value that is loaded meanwhile */
};

static const struct slice extensions_name = SLICE_INIT("Sec-WebSocket-Extensions");

static bool has_type_prefix(const struct http_fields *fields, struct slice prefix)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (slice_equal_fold(fields->items[i].name, SLICE("Content-Type")) &&
            slice_equal_fold(slice_take(fields->items[i].value, prefix.length), prefix))
            return true;
    }
    return false;
}

void reply_scrub_prepare_request(struct reply_scrub *scrub, struct http_head *request,
                                 struct arena *arena)
{
    struct http_fields *fields = &request->fields;
    size_t margin = scrubber_longest(scrub->scrubber) + scrub->extra_margin;
    range_widen(&scrub->range, request, size_max(margin, LEAST_MARGIN), arena);
    http_ask_for_plain_reply(fields, arena);
    if (has_type_prefix(fields, SLICE("application/grpc")))
        http_fields_set(fields, SLICE("grpc-accept-encoding"), SLICE("identity"), arena);
}

/* The text form of gRPC-Web is base64 throughout, and is searched as any other body is. */
static bool has_grpc_messages(const struct http_head *head)
{
    return head->has_body && has_type_prefix(&head->fields, SLICE("application/grpc")) &&
           !has_type_prefix(&head->fields, SLICE("application/grpc-web-text"));
}

/* RFC 9110 section 8.4.1. */
static enum coding coding_named(struct slice name)
{
    if (name.length == 0 || slice_equal_fold(name, SLICE("identity")))
        return CODING_IDENTITY;
    if (slice_equal_fold(name, SLICE("gzip")) || slice_equal_fold(name, SLICE("x-gzip")))
        return CODING_GZIP;
    if (slice_equal_fold(name, SLICE("br")))
        return CODING_BROTLI;
    if (slice_equal_fold(name, SLICE("zstd")))
        return CODING_ZSTD;
    return slice_equal_fold(name, SLICE("deflate")) ? CODING_DEFLATE : CODING_UNREADABLE;
}

enum coding reply_coding(const struct http_fields *fields)
{
    enum coding coding = CODING_IDENTITY;
    for (size_t i = 0; i < fields->count; i++) {
        if (!slice_equal_fold(fields->items[i].name, SLICE("Content-Encoding")))
            continue;
        for (struct slice name, rest = fields->items[i].value; slice_next(&rest, ',', &name);) {
            enum coding layer = coding_named(slice_trim(name));
            if (layer != CODING_IDENTITY)
                coding = coding == CODING_IDENTITY ? layer : CODING_UNREADABLE;
        }
    }
    return coding;
}

bool reply_scrub_needs_start(const struct reply_scrub *scrub, const struct http_head *head)
{
    enum coding coding = reply_coding(&head->fields);
    if (scrub->range.kind != RANGE_WIDENED || coding == CODING_IDENTITY ||
        coding == CODING_UNREADABLE)
        return false;
    struct arena arena = {0};
    struct range range = scrub->range;
    struct http_head copy = http_head_copy(head, &arena);
    bool is_part = !range_narrow(&range, &copy, &arena).refusal && range.to_send && !range.is_whole;
    arena_free(&arena);
    return is_part;
}

static void send_to_client(void *context, struct slice text)
{
    struct reply_scrub *scrub = context;
    http_send_data(scrub->client, range_trim(&scrub->range, text));
}

static struct scanner new_scanner(struct reply_scrub *scrub)
{
    return (struct scanner){.scrubber = scrub->scrubber,
                            .later = &scrub->later,
                            .hits = &scrub->hits,
                            .emit = send_to_client,
                            .context = scrub};
}

static void mask_text(struct reply_scrub *scrub, struct slice *text)
{
    struct buffer masked = {0};
    struct scanner scanner = new_scanner(scrub);
    if (scanner_mask(&scanner, *text, &masked)) {
        *text = arena_copy(&scrub->arena, buffer_slice(&masked));
        buffer_free(&masked);
    }
}

static void mask_fields(struct reply_scrub *scrub, struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        /* It frames the message, and codecs write its value themselves. */
        if (fields->items[i].kind == FIELD_CONTENT_LENGTH)
            continue;
        mask_text(scrub, &fields->items[i].name);
        mask_text(scrub, &fields->items[i].value);
    }
}

static struct failure begin_websocket(struct reply_scrub *scrub, const struct http_head *head)
{
    /* RFC 6455 section 4.1: none was offered. */
    if (http_fields_count(&head->fields, extensions_name, NULL))
        return failure_of(REFUSAL_ORIGIN_MALFORMED,
                          "its WebSocket extension cannot be searched for secrets");
    scrub->frames = frame_scrub_new(&scrub->scanner, scrub->client);
    return (struct failure){0};
}

static struct failure begin_body(struct reply_scrub *scrub, struct http_head *head)
{
    REQUIRE(!scrub->scanner.scrubber);
    scrub->scanner = new_scanner(scrub);
    struct failure failure = range_narrow(&scrub->range, head, &scrub->arena);
    if (failure.refusal)
        return failure;
    scrub->remaining = scrub->range.is_trimmed ? scrub->range.fetched : head->length;
    if (head->is_websocket)
        return begin_websocket(scrub, head);
    enum coding coding = head->has_body ? reply_coding(&head->fields) : CODING_IDENTITY;
    if (has_grpc_messages(head) && !scrub->range.is_trimmed)
        scrub->grpc = grpc_scrub_new(&scrub->scanner, scrub->client);
    if (coding == CODING_IDENTITY)
        return (struct failure){0};
    if (coding == CODING_UNREADABLE || scrub->grpc)
        return failure_of(REFUSAL_ORIGIN_MALFORMED,
                          "its Content-Encoding cannot be searched for secrets");
    if (scrub->range.is_trimmed ? !scrub->range.is_whole : head->status == STATUS_PARTIAL_CONTENT)
        return failure_of(REFUSAL_ORIGIN_MALFORMED,
                          "a part of a compressed body cannot be searched for secrets");
    scrub->compressed = compressed_new(coding, &scrub->scanner, scrub->account);
    return (struct failure){0};
}

struct failure reply_scrub_head(struct reply_scrub *scrub, struct http_head *head)
{
    arena_free(&scrub->arena);
    struct failure failure = http_is_interim(head) ? (struct failure){0} : begin_body(scrub, head);
    if (failure.refusal)
        return failure;
    mask_text(scrub, &head->reason);
    mask_fields(scrub, &head->fields);
    http_send_head(scrub->client, head);
    return failure;
}

struct failure reply_scrub_data(struct reply_scrub *scrub, struct slice data)
{
    REQUIRE(scrub->scanner.scrubber);
    if (data.length > scrub->remaining)
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "it is longer than its Content-Range");
    if (scrub->remaining != HTTP_LENGTH_UNKNOWN)
        scrub->remaining -= data.length;
    if (scrub->compressed)
        return compressed_write(scrub->compressed, data);
    if (scrub->frames)
        return frame_scrub_write(scrub->frames, data);
    if (scrub->grpc)
        return grpc_scrub_write(scrub->grpc, data);
    if (scrub->remaining == 0)
        scanner_flush(&scrub->scanner, data);
    else
        scanner_write(&scrub->scanner, data);
    return (struct failure){0};
}

struct failure reply_scrub_finish(struct reply_scrub *scrub, struct http_fields *trailers)
{
    REQUIRE(scrub->scanner.scrubber);
    if (scrub->range.is_trimmed && scrub->remaining)
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "it is shorter than its Content-Range");
    struct failure failure = {0};
    if (scrub->compressed)
        failure = compressed_finish(scrub->compressed);
    else if (scrub->frames)
        failure = frame_scrub_finish(scrub->frames);
    else if (scrub->grpc)
        failure = grpc_scrub_finish(scrub->grpc);
    else
        scanner_flush(&scrub->scanner, (struct slice){0});
    if (failure.refusal)
        return failure;
    mask_fields(scrub, trailers);
    http_send_finish(scrub->client, trailers);
    return failure;
}

bool reply_scrub_is_busy(const struct reply_scrub *scrub)
{
    return scrub->compressed && compressed_is_busy(scrub->compressed);
}

struct failure reply_scrub_resume(struct reply_scrub *scrub)
{
    return compressed_resume(scrub->compressed);
}

bool reply_scrub_has_enough(const struct reply_scrub *scrub)
{
    return scrub->compressed && scrub->range.is_trimmed && scrub->range.to_send == 0;
}

bool reply_scrub_holds_lines(const struct reply_scrub *scrub)
{
    if (scrub->remaining != HTTP_LENGTH_UNKNOWN)
        return false;
    return scrub->compressed ? compressed_holds_lines(scrub->compressed)
                             : scanner_holds_lines(&scrub->scanner);
}

struct failure reply_scrub_release_lines(struct reply_scrub *scrub)
{
    if (scrub->compressed)
        return compressed_release_lines(scrub->compressed);
    scanner_release_lines(&scrub->scanner);
    return (struct failure){0};
}

void reply_scrub_free(struct reply_scrub *scrub)
{
    compressed_free(scrub->compressed);
    frame_scrub_free(scrub->frames);
    grpc_scrub_free(scrub->grpc);
    scrub->compressed = NULL;
    scrub->frames = NULL;
    scrub->grpc = NULL;
    scanner_free(&scrub->scanner);
    arena_free(&scrub->arena);
}
