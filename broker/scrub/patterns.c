#include "broker/scrub/patterns.h"

#include <sodium.h>

#include "broker/scrub/escapes.h"
#include "lib/base/encoding.h"
#include "lib/base/locked.h"
#include "lib/base/memory.h"

enum {
    ALIGNMENTS = 3,
    FORMS = 2 + ALIGNMENTS,
};

/* The patterns, gathered in ordinary memory until their size is known. */
struct draft {
    struct arena arena;
    struct pattern *patterns;
    size_t count;
    size_t bytes;
};

static void add(struct draft *draft, struct pattern pattern)
{
    if (pattern.text.length == 0)
        return;
    pattern.text = arena_copy(&draft->arena, pattern.text);
    draft->patterns[draft->count++] = pattern;
    draft->bytes += pattern.text.length;
}

/* The characters that depend on the value alone, when it begins `offset` bytes into a group. */
static void add_base64(struct draft *draft, const struct scrub_value *value, size_t offset)
{
    struct buffer shifted = {0};
    struct buffer encoded = {0};
    buffer_put_number(&shifted, 0, offset);
    buffer_append(&shifted, value->value);
    encode_base64(&encoded, buffer_slice(&shifted));
    size_t first_bit = 8 * offset;
    size_t end_bit = 8 * buffer_length(&shifted);
    struct slice whole = slice_take(buffer_slice(&encoded), end_bit / 6);
    add(draft, (struct pattern){.text = slice_drop(whole, (first_bit + 5) / 6),
                                .secret = value->secret,
                                .leading_edge = first_bit % 6 != 0,
                                .trailing_edge = end_bit % 6 != 0});
    buffer_free(&shifted);
    buffer_free(&encoded);
}

/* Many servers read a field as Latin-1, and would echo it as UTF-8. */
static void add_latin1(struct draft *draft, const struct scrub_value *value)
{
    struct buffer text = {0};
    for (size_t i = 0; i < value->value.length; i++) {
        uint8_t byte = (uint8_t)value->value.data[i];
        if (byte >= 0x80)
            buffer_put_u8(&text, 0xc0 | byte >> 6);
        buffer_put_u8(&text, byte >= 0x80 ? byte & 0xbf : byte);
    }
    if (buffer_length(&text) > value->value.length)
        add(draft, (struct pattern){.text = buffer_slice(&text), .secret = value->secret});
    buffer_free(&text);
}

static void make_key(struct scrubber *scrubber)
{
    randombytes_buf(scrubber->key, sizeof scrubber->key);
    for (size_t byte = 0; byte < COUNT_OF(scrubber->key); byte++)
        scrubber->key[byte] = scrubber->key[pattern_fold((char)byte)];
}

/* `room` takes the pattern's text. */
static void install(struct scrubber *scrubber, struct pattern pattern, char *room)
{
    size_t length = pattern.text.length;
    enum alphabet alphabet = alphabet_of(pattern.text);
    if (alphabet > scrubber->alphabet)
        scrubber->alphabet = alphabet;
    scrubber->shortest = size_min(scrubber->shortest, length);
    scrubber->longest = size_max(
        scrubber->longest, ESCAPE_GROWTH * (length + pattern.leading_edge + pattern.trailing_edge));

    unsigned order = WINDOW_ORDERS - 1;
    while (((size_t)1 << order) > length)
        order--;
    scrubber->orders |= 1U << order;
    for (size_t i = 0; i < length; i++) {
        room[i] = (char)pattern_fold(pattern.text.data[i]);
        pattern.hash = pattern_roll(scrubber, order, pattern.hash, room[i]);
    }
    pattern.text.data = room;

    uint16_t *bucket = &scrubber->buckets[pattern_bucket(pattern.hash)];
    pattern.next = *bucket;
    *bucket = (uint16_t)++scrubber->count;
    scrubber->patterns[*bucket] = pattern;
}

static struct scrubber *compile(const struct draft *draft, struct error *error)
{
    size_t size = sizeof(struct scrubber) + (draft->count + 1) * sizeof(struct pattern);
    struct scrubber *scrubber = locked_allocate(size + draft->bytes, error);
    if (!scrubber)
        return NULL;
    scrubber->shortest = SIZE_MAX;
    make_key(scrubber);
    char *room = (char *)scrubber + size;
    for (size_t i = 0; i < draft->count; i++) {
        install(scrubber, draft->patterns[i], room);
        room += draft->patterns[i].text.length;
    }
    return scrubber;
}

struct scrubber *scrubber_new(const struct scrub_value *values, size_t count, struct error *error)
{
    REQUIRE(count < UINT16_MAX / FORMS);
    struct draft draft = {0};
    draft.patterns = arena_array(&draft.arena, count * FORMS, sizeof *draft.patterns);
    for (size_t i = 0; i < count; i++) {
        const struct scrub_value *value = &values[i];
        REQUIRE(value->secret < POLICY_SECRET_LIMIT);
        REQUIRE(alphabet_leading(ALPHABET_LINE, value->value) == value->value.length);
        add(&draft, (struct pattern){.text = value->value, .secret = value->secret});
        add_latin1(&draft, value);
        for (size_t offset = 0; offset < ALIGNMENTS; offset++)
            add_base64(&draft, value, offset);
    }
    struct scrubber *scrubber = compile(&draft, error);
    arena_free(&draft.arena);
    return scrubber;
}

void scrubber_free(struct scrubber *scrubber)
{
    locked_free(scrubber);
}
