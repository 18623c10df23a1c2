/*
 * Finds what people paste into a rule from API docs, routers, shells and regular expressions. Read
 * as plain text it would match no request, and a deny rule would then deny nothing. A percent
 * escape is never taken for such syntax, so every path can still be written. No I/O.
 */
#include "config/rule_text.h"
#include "lib/base/memory.h"
#include "policy/suggestion.h"

#define OPENERS SLICE("{<[(")
#define CLOSERS SLICE("}>])")
/* RFC 3986 section 3.3 allows none of these in a path. */
#define NEVER_PLAIN SLICE("{}<>[]|^\"`\\")
#define SELDOM_PLAIN SLICE("()$,!'")

static bool is_one_of(struct slice text, struct slice words)
{
    for (struct slice word; slice_next(&words, ' ', &word);) {
        if (slice_equal_fold(text, word))
            return true;
    }
    return false;
}

static bool has_only(struct slice text, struct slice bytes)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!slice_has(bytes, text.data[i]))
            return false;
    }
    return true;
}

/* A router's name for the rest of the path. */
static bool is_splat(struct slice segment)
{
    return is_one_of(segment, SLICE("*path *filepath *splat *rest *any *wildcard *glob *action"));
}

static bool is_foreign(struct slice segment, bool is_strict)
{
    /* OData's own segments. */
    if (is_one_of(segment, SLICE("$batch $value $ref $count $metadata $links")))
        return false;
    if (is_splat(segment) || slice_is(segment, ".*") || is_one_of(segment, SLICE("%s %d %v")))
        return true;
    for (size_t i = 0; i < segment.length; i++) {
        char c = segment.data[i];
        char after = path_byte_at(segment, i + 1);
        bool is_variable = c == '$' && after >= 'A' && after <= 'Z';
        bool is_dot_star = c == '.' && after == '*' && path_byte_at(segment, i - 1) != '*';
        if (slice_has(NEVER_PLAIN, c) || is_variable || path_is_like_pattern_at(segment, i) ||
            (is_strict && (slice_has(SELDOM_PLAIN, c) || is_dot_star)))
            return true;
    }
    return false;
}

/* Whether it may stand for several segments, like {name=a/b}, <path:p>, [...slug] or :rest+. */
static bool spans_segments(struct slice segment)
{
    static const char *const marks[] = {".*", ".+", "...", "**", "{+",     "{*",
                                        "+}", "{/", "*}",  "(/", "<path:", ":path}"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (slice_contains(segment, marks[i]))
            return true;
    }
    bool repeats = slice_ends_with(segment, SLICE("*")) || slice_ends_with(segment, SLICE("+"));
    return is_splat(segment) || (repeats && slice_starts_with(segment, SLICE(":"))) ||
           (slice_has(segment, '/') && !slice_contains(segment, "[^/]"));
}

/* Up to the next / or ? that is outside brackets. */
static struct slice take_segment(struct slice *rest)
{
    size_t depth = 0;
    size_t end = 1;
    for (; end < rest->length && (depth || !slice_has(SLICE("/?"), rest->data[end])); end++) {
        depth += slice_has(OPENERS, rest->data[end]);
        depth -= depth && slice_has(CLOSERS, rest->data[end]);
    }
    struct slice segment = slice_drop(slice_take(*rest, end), 1);
    *rest = slice_drop(*rest, end);
    return segment;
}

/* The plain text before an anchor, a list's comma, or an optional part such as {?page}. */
static struct slice without_decoration(struct slice segment)
{
    static const char *const optional[] = {"{?", "{&", "{/", "(/", "(.:"};
    for (size_t i = 0; i < COUNT_OF(optional); i++)
        segment = slice_take(segment, slice_search(segment, slice_of(optional[i])));
    while (segment.length && slice_has(SLICE("$,'\"`"), segment.data[segment.length - 1]))
        segment.length--;
    return segment;
}

static void write_fixed(struct slice segment, struct buffer *fixed)
{
    struct slice plain = without_decoration(segment);
    bool spans = spans_segments(segment);
    if (plain.length && !is_foreign(plain, true)) {
        buffer_append(fixed, plain);
        buffer_append(fixed, spans ? SLICE("/**") : SLICE(""));
        return;
    }
    size_t stem = slice_search(plain, SLICE(".*"));
    if (stem && stem < plain.length && !is_foreign(slice_take(plain, stem), true)) {
        buffer_append(fixed, slice_take(plain, stem));
        buffer_append(fixed, SLICE("*/**"));
        return;
    }
    buffer_append(fixed, spans ? SLICE("**") : SLICE("*"));
    /* What follows a template stays, as in {model}:generate and {id}.json. */
    size_t start = plain.length;
    while (start && plain.data[start - 1] != '}' && plain.data[start - 1] != '>')
        start--;
    struct slice suffix = slice_drop(plain, start);
    bool is_verb = slice_starts_with(suffix, SLICE(":"));
    if (start && suffix.length && !slice_has(suffix, '*') &&
        !is_foreign(slice_drop(suffix, is_verb), true))
        buffer_printf(fixed, "%s%.*s", spans ? "/*" : "", SLICE_PRINT(suffix));
}

/* `query` has no question mark of its own. Names such as filter[a] are plain. */
static bool query_is_foreign(struct slice query, bool is_strict)
{
    struct slice name;
    struct slice value;
    return slice_cut(query, '=', &name, &value) &&
           (slice_has(name, '{') || slice_has(name, '<') || slice_has(name, '/') ||
            (!slice_has(value, '*') && is_foreign(value, is_strict)));
}

/* Such as .* or .env.* in a path that has **, which no regular expression does. */
static bool is_dotfile_glob(struct slice segment, bool is_strict)
{
    return slice_starts_with(segment, SLICE(".")) && slice_ends_with(segment, SLICE(".*")) &&
           !is_foreign(slice_take(segment, segment.length - 2), is_strict);
}

bool foreign_pattern_find(struct slice target, bool is_strict, struct buffer *fixed)
{
    bool is_glob = slice_contains(target, "**");
    bool found = false;
    while (slice_starts_with(target, SLICE("/"))) {
        struct slice segment = take_segment(&target);
        buffer_put_u8(fixed, '/');
        if (is_foreign(segment, is_strict) && !(is_glob && is_dotfile_glob(segment, is_strict))) {
            write_fixed(segment, fixed);
            found = true;
        } else {
            buffer_append(fixed, segment);
        }
        /* An optional parameter, as in /:id?/edit. */
        if (found && slice_starts_with(target, SLICE("?/")))
            target = slice_drop(target, 1);
    }
    return found || query_is_foreign(slice_drop(target, 1), is_strict);
}

bool name_is_like_range(struct slice name)
{
    return slice_has(name, '.') && ascii_is_digit(name.data[0]) &&
           has_only(name, SLICE("0123456789.-x")) && !has_only(name, SLICE("0123456789."));
}
