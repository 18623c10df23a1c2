#include "broker/scrub/scanner.h"

#include "broker/scrub/patterns.h"
#include "lib/base/memory.h"

/* Bounds the copies that a hit or an escape makes necessary. One read fits. */
#define PIECE_LIMIT ((size_t)288 * 1024)

/* Emits the first `count` bytes. Every secret that begins in them must lie whole in `text`. */
static void pass(struct scanner *scanner, struct slice text, size_t count)
{
    if (count == 0)
        return;
    struct buffer masked = {0};
    REQUIRE(scanner->masked_ahead <= text.length);
    if (scanner->masked_ahead) {
        buffer_append(&masked, text);
        memset(masked.data, '*', scanner->masked_ahead);
    }
    size_t reach = size_max(scanner->masked_ahead,
                            scrubber_mask(scanner->scrubber, text, count, &masked, scanner->hits));
    scanner->masked_ahead = reach > count ? reach - count : 0;
    scanner->passed += count;
    if (scanner->emit)
        scanner->emit(scanner->context, slice_take(reach ? buffer_slice(&masked) : text, count));
    buffer_free(&masked);
}

/* How much of the text can be judged whatever follows it. */
static size_t count_settled(const struct scrubber *scrubber, struct slice text)
{
    struct slice tail = slice_drop(text, text.length - size_min(text.length, scrubber->longest));
    size_t count = text.length - alphabet_trailing(scrubber->alphabet, tail);
    /* Parting a \\ would turn its second half into the start of another escape. */
    size_t backslashes = 0;
    while (backslashes < count && text.data[count - backslashes - 1] == '\\')
        backslashes++;
    return count - backslashes % 2;
}

static void pass_held(struct scanner *scanner, size_t count)
{
    pass(scanner, buffer_slice(&scanner->held), count);
    buffer_consume(&scanner->held, count);
}

/* Copies only as much of a long run as settles all that is held, and gives the rest. */
static struct slice bridge_held(struct scanner *scanner, struct slice piece, size_t needed)
{
    size_t before = buffer_length(&scanner->held);
    buffer_append(&scanner->held, slice_take(piece, needed));
    size_t count = count_settled(scanner->scrubber, buffer_slice(&scanner->held));
    REQUIRE(count >= before);
    pass_held(scanner, count);
    buffer_clear(&scanner->held);
    return slice_drop(piece, count - before);
}

/* Takes the bytes that continue the held run, and gives the rest. */
static struct slice extend_held(struct scanner *scanner, struct slice piece, bool is_last)
{
    const struct scrubber *scrubber = scanner->scrubber;
    size_t needed = scrubber->longest + 1; /* count_settled() may keep back a backslash */
    size_t count = alphabet_leading(scrubber->alphabet, slice_take(piece, 2 * needed));
    if (count == 2 * needed)
        return bridge_held(scanner, piece, needed);
    buffer_append(&scanner->held, slice_take(piece, count));
    struct slice held = buffer_slice(&scanner->held);
    if (is_last || count < piece.length)
        pass_held(scanner, held.length);
    /* Without the slack, a run that came byte by byte would be searched again for each. */
    else if (held.length > scrubber->longest + scrubber->longest / 8)
        pass_held(scanner, count_settled(scrubber, held));
    return slice_drop(piece, count);
}

static void take_piece(struct scanner *scanner, struct slice piece, bool is_last)
{
    if (buffer_length(&scanner->held))
        piece = extend_held(scanner, piece, is_last);
    size_t count = is_last ? piece.length : count_settled(scanner->scrubber, piece);
    pass(scanner, piece, count);
    buffer_append(&scanner->held, slice_drop(piece, count));
}

static void take(struct scanner *scanner, struct slice data, bool is_last)
{
    for (; data.length > PIECE_LIMIT; data = slice_drop(data, PIECE_LIMIT))
        take_piece(scanner, slice_take(data, PIECE_LIMIT), false);
    take_piece(scanner, data, is_last);
}

void scanner_write(struct scanner *scanner, struct slice data)
{
    take(scanner, data, false);
}

void scanner_flush(struct scanner *scanner, struct slice last)
{
    take(scanner, last, true);
}

void scanner_free(struct scanner *scanner)
{
    buffer_free(&scanner->held);
    scanner->masked_ahead = 0;
}
