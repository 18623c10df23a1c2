#include "broker/scrub/alphabet.h"

#include "lib/base/memory.h"

#ifdef __SSE2__
#include <emmintrin.h>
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

/* Bit N says whether the text has a byte N, and it is in the alphabet. */
__attribute__((always_inline)) static inline uint64_t members_of(enum alphabet alphabet,
                                                                 struct slice text)
{
    return text.length >= BLOCK ? members_of_block(alphabet, text.data)
                                : members_of_remnant(alphabet, text);
}

static size_t low_ones(uint64_t bits)
{
    return ~bits ? (size_t)__builtin_ctzll(~bits) : BLOCK;
}

static size_t high_ones(uint64_t bits)
{
    return ~bits ? (size_t)__builtin_clzll(~bits) : BLOCK;
}

/* Keeps each bit that begins `count` ones in a row. */
static uint64_t starts_of_ones(uint64_t bits, size_t count)
{
    size_t reached = 1;
    for (; 2 * reached < count; reached *= 2)
        bits &= bits >> reached;
    return bits & bits >> (count - reached);
}

enum alphabet alphabet_of(struct slice value)
{
    if (alphabet_leading(ALPHABET_TOKEN, value) == value.length)
        return ALPHABET_TOKEN;
    if (alphabet_leading(ALPHABET_VISIBLE, value) == value.length)
        return ALPHABET_VISIBLE;
    return ALPHABET_LINE;
}

size_t alphabet_leading(enum alphabet alphabet, struct slice text)
{
    size_t length = 0;
    for (size_t more = BLOCK; more == BLOCK; length += more)
        more = low_ones(members_of(alphabet, slice_drop(text, length)));
    return length;
}

size_t alphabet_trailing(enum alphabet alphabet, struct slice text)
{
    size_t length = 0;
    for (size_t more = BLOCK; more == BLOCK && length < text.length; length += more) {
        size_t size = size_min(BLOCK, text.length - length);
        struct slice block = slice_take(slice_drop(text, text.length - length - size), size);
        more = high_ones(members_of(alphabet, block) << (BLOCK - size));
    }
    return length;
}

/* Where the first run of `minimum` bytes, at most a block, begins; or the text's length. */
static size_t find_run(enum alphabet alphabet, size_t minimum, struct slice text)
{
    size_t carried = 0;
    for (size_t offset = 0; offset < text.length; offset += BLOCK) {
        uint64_t members =
            members_of(alphabet, slice_bytes(text.data + offset, text.length - offset));
        if (carried + low_ones(members) >= minimum)
            return offset - carried;
        uint64_t starts = starts_of_ones(members, minimum);
        if (starts)
            return offset + (size_t)__builtin_ctzll(starts);
        carried = high_ones(members);
    }
    return text.length;
}

bool alphabet_next_run(enum alphabet alphabet, size_t minimum, struct slice *rest,
                       struct slice *run)
{
    REQUIRE(minimum > 0);
    while (rest->length >= minimum) {
        *rest = slice_drop(*rest, find_run(alphabet, size_min(minimum, BLOCK), *rest));
        *run = slice_take(*rest, alphabet_leading(alphabet, *rest));
        *rest = slice_drop(*rest, run->length);
        if (run->length >= minimum)
            return true;
    }
    return false;
}
