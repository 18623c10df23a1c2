#include "policy/wildcard.h"

enum {
    WORD_BITS = 64,
    WORD_LIMIT = (PATH_PATTERN_LIMIT + 1) / WORD_BITS + 1,
};

/*
 * A shift-and automaton. State n means that n bytes of the pattern, wildcards aside, are matched.
 * Each state is a bit, so all ways to match advance together. The pattern and the path both get a
 * last slash, so that every segment ends in one. This holds 64 of the states.
 */
struct word {
    uint64_t by_low[16]; /* entered by a byte with this low half and this high half */
    uint64_t by_high[16];
    uint64_t by_any;      /* entered by any byte but a slash */
    uint64_t star;        /* kept by any byte but a slash */
    uint64_t double_star; /* once reached, entered again by every slash */
    uint64_t reached;
    uint64_t active;
};

struct automaton {
    struct word words[WORD_LIMIT];
    size_t last; /* the state that accepts */
    bool loose;
};

static bool is_wildcard(struct slice segment, char wildcard)
{
    return segment.length == 1 && segment.data[0] == wildcard;
}

static struct word *last_word(struct automaton *automaton)
{
    return &automaton->words[automaton->last / WORD_BITS];
}

static uint64_t last_bit(const struct automaton *automaton)
{
    return (uint64_t)1 << automaton->last % WORD_BITS;
}

static void add_byte(struct automaton *automaton, char c)
{
    uint8_t byte = (uint8_t)(automaton->loose ? ascii_lower(c) : c);
    automaton->last++;
    last_word(automaton)->by_low[byte % 16] |= last_bit(automaton);
    last_word(automaton)->by_high[byte / 16] |= last_bit(automaton);
}

static void add_segment(struct automaton *automaton, struct slice segment)
{
    if (is_wildcard(segment, WILDCARD_DOUBLE_STAR)) {
        last_word(automaton)->double_star |= last_bit(automaton);
        return;
    }
    /* To most servers /users/ is the collection, which a rule for its members must not open. */
    if (is_wildcard(segment, WILDCARD_STAR) && !automaton->loose) {
        automaton->last++;
        last_word(automaton)->by_any |= last_bit(automaton);
    }
    for (size_t i = 0; i < segment.length; i++) {
        if (segment.data[i] == WILDCARD_STAR)
            last_word(automaton)->star |= last_bit(automaton);
        else
            add_byte(automaton, segment.data[i]);
    }
    add_byte(automaton, '/');
}

static void step(struct automaton *automaton, char c)
{
    uint8_t byte = (uint8_t)(automaton->loose ? ascii_lower(c) : c);
    uint64_t carry = 0;
    for (struct word *word = automaton->words, *last = last_word(automaton); word <= last; word++) {
        uint64_t before = word->active;
        uint64_t advanced = before << 1 | carry;
        carry = before >> (WORD_BITS - 1);
        word->active = advanced & word->by_low[byte % 16] & word->by_high[byte / 16];
        if (byte == '/') {
            word->reached |= word->active & word->double_star;
            word->active |= word->reached;
        } else {
            word->active |= (advanced & word->by_any) | (before & word->star);
        }
    }
}

/* Not inlined, so that simple patterns do not pay for clearing the automaton. */
__attribute__((noinline)) static bool automaton_matches(struct slice pattern, struct slice path,
                                                        bool loose)
{
    REQUIRE(pattern.length <= PATH_PATTERN_LIMIT);
    struct automaton automaton = {.words[0].active = 1, .loose = loose};
    add_byte(&automaton, '/');
    while (pattern.length)
        add_segment(&automaton, next_segment(&pattern));
    for (size_t i = 0; i < path.length; i++)
        step(&automaton, path.data[i]);
    step(&automaton, '/');
    return last_word(&automaton)->active & last_bit(&automaton);
}

static bool is_same(struct slice a, struct slice b, bool loose)
{
    return loose ? slice_equal_fold(a, b) : slice_equal(a, b);
}

/* Whether the path ends in what follows the pattern's last wildcard. */
static bool ends_alike(struct slice pattern, struct slice path, bool loose)
{
    size_t start = pattern.length;
    while (start && pattern.data[start - 1] != WILDCARD_STAR &&
           pattern.data[start - 1] != WILDCARD_DOUBLE_STAR)
        start--;
    struct slice end = slice_drop(pattern, start);
    return end.length <= path.length &&
           is_same(end, slice_drop(path, path.length - end.length), loose);
}

bool wildcards_match(struct slice pattern, struct slice path, bool loose)
{
    if (loose) {
        pattern = without_trailing_slashes(pattern);
        path = without_trailing_slashes(path);
    }
    /* Most patterns and most mismatches need no automaton. */
    if (!ends_alike(pattern, path, loose))
        return false;
    while (pattern.length) {
        struct slice rest = pattern;
        struct slice wanted = next_segment(&rest);
        if (is_wildcard(wanted, WILDCARD_DOUBLE_STAR))
            return rest.length == 0 || automaton_matches(pattern, path, loose);
        if (path.length == 0)
            return false;
        if (slice_has(wanted, WILDCARD_STAR))
            return automaton_matches(pattern, path, loose);
        if (!is_same(wanted, next_segment(&path), loose))
            return false;
        pattern = rest;
    }
    return path.length == 0;
}
