#include "fuzz/support/canary.h"

#include <ctype.h>
#include <sodium.h>

#include "lib/base/encoding.h"

void canaries_derive(struct canaries *canaries, struct slice input)
{
    uint8_t hash[sizeof canaries->letters];
    REQUIRE(crypto_generichash(hash, sizeof hash, (const uint8_t *)input.data, input.length, NULL,
                               0) == 0);
    /* No place in a request escapes these, and none is a digit of a chunk's size. */
    for (size_t i = 0; i < sizeof hash; i++)
        canaries->letters[i] = (char)('g' + hash[i] % 16);
    for (size_t i = 0; i < CANARY_COUNT; i++)
        canaries->keys[i] = slice_bytes(canaries->letters + i * CANARY_LENGTH, CANARY_LENGTH);
}

static bool contains(struct slice text, struct slice part)
{
    return slice_search(text, part) < text.length;
}

/* Looks for the digits that depend on the key alone, at each of the three alignments. */
static bool contains_base64(struct slice text, struct slice key)
{
    bool found = false;
    for (size_t lead = 0; lead < 3; lead++) {
        char plain[2 + CANARY_LENGTH] = {0};
        struct buffer encoded = {0};
        memcpy(plain + lead, key.data, CANARY_LENGTH);
        encode_base64(&encoded, slice_bytes(plain, lead + CANARY_LENGTH));
        struct slice digits = slice_take(buffer_slice(&encoded), (lead + CANARY_LENGTH) * 4 / 3);
        found |= contains(text, slice_drop(digits, (lead * 4 + 2) / 3));
        buffer_free(&encoded);
    }
    return found;
}

/* Takes out whatever looks like the lines between two chunks. */
static void join_chunks(struct slice rest, struct buffer *joined)
{
    while (rest.length) {
        size_t start = slice_search(rest, SLICE("\r\n"));
        size_t end = start + 2;
        while (end < rest.length && isxdigit((uint8_t)rest.data[end]))
            end++;
        bool is_seam = end > start + 2 && slice_starts_with(slice_drop(rest, end), SLICE("\r\n"));
        buffer_append(joined, slice_take(rest, is_seam ? start : end));
        rest = slice_drop(rest, is_seam ? end + 2 : end);
    }
}

unsigned canaries_find(const struct canaries *canaries, struct slice traffic)
{
    unsigned found = 0;
    struct buffer joined = {0};
    join_chunks(traffic, &joined);
    for (size_t i = 0; i < CANARY_COUNT; i++) {
        struct slice text = buffer_slice(&joined);
        if (contains(text, canaries->keys[i]) || contains_base64(text, canaries->keys[i]))
            found |= 1U << i;
    }
    buffer_free(&joined);
    return found;
}
