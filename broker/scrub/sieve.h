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
#pragma once

#include "lib/base/slice.h"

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
