/*
 * The inside of a scrubber, for this folder alone.
 *
 * An agent that chooses what an origin echoes can time the search. If the search did more work for
 * a partly right guess, as the usual algorithms do, the agent could learn a key byte by byte. So
 * each pattern is known by a keyed hash of one window, its last bytes (keys begin with well-known
 * prefixes), and only text that has the whole window is compared, in constant time.
 */
#pragma once

#include "broker/scrub/alphabet.h"
#include "broker/scrub/scrubber.h"

enum {
    WINDOW_ORDERS = 5, /* a window of order N has 2^N bytes; a pattern has the longest that fits */
    BUCKET_BITS = 14,  /* few enough in use that the branch on them is well predicted */
};

struct pattern {
    struct slice text; /* folded */
    uint64_t hash;     /* of its window */
    size_t secret;
    uint16_t next;        /* in its bucket */
    uint8_t leading_edge; /* so many base64 characters before it hold some of the secret's bits */
    uint8_t trailing_edge;
};

struct scrubber {
    size_t size;
    enum alphabet alphabet;
    unsigned orders;     /* bit N: some pattern has a window of order N */
    size_t shortest;     /* of the patterns */
    size_t longest;      /* of the texts that a hit can cover */
    struct sieve *sieve; /* or null */
    uint64_t key[256];
    /* Indexes of patterns; 0 is none. Not locked, since they say nothing without `key`. */
    uint16_t *buckets;
    size_t count;
    struct pattern patterns[]; /* from 1; their text follows */
};

/* Makes base64url the same as base64, and a space the same as a form's plus. It has no branch. */
static inline unsigned char pattern_fold(char byte)
{
    return (unsigned char)(byte + (byte == '-') * ('+' - '-') + (byte == ' ') * ('+' - ' ') +
                           (byte == '_') * ('/' - '_'));
}

/* A byte is shifted out of the hash as it leaves the window. One shift by 64 would be undefined. */
static inline uint64_t pattern_roll(const struct scrubber *scrubber, unsigned order, uint64_t hash,
                                    char byte)
{
    return (hash << ((64U >> order) - 1)) * 2 + scrubber->key[(unsigned char)byte];
}

/* Only the high bits depend on the whole window. */
static inline size_t pattern_bucket(uint64_t hash)
{
    return (size_t)(hash >> (64 - BUCKET_BITS));
}

struct sieve;

/*
 * Of folded patterns, in locked memory. Null if they are too short, too many or too alike for
 * strides to pay, or if no more memory can be locked.
 */
struct sieve *sieve_new(const struct slice *patterns, size_t count);
/* Takes null. */
void sieve_free(struct sieve *sieve);

/*
 * No pattern ends within so many bytes of the text, not even one whose first `spoilt` bytes are
 * wrong or missing. 0 if the sieve is null.
 */
size_t sieve_count_clean(const struct sieve *sieve, struct slice text, size_t spoilt);
