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

static uint64_t members_of_remnant(enum alphabet alphabet, struct slice text)
{
    char block[BLOCK] = {0};
    if (text.length)
        memcpy(block, text.data, text.length);
    uint64_t members = members_of_block(alphabet, block);
    explicit_bzero(block, sizeof block);
    return members;
}

typedef uint64_t block_classifier(enum alphabet alphabet, const char *block);

/* Bit N says whether the text has a byte at `offset` + N, and it is in the alphabet. */
__attribute__((always_inline)) static inline uint64_t
members_at(block_classifier *classifier, enum alphabet alphabet, struct slice text, size_t offset)
{
    return offset + BLOCK <= text.length ? classifier(alphabet, text.data + offset)
                                         : members_of_remnant(alphabet, slice_drop(text, offset));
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

__attribute__((target("avx2,bmi2"))) static struct slice
find_run_by_avx2(enum alphabet alphabet, size_t minimum, struct slice text)
{
    return find_run_with(members_by_avx2, alphabet, minimum, text);
}
#endif

static struct slice find_run(enum alphabet alphabet, size_t minimum, struct slice text)
{
#ifdef __x86_64__
    if (has_avx2)
        return find_run_by_avx2(alphabet, minimum, text);
#endif
    return find_run_with(members_of_block, alphabet, minimum, text);
}

bool alphabet_next_run(enum alphabet alphabet, size_t minimum, struct slice *rest,
                       struct slice *run)
{
    REQUIRE(minimum > 0);
    while (rest->length >= minimum) {
        *run = find_run(alphabet, size_min(minimum, BLOCK), *rest);
        *rest = slice_drop(*rest, (size_t)(run->data - rest->data) + run->length);
        if (run->length >= minimum)
            return true;
    }
    return false;
}
