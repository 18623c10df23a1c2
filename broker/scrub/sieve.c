/*
 * Passes over clean text in strides, so that the search need not hash every byte of a long run.
 *
 * Wherever a pattern lies, one stride begins in a window near its end. A table takes each such
 * window to the distance from there to the pattern's last window, and to that window's keyed hash.
 * Every stride looks up its window, hashes the text at whatever distance the slot gives, and
 * compares. So the work is the same whether the first window was a pattern's or not, and the one
 * branch needs the whole last window, as patterns.h requires. No branch and no address depends on
 * the distance. Otherwise an agent who knew 15 bytes of a key could test guesses at the next.
 */
#include <immintrin.h>
#include <sodium.h>
#include <stdlib.h>

#include "broker/scrub/patterns.h"
#include "lib/base/locked.h"
#include "lib/base/memory.h"

#ifdef __x86_64__
#endif

enum {
    WINDOW = 16,
    LEAST_STRIDE = WINDOW, /* a shorter one would save nothing */
    STRIDE_LIMIT = 64,     /* a power of two: a slot's low bits are its distance */
    ENTRY_LIMIT = 2048,    /* there are two to four slots for each */
    SLOTS_PER_GROUP = 4,   /* a window's hash names its group, whose multiplier finds the slot */
    WAY_LIMIT = 3,         /* patterns that share a window and end differently need a slot each */
    BATCH = 32,
    MULTIPLIER_TRIES = 20000,
};

struct sieve {
    uint32_t key[WINDOW / sizeof(uint32_t)];
    size_t stride;
    size_t ways;
    unsigned slot_shift;
    size_t group_mask;
    uint32_t multipliers[2 * ENTRY_LIMIT / SLOTS_PER_GROUP];
    uint64_t slots[]; /* 0 is free */
};

struct entry {
    uint64_t hash;
    uint64_t slot;      /* what to put there */
    struct entry *next; /* in its group */
    uint64_t *taken;
};

/* The compiler's portable vectors. */
typedef signed char byte_lanes __attribute__((vector_size(WINDOW)));
typedef uint32_t word_lanes __attribute__((vector_size(WINDOW)));

/* Folds as pattern_fold() does, and then multiplies keyed words in pairs, like NH in RFC 4418. */
static inline uint64_t hash_lanes(const struct sieve *sieve, byte_lanes bytes)
{
    word_lanes key;
    memcpy(&key, sieve->key, WINDOW);
    bytes ^= (byte_lanes)(((bytes == '-') & ('-' ^ '+')) | ((bytes == ' ') & (' ' ^ '+')) |
                          ((bytes == '_') & ('_' ^ '/')));
    word_lanes words = (word_lanes)bytes + key;
#ifdef __x86_64__
    __m128i products = _mm_mul_epu32((__m128i)words, _mm_srli_epi64((__m128i)words, 32));
    return (uint64_t)_mm_cvtsi128_si64(_mm_add_epi64(products, _mm_srli_si128(products, 8)));
#else
    return (uint64_t)words[0] * words[1] + (uint64_t)words[2] * words[3];
#endif
}

static inline byte_lanes load(const char *window)
{
    byte_lanes bytes;
    memcpy(&bytes, window, WINDOW);
    return bytes;
}

/*
 * The window at a secret distance into some blocks of text. Every block is read, and each lane
 * keeps its last byte before the window's end. That gives the window rotated by the distance.
 */
static inline byte_lanes pick_window(const char *text, size_t blocks, size_t distance)
{
    const byte_lanes lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    byte_lanes beyond = (signed char)distance - lanes;
    byte_lanes window = load(text);
    for (size_t i = 1; i < blocks; i++, beyond -= WINDOW)
        window ^= (window ^ load(text + i * WINDOW)) & (beyond > 0);
    return window;
}

/* The hash of what pick_window() gives for a window at that distance. */
static uint64_t hash_rotated(const struct sieve *sieve, const char *window, size_t distance)
{
    byte_lanes rotated = {0};
    for (size_t i = 0; i < WINDOW; i++)
        rotated[(i + distance) % WINDOW] = (signed char)window[i];
    return hash_lanes(sieve, rotated);
}

static inline size_t group_of(const struct sieve *sieve, uint64_t hash)
{
    return (size_t)(hash >> 32) & sieve->group_mask;
}

static inline size_t first_slot(const struct sieve *sieve, uint64_t hash)
{
    return (size_t)(hash * sieve->multipliers[group_of(sieve, hash)] >> sieve->slot_shift);
}

static bool place_entry(struct sieve *sieve, struct entry *entry)
{
    uint64_t *slots = &sieve->slots[first_slot(sieve, entry->hash)];
    for (size_t way = 0; way < sieve->ways; way++) {
        if (slots[way] == 0) {
            entry->taken = &slots[way];
            *entry->taken = entry->slot;
            return true;
        }
    }
    return false;
}

/* All of it, or none. */
static bool place_group(struct sieve *sieve, struct entry *group)
{
    struct entry *unplaced = group;
    while (unplaced && place_entry(sieve, unplaced))
        unplaced = unplaced->next;
    for (struct entry *entry = group; unplaced && entry != unplaced; entry = entry->next)
        *entry->taken = 0;
    return !unplaced;
}

static bool find_multiplier(struct sieve *sieve, size_t index, struct entry *group)
{
    for (uint32_t attempt = 1; attempt <= MULTIPLIER_TRIES; attempt++) {
        /* 2^32 over the golden ratio, so that one attempt is unlike the last. */
        sieve->multipliers[index] = attempt * 2654435769U | 1;
        if (place_group(sieve, group))
            return true;
    }
    return false;
}

/* Leaves out an entry that is there already, and makes a way for each other with its hash. */
static void join_group(struct sieve *sieve, struct entry **groups, struct entry *entry)
{
    struct entry **group = &groups[group_of(sieve, entry->hash)];
    size_t ways = 1;
    for (const struct entry *other = *group; other; other = other->next) {
        if (other->hash == entry->hash && other->slot == entry->slot)
            return;
        ways += other->hash == entry->hash;
    }
    sieve->ways = size_max(sieve->ways, ways);
    entry->next = *group;
    *group = entry;
}

static bool fill(struct sieve *sieve, const struct slice *patterns, size_t count)
{
    size_t size = count * sieve->stride * sizeof(struct entry);
    struct entry *entries = allocate(size);
    struct entry **groups = allocate((sieve->group_mask + 1) * sizeof(struct entry *));
    for (size_t i = 0; i < count; i++) {
        const char *last = patterns[i].data + patterns[i].length - WINDOW;
        for (size_t distance = 0; distance < sieve->stride; distance++) {
            struct entry *entry = &entries[i * sieve->stride + distance];
            entry->hash = hash_lanes(sieve, load(last - distance));
            entry->slot =
                hash_rotated(sieve, last, distance) / STRIDE_LIMIT * STRIDE_LIMIT + distance;
            join_group(sieve, groups, entry);
        }
    }
    bool ok = sieve->ways <= WAY_LIMIT;
    for (size_t i = 0; ok && i < count * sieve->stride; i++)
        ok = entries[i].slot != 0;
    for (size_t i = 0; ok && i <= sieve->group_mask; i++)
        ok = find_multiplier(sieve, i, groups[i]);
    explicit_bzero(entries, size);
    explicit_bzero(groups, (sieve->group_mask + 1) * sizeof(struct entry *));
    free(entries);
    free(groups);
    return ok;
}

static size_t longest_stride(const struct slice *patterns, size_t count)
{
    size_t stride = count ? size_min(STRIDE_LIMIT, ENTRY_LIMIT / count) : 0;
    for (size_t i = 0; i < count; i++)
        stride = size_min(stride, slice_drop(patterns[i], WINDOW - 1).length);
    return stride;
}

struct sieve *sieve_new(const struct slice *patterns, size_t count)
{
    size_t stride = longest_stride(patterns, count);
    if (stride < LEAST_STRIDE)
        return NULL;
    unsigned bits = 1;
    while (((size_t)1 << bits) < 2 * count * stride)
        bits++;
    size_t slot_count = (size_t)1 << bits;
    struct sieve *sieve =
        locked_allocate_optional(sizeof *sieve + (slot_count + WAY_LIMIT) * sizeof(uint64_t));
    if (!sieve)
        return NULL;
    randombytes_buf(sieve->key, sizeof sieve->key);
    sieve->stride = stride;
    sieve->slot_shift = 64 - bits;
    sieve->group_mask = slot_count / SLOTS_PER_GROUP - 1;
    if (fill(sieve, patterns, count))
        return sieve;
    sieve_free(sieve);
    return NULL;
}

void sieve_free(struct sieve *sieve)
{
    locked_free(sieve);
}

/*
 * The start of the first stride that may lead to a pattern's end, or that leads past the text. Each
 * step waits long for the one before it, so the processor is given a batch of each at a time.
 */
static size_t find_suspect(const struct sieve *sieve, struct slice text, size_t stride)
{
    size_t blocks = (sieve->stride - 1 + 2 * (size_t)WINDOW - 1) / WINDOW;
    size_t reach = blocks * WINDOW;
    uint16_t firsts[BATCH];
    size_t start = stride - 1; /* no pattern's last window begins sooner */
    while (start + reach <= text.length) {
        size_t count = 0;
        for (size_t at = start; count < BATCH && at + reach <= text.length; at += stride)
            firsts[count++] = (uint16_t)first_slot(sieve, hash_lanes(sieve, load(text.data + at)));
        for (size_t i = 0; i < count; i++, start += stride) {
            for (size_t way = 0; way < sieve->ways; way++) {
                uint64_t slot = sieve->slots[firsts[i] + way];
                byte_lanes last = pick_window(text.data + start, blocks, slot % STRIDE_LIMIT);
                if ((hash_lanes(sieve, last) ^ slot) < STRIDE_LIMIT)
                    return start;
            }
        }
    }
    return start;
}

size_t sieve_count_clean(const struct sieve *sieve, struct slice text, size_t spoilt)
{
    if (!sieve || sieve->stride < LEAST_STRIDE + spoilt)
        return 0;
    return size_min(find_suspect(sieve, text, sieve->stride - spoilt) + WINDOW - 1, text.length);
}
