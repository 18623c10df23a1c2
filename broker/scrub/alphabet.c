#include "broker/scrub/alphabet.h"

#include "lib/base/memory.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

enum {
    LANES = 16,
    BLOCK = 64, /* one bit of a uint64_t for each byte */
};

/* The compiler's portable vectors. A comparison gives all ones in each lane where it holds. */
typedef unsigned char byte_lanes __attribute__((vector_size(LANES)));
typedef signed char truth_lanes __attribute__((vector_size(LANES)));

/* Moving `first` to the lowest signed value leaves one comparison. */
static inline truth_lanes within(byte_lanes bytes, unsigned char first, unsigned char last)
{
    truth_lanes moved = (truth_lanes)(bytes + (unsigned char)(0x80 - first));
    return moved < (signed char)(last - first + 1 - 0x80);
}

static inline truth_lanes classify(enum alphabet alphabet, byte_lanes bytes)
{
    if (alphabet == ALPHABET_TOKEN)
        return within(bytes | 0x20, 'a', 'z') | within(bytes, '-', '9') | (bytes == '+') |
               (bytes == '=') | (bytes == '_') | (bytes == '~') | (bytes == '%') | (bytes == '\\');
    if (alphabet == ALPHABET_ASCII)
        return within(bytes, '!', '~');
    truth_lanes visible = ~(within(bytes, 0, ' ') | (bytes == 0x7f));
    return alphabet == ALPHABET_VISIBLE ? visible : visible | (bytes == ' ') | (bytes == '\t');
}

static inline uint64_t gather_bits(truth_lanes lanes)
{
#ifdef __SSE2__
    return (uint64_t)_mm_movemask_epi8((__m128i)lanes);
#else
    uint64_t bits = 0;
    for (int i = 0; i < LANES; i++)
        bits |= (uint64_t)(lanes[i] & 1) << i;
    return bits;
#endif
}

__attribute__((always_inline)) static inline uint64_t members_of_block(enum alphabet alphabet,
                                                                       const char *block)
{
    uint64_t members = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK; i += LANES) {
        byte_lanes bytes;
        memcpy(&bytes, block + i, LANES);
        members |= gather_bits(classify(alphabet, bytes)) << i;
    }
    return members;
}

/*
 * The bytes that could be part of a wrap: line ends, and blanks that follow one, or follow an
 * escape that could be one, or whose cause could lie in the block before. A carry runs through the
 * blanks.
 */
static inline uint64_t possible_wraps(uint64_t ends, uint64_t escapes, uint64_t blanks)
{
    uint64_t starts = (ends << 1 | escapes << 2 | escapes << 3 | 7) & blanks;
    return ends | starts | (((blanks + starts) ^ blanks) & blanks);
}

static inline uint64_t either_byte(const char *block, unsigned char one, unsigned char other)
{
    uint64_t found = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK; i += LANES) {
        byte_lanes bytes;
        memcpy(&bytes, block + i, LANES);
        found |= gather_bits((bytes == one) | (bytes == other)) << i;
    }
    return found;
}

static inline uint64_t members_or_wraps(enum alphabet alphabet, const char *block)
{
    return members_of_block(alphabet, block) |
           possible_wraps(either_byte(block, '\r', '\n'), either_byte(block, '\\', '%'),
                          either_byte(block, ' ', '\t'));
}

typedef uint64_t block_classifier(enum alphabet alphabet, const char *block);

/* Bit N says whether the text has a byte at `offset` + N, and it is in the alphabet. */
__attribute__((always_inline)) static inline uint64_t
members_at(block_classifier *classifier, enum alphabet alphabet, struct slice text, size_t offset)
{
    if (offset + BLOCK <= text.length)
        return classifier(alphabet, text.data + offset);
    char block[BLOCK] = {0};
    if (offset < text.length)
        memcpy(block, text.data + offset, text.length - offset);
    uint64_t members = classifier(alphabet, block);
    explicit_bzero(block, sizeof block);
    return members;
}

static size_t low_ones(uint64_t bits)
{
    return ~bits ? (size_t)__builtin_ctzll(~bits) : BLOCK;
}

static size_t high_ones(uint64_t bits)
{
    return ~bits ? (size_t)__builtin_clzll(~bits) : BLOCK;
}

/* Keeps each bit that begins `count` ones in a row. The shifts are the same for every block. */
static inline uint64_t starts_of_ones(uint64_t bits, size_t count)
{
    size_t reached = 1;
#pragma GCC unroll 6
    for (size_t step = 1; step < BLOCK; step *= 2) {
        size_t shift = size_min(step, count - reached);
        bits &= bits >> shift;
        reached += shift;
    }
    return bits;
}

enum alphabet alphabet_of(struct slice value)
{
    enum alphabet alphabet = ALPHABET_TOKEN;
    while (alphabet < ALPHABET_LINE && alphabet_leading(alphabet, value) < value.length)
        alphabet++;
    return alphabet;
}

size_t alphabet_leading(enum alphabet alphabet, struct slice text)
{
    size_t length = 0;
    for (size_t more = BLOCK; more == BLOCK; length += more)
        more = low_ones(members_at(members_of_block, alphabet, text, length));
    return length;
}

size_t alphabet_trailing(enum alphabet alphabet, struct slice text)
{
    size_t length = 0;
    for (size_t more = BLOCK; more == BLOCK && length < text.length; length += more) {
        size_t size = size_min(BLOCK, text.length - length);
        struct slice block = slice_take(slice_drop(text, text.length - length - size), size);
        more = high_ones(members_at(members_of_block, alphabet, block, 0) << (BLOCK - size));
    }
    return length;
}

/* The first whole run of `minimum` bytes or more, or the empty end. `minimum` fits a block. */
__attribute__((always_inline)) static inline struct slice
find_run_with(block_classifier *classifier, enum alphabet alphabet, size_t minimum,
              struct slice text)
{
    size_t carried = 0;
    for (size_t offset = 0; offset < text.length; offset += BLOCK) {
        uint64_t members = members_at(classifier, alphabet, text, offset);
        uint64_t starts =
            starts_of_ones(members, minimum) | (carried + low_ones(members) >= minimum);
        if (!starts) {
            carried = high_ones(members);
            continue;
        }
        size_t first = (size_t)__builtin_ctzll(starts);
        size_t start = first ? offset + first : offset - carried;
        uint64_t gaps = ~members >> first << first;
        while (!gaps) {
            offset += BLOCK;
            gaps = ~members_at(classifier, alphabet, text, offset);
        }
        return slice_bytes(text.data + start, offset + (size_t)__builtin_ctzll(gaps) - start);
    }
    return slice_drop(text, text.length);
}

#ifdef __x86_64__
static bool has_avx2;
/* By a byte's low four bits: bit N says whether the ASCII byte with high bits N is a member. */
static unsigned char columns[ALPHABET_COUNT][LANES];

__attribute__((constructor)) static void make_columns(void)
{
    __builtin_cpu_init();
    has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
    for (enum alphabet alphabet = 0; alphabet < ALPHABET_COUNT; alphabet++) {
        for (unsigned char byte = 0; byte < 0x80; byte++) {
            if (classify(alphabet, (byte_lanes){byte})[0])
                columns[alphabet][byte & 15] |= (unsigned char)(1 << (byte >> 4));
        }
    }
}

__attribute__((target("avx2,bmi2"))) static inline uint64_t members_by_avx2(enum alphabet alphabet,
                                                                            const char *block)
{
    __m256i table = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)columns[alphabet]));
    __m256i rows = _mm256_set1_epi64x((long long)0x8040201008040201);
    uint32_t above_ascii = alphabet >= ALPHABET_VISIBLE ? UINT32_MAX : 0;
    uint64_t members = 0;
#pragma GCC unroll 2
    for (size_t i = 0; i < BLOCK; i += sizeof table) {
        __m256i bytes = _mm256_loadu_si256((const void *)(block + i));
        __m256i row = _mm256_shuffle_epi8(rows, _mm256_srli_epi16(bytes, 4) & _mm256_set1_epi8(7));
        /* A shuffle gives 0 for a byte above ASCII. */
        __m256i found = _mm256_cmpeq_epi8(_mm256_shuffle_epi8(table, bytes) & row, row);
        uint32_t high = (uint32_t)_mm256_movemask_epi8(bytes) & above_ascii;
        members |= (uint64_t)((uint32_t)_mm256_movemask_epi8(found) | high) << i;
    }
    return members;
}

__attribute__((target("avx2,bmi2"))) static inline uint64_t
either_byte_by_avx2(const char *block, char one, char other)
{
    uint64_t found = 0;
#pragma GCC unroll 2
    for (size_t i = 0; i < BLOCK; i += sizeof(__m256i)) {
        __m256i bytes = _mm256_loadu_si256((const void *)(block + i));
        __m256i equal = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(one)) |
                        _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(other));
        found |= (uint64_t)(uint32_t)_mm256_movemask_epi8(equal) << i;
    }
    return found;
}

__attribute__((target("avx2,bmi2"))) static inline uint64_t
members_or_wraps_by_avx2(enum alphabet alphabet, const char *block)
{
    return members_by_avx2(alphabet, block) | possible_wraps(either_byte_by_avx2(block, '\r', '\n'),
                                                             either_byte_by_avx2(block, '\\', '%'),
                                                             either_byte_by_avx2(block, ' ', '\t'));
}

__attribute__((target("avx2,bmi2"))) static struct slice
find_run_by_avx2(enum alphabet alphabet, bool with_wraps, size_t minimum, struct slice text)
{
    return with_wraps ? find_run_with(members_or_wraps_by_avx2, alphabet, minimum, text)
                      : find_run_with(members_by_avx2, alphabet, minimum, text);
}
#endif

static struct slice find_run(enum alphabet alphabet, bool with_wraps, size_t minimum,
                             struct slice text)
{
#ifdef __x86_64__
    if (has_avx2)
        return find_run_by_avx2(alphabet, with_wraps, minimum, text);
#endif
    return with_wraps ? find_run_with(members_or_wraps, alphabet, minimum, text)
                      : find_run_with(members_of_block, alphabet, minimum, text);
}

static bool next_run(enum alphabet alphabet, bool with_wraps, size_t minimum, struct slice *rest,
                     struct slice *run)
{
    REQUIRE(minimum > 0);
    while (rest->length >= minimum) {
        *run = find_run(alphabet, with_wraps, size_min(minimum, BLOCK), *rest);
        *rest = slice_drop(*rest, (size_t)(run->data - rest->data) + run->length);
        if (run->length >= minimum)
            return true;
    }
    return false;
}

bool alphabet_next_run(enum alphabet alphabet, size_t minimum, struct slice *rest,
                       struct slice *run)
{
    return next_run(alphabet, false, minimum, rest, run);
}

bool alphabet_next_region(enum alphabet alphabet, size_t minimum, struct slice *rest,
                          struct slice *region)
{
    return next_run(alphabet, true, minimum, rest, region);
}
