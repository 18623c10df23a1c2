#include "broker/scrub/scanner.h"

#include "broker/scrub/patterns.h"
#include "broker/scrub/wraps.h"
#include "lib/base/memory.h"

/* Bounds the copies that a hit or an escape makes necessary. One read fits. */
#define PIECE_LIMIT ((size_t)288 * 1024)

static const struct scrubber *later_scrubber(const struct scanner *scanner)
{
    return scanner->later && scanner->later->scrubber ? scanner->later->scrubber
                                                      : scanner->scrubber;
}

/* Null if there is none. */
static const struct scrubber *captured_scrubber(const struct scanner *scanner)
{
    return scanner->later ? scanner->later->captured : NULL;
}

/* A sum, so that a secret which begins within a captured value lies whole in the text too. */
static size_t longest_of(const struct scanner *scanner)
{
    const struct scrubber *captured = captured_scrubber(scanner);
    return size_max(scanner->scrubber->longest, later_scrubber(scanner)->longest) +
           (captured ? captured->longest : 0);
}

static enum alphabet widest_alphabet(const struct scanner *scanner)
{
    const struct scrubber *captured = captured_scrubber(scanner);
    size_t widest = size_max(scanner->scrubber->alphabet, later_scrubber(scanner)->alphabet);
    return (enum alphabet)size_max(widest, captured ? captured->alphabet : 0);
}

static size_t mask_secrets(const struct scanner *scanner, struct slice text, size_t limit,
                           struct buffer *masked, struct scrub_hits *hits)
{
    size_t reach = scrubber_mask(scanner->scrubber, text, limit, masked, hits);
    if (later_scrubber(scanner) == scanner->scrubber)
        return reach;
    struct scrub_hits later = {0};
    reach = size_max(reach, scrubber_mask(later_scrubber(scanner), text, limit, masked, &later));
    hits->count += later.count;
    for (; later.secrets; later.secrets &= later.secrets - 1) {
        size_t index = scanner->later->secrets[__builtin_ctzll(later.secrets)];
        if (index < POLICY_SECRET_LIMIT)
            hits->secrets |= (secret_set)1 << index;
    }
    return reach;
}

/*
 * The agent may have chosen a captured value, such as "Bearer " and a guess. It would learn whether
 * the guess was right if that could match an echoed secret, so the secrets are overwritten first.
 */
size_t scanner_mask(const struct scanner *scanner, struct slice text, struct buffer *masked)
{
    size_t reach = mask_secrets(scanner, text, text.length, masked, scanner->hits);
    if (!captured_scrubber(scanner))
        return reach;
    SCOPED(buffer_free) struct buffer copy = {0};
    buffer_append(&copy, buffer_slice(masked));
    return size_max(reach,
                    scrubber_mask(captured_scrubber(scanner), reach ? buffer_slice(&copy) : text,
                                  text.length, masked, scanner->hits));
}

/* Begins `masked` with what earlier hits have overwritten, and gives the length of that. */
static size_t resume(struct buffer *ahead, struct slice text, struct buffer *masked)
{
    size_t reach = buffer_length(ahead);
    REQUIRE(reach <= text.length);
    if (reach) {
        buffer_append(masked, buffer_slice(ahead));
        buffer_append(masked, slice_drop(text, reach));
        buffer_clear(ahead);
    }
    return reach;
}

/* Searches the first `count` bytes and emits them. What is overwritten from `kept` on is saved. */
static void search_and_emit(struct scanner *scanner, struct slice text, size_t count, size_t kept)
{
    SCOPED(buffer_free) struct buffer first = {0};
    size_t reach = resume(&scanner->masked_ahead, text, &first);
    reach = size_max(reach, mask_secrets(scanner, text, count, &first, scanner->hits));
    buffer_append(&scanner->masked_ahead,
                  slice_drop(slice_take(buffer_slice(&first), reach), kept));

    /* The same order as in scanner_mask(). A captured value may run on into later secrets. */
    const struct scrubber *captured = captured_scrubber(scanner);
    if (captured && count < text.length)
        mask_secrets(scanner, text, text.length, &first, &(struct scrub_hits){0});
    if (buffer_length(&first))
        text = buffer_slice(&first);
    SCOPED(buffer_free) struct buffer second = {0};
    reach = resume(&scanner->captured_ahead, text, &second);
    if (captured)
        reach = size_max(reach, scrubber_mask(captured, text, count, &second, scanner->hits));
    if (reach)
        text = buffer_slice(&second);
    buffer_append(&scanner->captured_ahead, slice_drop(slice_take(text, reach), kept));

    if (scanner->emit && count > scanner->released)
        scanner->emit(scanner->context, slice_drop(slice_take(text, count), scanner->released));
}

/* Emits the first `count` bytes. Every secret that begins in them must lie whole in `text`. */
static void pass(struct scanner *scanner, struct slice text, size_t count)
{
    if (count == 0)
        return;
    search_and_emit(scanner, text, count, count);
    scanner->released -= size_min(scanner->released, count);
    scanner->passed += count;
}

/* How much of the text can be judged whatever follows it. */
static size_t count_settled(const struct scanner *scanner, struct slice text)
{
    struct slice tail = slice_drop(text, text.length - size_min(text.length, longest_of(scanner)));
    size_t count = text.length - wraps_trailing(widest_alphabet(scanner), tail);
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
    size_t count = count_settled(scanner, buffer_slice(&scanner->held));
    REQUIRE(count >= before);
    pass_held(scanner, count);
    buffer_clear(&scanner->held);
    return slice_drop(piece, count - before);
}

/* Takes as much of the piece as it needs to settle what is held, and gives the rest. */
static struct slice extend_held(struct scanner *scanner, struct slice piece, bool is_last)
{
    size_t longest = longest_of(scanner);
    size_t needed = longest + 1; /* count_settled() may keep back a backslash */
    if (piece.length >= 2 * needed)
        return bridge_held(scanner, piece, needed);
    buffer_append(&scanner->held, piece);
    struct slice held = buffer_slice(&scanner->held);
    if (is_last)
        pass_held(scanner, held.length);
    /* Without the slack, a run that came byte by byte would be searched again for each. */
    else if (alphabet_leading(widest_alphabet(scanner), piece) < piece.length ||
             held.length > longest + longest / 8)
        pass_held(scanner, count_settled(scanner, held));
    return (struct slice){0};
}

static void take_piece(struct scanner *scanner, struct slice piece, bool is_last)
{
    if (buffer_length(&scanner->held))
        piece = extend_held(scanner, piece, is_last);
    size_t count = is_last ? piece.length : count_settled(scanner, piece);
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

static size_t count_held_lines(const struct scanner *scanner)
{
    struct slice held = buffer_slice(&scanner->held);
    size_t unfinished = alphabet_trailing(ALPHABET_LINE, held);
    /* A stream that stops in the middle of a word has more likely stalled than had its say. */
    bool is_in_word = slice_trim(slice_drop(held, held.length - unfinished)).length > 0;
    return is_in_word ? 0 : held.length - unfinished;
}

bool scanner_holds_lines(const struct scanner *scanner)
{
    return count_held_lines(scanner) > scanner->released;
}

void scanner_release_lines(struct scanner *scanner)
{
    size_t count = count_held_lines(scanner);
    if (count <= scanner->released)
        return;
    search_and_emit(scanner, buffer_slice(&scanner->held), count, 0);
    scanner->released = count;
}

void scanner_free(struct scanner *scanner)
{
    buffer_free(&scanner->held);
    buffer_free(&scanner->masked_ahead);
    buffer_free(&scanner->captured_ahead);
    scanner->released = 0;
}
