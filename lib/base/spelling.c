#include "lib/base/spelling.h"

#include "lib/base/memory.h"

enum {
    WORD_LENGTH_LIMIT = 32,
};

static bool match(struct slice a, size_t i, struct slice b, size_t j)
{
    return ascii_lower(a.data[i - 1]) == ascii_lower(b.data[j - 1]);
}

/* Counts insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t edit_distance(struct slice a, struct slice b)
{
    size_t cost[WORD_LENGTH_LIMIT + 1][WORD_LENGTH_LIMIT + 1];
    for (size_t i = 0; i <= a.length; i++) {
        for (size_t j = 0; j <= b.length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t least = size_min(cost[i - 1][j], cost[i][j - 1]) + 1;
            least = size_min(least, cost[i - 1][j - 1] + !match(a, i, b, j));
            if (i > 1 && j > 1 && match(a, i, b, j - 1) && match(a, i - 1, b, j))
                least = size_min(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[a.length][b.length];
}

static struct slice without_dashes(struct slice word)
{
    while (slice_starts_with(word, SLICE("-")))
        word = slice_drop(word, 1);
    return word;
}

void spelling_offer(struct spelling *spelling, struct slice known)
{
    struct slice written = without_dashes(spelling->written);
    struct slice bare = without_dashes(known);
    if (written.length > WORD_LENGTH_LIMIT || bare.length > WORD_LENGTH_LIMIT)
        return;

    /* Two edits turn any short word into any other. */
    size_t tolerance = size_min(written.length / 2, 2);
    size_t distance = edit_distance(written, bare);
    bool is_abbreviation = written.length > 2 && slice_starts_with(bare, written);
    if (distance > tolerance && !is_abbreviation)
        return;
    if (spelling->nearest.length == 0 || distance < spelling->distance) {
        spelling->nearest = known;
        spelling->distance = distance;
    }
}
