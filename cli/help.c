#include "cli/help.h"

#include "lib/base/spelling.h"

/* The run of letters, digits and dashes that `text` starts with. */
static struct slice leading_word(struct slice text)
{
    size_t length = 0;
    while (length < text.length && (ascii_is_letter(text.data[length]) ||
                                    ascii_is_digit(text.data[length]) || text.data[length] == '-'))
        length++;
    return slice_take(text, length);
}

static struct slice correction(const struct spelling *spelling)
{
    return slice_equal(spelling->nearest, spelling->written) ? SLICE("") : spelling->nearest;
}

/* Examples are left out, since they have the flags of other programs too. */
struct slice help_suggest_flag(const char *help, struct slice written)
{
    struct spelling spelling = {.written = written};
    struct slice rest = slice_of(help);
    rest = slice_take(rest, slice_search(rest, SLICE("\nexample")));
    while (rest.length > 0) {
        struct slice word = leading_word(rest);
        if (slice_starts_with(word, SLICE("-")) && !slice_ends_with(word, SLICE("-")))
            spelling_offer(&spelling, word);
        rest = slice_drop(rest, word.length + 1);
    }
    spelling_offer(&spelling, SLICE("--help"));
    return correction(&spelling);
}

struct slice help_suggest_subcommand(const char *help, struct slice written)
{
    struct spelling spelling = {.written = written};
    struct slice lines = slice_of(help);
    for (struct slice line; slice_next(&lines, '\n', &line) && line.length > 0;) {
        struct slice rest = slice_drop(line, slice_search(line, SLICE("keyhole ")));
        for (int skipped = 0; skipped < 2; skipped++)
            rest = slice_drop(rest, slice_find(rest, ' ') + 1);
        if (rest.length > 0 && rest.data[0] >= 'a' && rest.data[0] <= 'z')
            spelling_offer(&spelling, leading_word(rest));
    }
    return correction(&spelling);
}
