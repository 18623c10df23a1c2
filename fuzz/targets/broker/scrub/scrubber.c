/*
 * A reply that echoes a key, which the first byte chooses. No form of the key is left, the scrubber
 * changes nothing but to overwrite with *, and any split gives the same output, but see
 * may_part_an_escape().
 */
#include "broker/scrub/alphabet.h"
#include "broker/scrub/escapes.h"
#include "broker/scrub/scanner.h"
#include "broker/scrub/wraps.h"
#include "fuzz/fuzz.h"
#include "fuzz/support/echo.h"
#include "fuzz/support/pieces.h"

static void collect(void *output, struct slice text)
{
    buffer_append(output, text);
}

static struct buffer scrub(const struct echo *echo, struct slice text, enum cutting cutting)
{
    struct buffer output = {0};
    struct scrub_hits hits = {0};
    struct scanner scanner = {
        .scrubber = echo->scrubber, .hits = &hits, .emit = collect, .context = &output};
    struct pieces pieces = pieces_of(text, cutting);
    for (struct slice piece; pieces_next(&pieces, &piece);) {
        scanner_write(&scanner, piece);
        if (slice_ends_with(piece, SLICE("\n\n")))
            PROPERTY(buffer_length(&output) == text.length - pieces.rest.length);
    }
    scanner_flush(&scanner, SLICE(""));
    scanner_free(&scanner);
    PROPERTY(hits.count > 0 || slice_equal(buffer_slice(&output), text));
    return output;
}

/*
 * A run too long to hold is cut wherever it has got to, since choosing the place by its bytes would
 * tell of a key's. The second half of an escape is then read as text, which can only add hits.
 */
static bool may_part_an_escape(const struct echo *echo, struct slice text)
{
    size_t minimum = ESCAPE_GROWTH * echo->key.length;
    for (struct slice run, rest = text; wraps_next_run(ALPHABET_LINE, 1, &rest, &run);) {
        if (run.length >= minimum && escapes_in(run))
            return true;
    }
    for (struct slice run; alphabet_next_run(alphabet_of(echo->key), minimum, &text, &run);) {
        if (escapes_in(run))
            return true;
    }
    return false;
}

static void require_no_less_hidden(struct slice split, struct slice whole)
{
    PROPERTY(split.length == whole.length);
    for (size_t i = 0; i < whole.length; i++)
        PROPERTY(split.data[i] == whole.data[i] || split.data[i] == '*');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct echo echo = echo_choose(size ? data[0] : 0);
    struct buffer expanded = echo_expand(&echo, slice_drop(fuzz_input(data, size), 1));
    struct slice text = buffer_slice(&expanded);
    struct buffer whole = scrub(&echo, text, CUT_NOWHERE);
    struct slice scrubbed = buffer_slice(&whole);
    PROPERTY(scrubbed.length == text.length);
    for (size_t i = 0; i < text.length; i++)
        PROPERTY(scrubbed.data[i] == text.data[i] || scrubbed.data[i] == '*');
    echo_require_absent(&echo, scrubbed);
    for (enum cutting cutting = CUT_EVERYWHERE; cutting < CUTTING_COUNT; cutting++) {
        struct buffer split = scrub(&echo, text, cutting);
        if (!slice_equal(buffer_slice(&split), scrubbed)) {
            PROPERTY(may_part_an_escape(&echo, text));
            require_no_less_hidden(buffer_slice(&split), scrubbed);
        }
        buffer_free(&split);
    }
    buffer_free(&whole);
    buffer_free(&expanded);
    return 0;
}
