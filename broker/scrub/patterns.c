#include "broker/scrub/patterns.h"

#include <sodium.h>
#include <stdlib.h>

#include "broker/scrub/escapes.h"
#include "lib/base/encoding.h"
#include "lib/base/locked.h"
#include "lib/base/memory.h"

enum {
    ALIGNMENTS = 3,
    SENT_FORMS = 3 + ALIGNMENTS,         /* as it is, percent, JSON, and in Basic */
    FORMS = 4 + SENT_FORMS * ALIGNMENTS, /* as it is, Latin-1, hex twice, and base64 of those */
};

/* The patterns, gathered in ordinary memory until their size is known. */
struct draft {
    struct arena arena;
    struct pattern *patterns;
    size_t count;
    size_t bytes;
};

/* Gives the draft's copy. */
static struct pattern add(struct draft *draft, struct pattern pattern)
{
    if (pattern.text.length == 0)
        return (struct pattern){0};
    pattern.text = arena_copy(&draft->arena, pattern.text);
    draft->patterns[draft->count++] = pattern;
    draft->bytes += pattern.text.length;
    return pattern;
}

/* The characters that depend on the form alone, when it begins `offset` bytes into a group. */
static struct pattern add_base64_at(struct draft *draft, struct pattern form, size_t offset)
{
    struct buffer shifted = {0};
    struct buffer encoded = {0};
    buffer_put_number(&shifted, 0, form.leading_edge);
    buffer_put_number(&shifted, 0, offset);
    size_t first = (8 * buffer_length(&shifted) + 5) / 6;
    buffer_append(&shifted, form.text);
    size_t end = 8 * buffer_length(&shifted) / 6;
    size_t edge_end = (8 * (buffer_length(&shifted) + form.trailing_edge) + 5) / 6;
    encode_base64(&encoded, buffer_slice(&shifted));
    struct pattern added = add(
        draft, (struct pattern){.text = slice_drop(slice_take(buffer_slice(&encoded), end), first),
                                .secret = form.secret,
                                .leading_edge = (uint8_t)(first - 8 * offset / 6),
                                .trailing_edge = (uint8_t)(edge_end - end)});
    buffer_free(&shifted);
    buffer_free(&encoded);
    return added;
}

static void add_base64(struct draft *draft, struct pattern form)
{
    for (size_t offset = 0; form.text.length && offset < ALIGNMENTS; offset++)
        add_base64_at(draft, form, offset);
}

/* The search undoes escapes, but not under base64. So these are the ones that requests carry. */
static void add_base64_of_escaped(struct draft *draft, const struct scrub_value *value)
{
    struct buffer percent = {0};
    struct buffer json = {0};
    encode_percent(&percent, value->value);
    encode_json_string(&json, value->value);
    struct slice unquoted =
        slice_take(slice_drop(buffer_slice(&json), 1), buffer_length(&json) - 2);
    struct slice forms[] = {buffer_slice(&percent), unquoted};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (forms[i].length > value->value.length)
            add_base64(draft, (struct pattern){.text = forms[i], .secret = value->secret});
    }
    buffer_free(&percent);
    buffer_free(&json);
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

static void add_hex(struct draft *draft, const struct scrub_value *value)
{
    struct buffer text = {0};
    encode_hex(&text, value->value);
    add(draft, (struct pattern){.text = buffer_slice(&text), .secret = value->secret});
    for (size_t i = 0; i < buffer_length(&text); i++)
        text.data[i] = (char)(text.data[i] - (text.data[i] >= 'a') * ('a' - 'A'));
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

/* After half an escape, a backslash can spoil more of a pattern than a sieve allows for. */
static struct sieve *make_sieve(const struct scrubber *scrubber, struct arena *arena)
{
    struct slice *texts = arena_array(arena, scrubber->count, sizeof *texts);
    for (size_t i = 0; i < scrubber->count; i++) {
        texts[i] = scrubber->patterns[i + 1].text;
        if (slice_has(texts[i], '\\'))
            return NULL;
    }
    return sieve_new(texts, scrubber->count);
}

static struct scrubber *compile(struct draft *draft, struct error *error)
{
    size_t size = sizeof(struct scrubber) + (draft->count + 1) * sizeof(struct pattern);
    struct scrubber *scrubber = locked_allocate(size + draft->bytes, error);
    if (!scrubber)
        return NULL;
    scrubber->size = size + draft->bytes;
    scrubber->shortest = SIZE_MAX;
    scrubber->buckets = allocate(sizeof *scrubber->buckets << BUCKET_BITS);
    make_key(scrubber);
    char *room = (char *)scrubber + size;
    for (size_t i = 0; i < draft->count; i++) {
        install(scrubber, draft->patterns[i], room);
        room += draft->patterns[i].text.length;
    }
    scrubber->sieve = make_sieve(scrubber, &draft->arena);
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
        struct pattern plain = {.text = value->value, .secret = value->secret};
        add(&draft, plain);
        add_latin1(&draft, value);
        add_hex(&draft, value);
        add_base64_of_escaped(&draft, value);
        /* Basic sends it as base64, which an origin may encode once more. */
        for (size_t offset = 0; offset < ALIGNMENTS; offset++)
            add_base64(&draft, add_base64_at(&draft, plain, offset));
    }
    struct scrubber *scrubber = compile(&draft, error);
    arena_free(&draft.arena);
    return scrubber;
}

size_t scrubber_size(const struct scrubber *scrubber)
{
    return scrubber->size;
}

size_t scrubber_longest(const struct scrubber *scrubber)
{
    return scrubber->longest;
}

void scrubber_free(struct scrubber *scrubber)
{
    if (!scrubber)
        return;
    sieve_free(scrubber->sieve);
    explicit_bzero(scrubber->buckets, sizeof *scrubber->buckets << BUCKET_BITS);
    free(scrubber->buckets);
    locked_free(scrubber);
}
