#include "broker/scrub/escapes.h"
#include "broker/scrub/patterns.h"
#include "broker/scrub/wraps.h"
#include "lib/base/memory.h"

enum {
    SLIP = ESCAPE_GROWTH, /* decoded bytes by which a misread escape can move a secret's start */
};

struct search {
    const struct scrubber *scrubber;
    struct slice whole;
    struct slice text;           /* the whole, or the bytes of `unwrapped` */
    struct unwrapped *unwrapped; /* a part of the whole, or null */
    size_t limit;
    struct buffer *masked;
    struct scrub_hits *hits;
    size_t reach;
};

/* A run of the text, as it stands or with escapes undone. */
struct reading {
    struct slice bytes;
    size_t offset;             /* of the run in the text */
    struct unescaped *decoded; /* null if it is as it stands */
};

static size_t offset_in_text(const struct reading *reading, size_t index)
{
    return reading->offset + (reading->decoded ? unescaped_origin(reading->decoded, index) : index);
}

static bool is_base64(char byte)
{
    return ascii_is_letter(byte) || ascii_is_digit(byte) || slice_has(SLICE("+/-_"), byte);
}

static bool equal_in_constant_time(struct slice folded, const char *text)
{
    volatile unsigned difference = 0;
    for (size_t i = 0; i < folded.length; i++)
        difference |= (unsigned char)folded.data[i] ^ pattern_fold(text[i]);
    return difference == 0;
}

static size_t offset_in_whole(const struct search *search, size_t index)
{
    struct unwrapped *part = search->unwrapped;
    return part ? (size_t)(part->text.data - search->whole.data) + unwrapped_origin(part, index)
                : index;
}

static void overwrite(struct search *search, size_t secret, size_t start, size_t end)
{
    if (start >= end || offset_in_whole(search, start) >= search->limit)
        return;
    if (buffer_length(search->masked) == 0)
        buffer_append(search->masked, search->whole);
    char *copy = search->masked->data + search->masked->start;
    /* Several readings of a run may find the same echo. */
    bool is_new = false;
    for (size_t i = start; i < end; i++) {
        char *byte = &copy[offset_in_whole(search, i)];
        is_new |= *byte != '*';
        *byte = '*';
    }
    search->hits->count += is_new;
    search->hits->secrets |= (secret_set)1 << secret;
    search->reach = size_max(search->reach, offset_in_whole(search, end - 1) + 1);
}

/*
 * Half an escape before a secret, such as %4, swallows the secret's first characters. So when only
 * the end of one has been found, the text is decoded again from each place where it might begin.
 */
static void confirm_afresh(struct search *search, const struct reading *reading,
                           const struct pattern *pattern, size_t end)
{
    size_t length = pattern->text.length;
    size_t first = offset_in_text(reading, end - size_min(end, length + SLIP));
    size_t last = offset_in_text(reading, size_min(end, end + SLIP - size_min(end, length)));
    struct slice text = slice_take(search->text, offset_in_text(reading, end));
    struct unescaped again = {0};
    for (size_t start = first; start < last; start++) {
        unescape(&again, slice_drop(text, start), reading->decoded->kinds);
        struct slice bytes = buffer_slice(&again.bytes);
        if (bytes.length == length && equal_in_constant_time(pattern->text, bytes.data))
            overwrite(search, pattern->secret, start, text.length);
    }
    unescaped_free(&again);
}

/* Tries the patterns whose window has this hash, ending at `end`. */
__attribute__((noinline)) static void confirm(struct search *search, const struct reading *reading,
                                              size_t end, uint64_t hash)
{
    const struct scrubber *scrubber = search->scrubber;
    struct slice bytes = reading->bytes;
    for (size_t i = scrubber->buckets[pattern_bucket(hash)]; i; i = scrubber->patterns[i].next) {
        const struct pattern *pattern = &scrubber->patterns[i];
        if (pattern->hash != hash)
            continue;
        size_t start = end - size_min(end, pattern->text.length);
        if (pattern->text.length > end ||
            !equal_in_constant_time(pattern->text, bytes.data + start)) {
            if (reading->decoded)
                confirm_afresh(search, reading, pattern, end);
            continue;
        }
        size_t before = 0;
        while (before < size_min(pattern->leading_edge, start) &&
               is_base64(bytes.data[start - before - 1]))
            before++;
        size_t after = 0;
        while (after < size_min(pattern->trailing_edge, bytes.length - end) &&
               is_base64(bytes.data[end + after]))
            after++;
        overwrite(search, pattern->secret, offset_in_text(reading, start - before),
                  offset_in_text(reading, end + after));
    }
}

__attribute__((always_inline)) static inline void
search_windows(struct search *search, const struct reading *reading, size_t clean, unsigned order)
{
    const struct scrubber *scrubber = search->scrubber;
    struct slice bytes = reading->bytes;
    size_t window = (size_t)1 << order;
    uint64_t hash = 0;
    size_t first = size_max(clean, window - 1);
    if (first >= bytes.length)
        return;
#pragma GCC unroll 16
    for (size_t i = 1; i < window; i++)
        hash = pattern_roll(scrubber, order, hash, bytes.data[first - window + i]);
    for (size_t i = first; i < bytes.length; i++) {
        hash = pattern_roll(scrubber, order, hash, bytes.data[i]);
        if (__builtin_expect(scrubber->buckets[pattern_bucket(hash)] != 0, 0))
            confirm(search, reading, i + 1, hash);
    }
}

static void search_reading(struct search *search, const struct reading *reading)
{
    const struct scrubber *scrubber = search->scrubber;
    unsigned orders = scrubber->orders;
    size_t clean = sieve_count_clean(scrubber->sieve, reading->bytes, reading->decoded ? SLIP : 0);
    /* No pattern can end before the shortest does, unless an escape has swallowed its start. */
    if (!reading->decoded)
        clean = size_max(clean, scrubber->shortest - 1);
    /* Nearly every pattern has the longest window, and a constant shift is faster. */
    if (orders >> (WINDOW_ORDERS - 1))
        search_windows(search, reading, clean, WINDOW_ORDERS - 1);
    for (unsigned order = 0; order < WINDOW_ORDERS - 1; order++) {
        if (orders >> order & 1)
            search_windows(search, reading, clean, order);
    }
}

/*
 * Gives the kinds of escape that the run may hold. A secret may itself hold what looks like an
 * escape, so each kind is also tried on its own.
 */
static unsigned search_run(struct search *search, struct slice run, struct unescaped *scratch)
{
    size_t offset = (size_t)(run.data - search->text.data);
    search_reading(search, &(struct reading){run, offset, NULL});
    unsigned present = escapes_in(run);
    for (unsigned kinds = 1; kinds <= present; kinds++) {
        if (kinds & ~present)
            continue;
        unescape(scratch, run, kinds);
        struct slice bytes = buffer_slice(&scratch->bytes);
        if (bytes.length < run.length)
            search_reading(search, &(struct reading){bytes, offset, scratch});
    }
    return present;
}

static void search_region(struct search *search, struct slice region, struct unescaped *scratch,
                          struct unwrapped *unwrapped)
{
    enum alphabet alphabet = search->scrubber->alphabet;
    size_t shortest = search->scrubber->shortest;
    search->text = search->whole;
    search->unwrapped = NULL;
    for (struct slice run, rest = region; alphabet_next_run(alphabet, shortest, &rest, &run);) {
        /* One run can hold a line end only as an escape. */
        if (!search_run(search, run, scratch) && run.length == region.length)
            return;
    }
    search->unwrapped = unwrapped;
    for (struct slice run, rest = region; wraps_next_run(alphabet, shortest, &rest, &run);) {
        unwrap(unwrapped, run);
        search->text = buffer_slice(&unwrapped->bytes);
        search_run(search, search->text, scratch);
    }
}

size_t scrubber_mask(const struct scrubber *scrubber, struct slice text, size_t limit,
                     struct buffer *masked, struct scrub_hits *hits)
{
    REQUIRE(buffer_length(masked) == 0 || buffer_length(masked) == text.length);
    if (text.length < scrubber->shortest)
        return 0;
    struct search search = {scrubber, text, text, NULL, limit, masked, hits, 0};
    struct unescaped scratch = {0};
    struct unwrapped unwrapped = {0};
    for (struct slice region;
         alphabet_next_region(scrubber->alphabet, scrubber->shortest, &text, &region);)
        search_region(&search, region, &scratch, &unwrapped);
    unwrapped_free(&unwrapped);
    unescaped_free(&scratch);
    return search.reach;
}
