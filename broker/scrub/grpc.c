/*
 * Passes on the length-prefixed messages of gRPC and gRPC-Web with the secrets in each overwritten,
 * in constant memory. Prefixes stay as they are, and a finished message is never held back.
 */
#include <stdlib.h>

#include "broker/scrub/body.h"
#include "lib/base/memory.h"
#include "lib/base/reader.h"

enum {
    PREFIX_SIZE = 5, /* a byte of flags, and a length */
    FLAG_COMPRESSED = 0x01,
    FLAG_TRAILERS = 0x80, /* gRPC-Web sends them as a last message */
};

struct grpc_scrub {
    struct http_end *client;
    struct scanner scanner;
    char prefix[PREFIX_SIZE];
    size_t gathered;      /* of the prefix; 0 between messages */
    size_t restored;      /* the bytes of the prefix that have come out of the scanner */
    uint32_t remaining;   /* of the message */
    struct buffer output; /* of one call, so that many small messages travel together */
};

/*
 * The prefix is searched with its message, or a body that is only labelled as gRPC could hide a
 * secret by starting it there. It goes out as it came.
 */
static void put_text(void *context, struct slice text)
{
    struct grpc_scrub *scrub = context;
    size_t count = size_min(PREFIX_SIZE - scrub->restored, text.length);
    buffer_append(&scrub->output, slice_bytes(scrub->prefix + scrub->restored, count));
    buffer_append(&scrub->output, slice_drop(text, count));
    scrub->restored += count;
}

static const char *check_flags(char flags)
{
    switch ((uint8_t)flags & ~FLAG_TRAILERS) {
    case 0:
        return NULL;
    case FLAG_COMPRESSED:
        return "a compressed gRPC message cannot be searched for secrets";
    default:
        return "a gRPC message has unknown flags";
    }
}

/* Gives the bytes of `data` that belong to the current prefix, or else to its message. */
static struct slice take_piece(struct grpc_scrub *scrub, struct slice data)
{
    if (scrub->gathered == PREFIX_SIZE) {
        struct slice piece = slice_take(data, scrub->remaining);
        scrub->remaining -= (uint32_t)piece.length;
        return piece;
    }
    struct slice piece = slice_take(data, PREFIX_SIZE - scrub->gathered);
    memcpy(scrub->prefix + scrub->gathered, piece.data, piece.length);
    scrub->gathered += piece.length;
    struct reader length = reader_of(slice_bytes(scrub->prefix + 1, scrub->gathered - 1));
    scrub->remaining = reader_u32(&length);
    return piece;
}

static const char *take_messages(struct grpc_scrub *scrub, struct slice data)
{
    while (data.length) {
        const char *fault = scrub->gathered ? NULL : check_flags(data.data[0]);
        if (fault)
            return fault;
        struct slice piece = take_piece(scrub, data);
        data = slice_drop(data, piece.length);
        if (scrub->gathered < PREFIX_SIZE || scrub->remaining) {
            scanner_write(&scrub->scanner, piece);
            continue;
        }
        /* A length that no prefix follows is false, and may end in the middle of a secret. */
        if (data.length && (uint8_t)data.data[0] & ~(FLAG_TRAILERS | FLAG_COMPRESSED))
            return check_flags(data.data[0]);
        scanner_flush(&scrub->scanner, piece);
        scanner_free(&scrub->scanner); /* the stream may now be idle for hours */
        scrub->gathered = scrub->restored = 0;
    }
    return NULL;
}

struct grpc_scrub *grpc_scrub_new(const struct scanner *model, struct http_end *client)
{
    struct grpc_scrub *scrub = allocate(sizeof *scrub);
    scrub->client = client;
    scrub->scanner = *model;
    scrub->scanner.emit = put_text;
    scrub->scanner.context = scrub;
    return scrub;
}

struct failure grpc_scrub_write(struct grpc_scrub *scrub, struct slice data)
{
    const char *fault = take_messages(scrub, data);
    http_send_data(scrub->client, buffer_slice(&scrub->output));
    buffer_free(&scrub->output);
    return fault ? failure_of(REFUSAL_ORIGIN_MALFORMED, fault) : (struct failure){0};
}

struct failure grpc_scrub_finish(const struct grpc_scrub *scrub)
{
    if (scrub->gathered)
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "a gRPC message was cut short");
    return (struct failure){0};
}

void grpc_scrub_free(struct grpc_scrub *scrub)
{
    if (scrub)
        scanner_free(&scrub->scanner);
    free(scrub);
}
