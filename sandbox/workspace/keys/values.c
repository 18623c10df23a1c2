/* Decides what to mask of one value, or of one comment. */
#include "sandbox/workspace/keys/finder.h"
#include "sandbox/workspace/keys/shapes.h"

enum {
    /* In a comment, a shorter word is shown whatever its spelling. */
    TOKEN_MINIMUM = 6,
    /* And so is one that is shorter than this, unless it has a digit or a password's symbol. */
    LONG_TOKEN = 16,
};

struct slice find_bound_within(const struct finder *finder, struct slice text)
{
    static const char *const separators[] = {"", " \t,", " \t,/:@="};
    for (size_t i = 0; finder->bindings.count && i < COUNT_OF(separators); i++) {
        for (struct slice rest = text; rest.length;) {
            struct slice word = slice_take(rest, find_any(rest, separators[i]));
            struct slice bound = {0};
            if (word.length && (i == 0 || word.length < text.length))
                bound = bindings_find_value(&finder->bindings, word);
            if (bound.length)
                return bound;
            rest = slice_drop(rest, word.length + 1);
        }
    }
    return (struct slice){0};
}

/* False if a key in the URL is one of the policy's: that match is better than one by name. */
static bool may_bind_by_name(const struct finder *finder, size_t first)
{
    for (size_t i = first; i < finder->count; i++) {
        if (finder->keys[i].bound.length)
            return false;
    }
    return true;
}

void find_in_value(struct finder *finder, struct label label, struct slice value)
{
    struct slice by_value = bindings_find_value(&finder->bindings, value);
    struct slice by_name = bindings_find_name(&finder->bindings, label.name);
    if (by_value.length) {
        finder_add(finder, label, value, by_value);
    } else if (is_void(value)) {
        return;
    } else if (starts_with_url(value) && !label.is_secret && !label.needs_quotes) {
        size_t first = finder->count;
        find_in_urls(finder, label, value);
        if (by_name.length && may_bind_by_name(finder, first)) {
            finder->count = first;
            finder_add(finder, label, value, by_name);
        }
    } else if (by_name.length || label.is_secret || !is_plain(value) ||
               find_bound_within(finder, value).length) {
        finder_add(finder, label, value, by_name);
    }
}

static struct slice without_punctuation(struct slice word)
{
    while (word.length && slice_has(SLICE("\"'`([{<#!"), word.data[0]))
        word = slice_drop(word, 1);
    while (word.length && slice_has(SLICE("\"'`)]}>.,;:!?"), word.data[word.length - 1]))
        word.length--;
    return word;
}

static bool looks_like_token(struct slice word)
{
    size_t alphanumerics = 0;
    size_t foreign = 0;
    for (size_t i = 0; i < word.length; i++) {
        alphanumerics += ascii_is_alphanumeric(word.data[i]);
        foreign += (uint8_t)word.data[i] > '~';
    }
    /* Rules of dashes and sentences in scripts without spaces are long words too. */
    if (word.length < TOKEN_MINIMUM || alphanumerics < TOKEN_MINIMUM - 2 || is_plain(word))
        return false;
    if (foreign > alphanumerics)
        return has_random_run(word);
    return word.length >= LONG_TOKEN || find_any(word, "0123456789!@#%^&+=:") < word.length;
}

static void find_in_word(struct finder *finder, struct slice word)
{
    struct slice bound = bindings_find_value(&finder->bindings, word);
    if (!bound.length) {
        word = without_punctuation(word);
        bound = bindings_find_value(&finder->bindings, word);
    }
    if (!bound.length && starts_with_url(word))
        find_in_urls(finder, (struct label){0}, word);
    else if (bound.length || looks_like_token(word) || find_bound_within(finder, word).length)
        finder_add(finder, (struct label){0}, word, bound);
}

/* Takes NAME=VALUE off the front of a comment, or NAME: VALUE if the name says that it is secret.
 */
static bool take_assignment(struct finder *finder, struct slice *line)
{
    const char *also = slice_starts_with(*line, SLICE("//")) ? "_-./:" : "_-.";
    struct slice name = slice_take(*line, count_alphanumeric(*line, also));
    struct slice rest = slice_drop(*line, name.length);
    if (slice_starts_with(rest, SLICE("\"")))
        rest = slice_drop(rest, 1);
    rest = slice_trim(rest);
    if (!name.length || name.length > LABEL_NAME_LIMIT || rest.length < 2 ||
        !slice_has(SLICE("=:"), rest.data[0]) || rest.data[1] == '=' || has_random_run(name) ||
        bindings_find_value(&finder->bindings, name).length)
        return false;
    struct label label = {.name = name, .is_secret = name_kind(name) == NAME_SECRET};
    if (rest.data[0] == ':' && !label.is_secret)
        return false;

    rest = slice_trim(slice_drop(rest, 1));
    struct slice value = label.is_secret ? rest : slice_take(rest, find_any(rest, " \t"));
    if (rest.length > 1 && slice_has(SLICE("\"'"), rest.data[0])) {
        value = slice_drop(rest, 1);
        size_t end = slice_find(value, rest.data[0]);
        if (!slice_has(slice_take(value, end), '\\'))
            value = slice_take(value, end);
    }
    find_in_value(finder, label, value);
    *line = slice_drop(rest, (size_t)(value.data - rest.data) + value.length);
    return true;
}

void find_in_comment(struct finder *finder, struct slice line)
{
    line = slice_trim(line);
    while (line.length) {
        if (slice_has(SLICE(" \t#;\""), line.data[0])) {
            line = slice_drop(line, 1);
            continue;
        }
        if (take_assignment(finder, &line))
            continue;
        struct slice word = slice_take(line, find_any(line, " \t"));
        find_in_word(finder, word);
        line = slice_drop(line, word.length);
    }
}
