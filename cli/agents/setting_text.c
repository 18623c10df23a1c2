#include "cli/agents/setting_text.h"

#include "lib/base/memory.h"
#include "sandbox/workspace/keys/shapes.h"

enum {
    NAME_LIMIT = 256,
    TABLE_NAME_LIMIT = 4096,
    TOML_OUTPUT_LIMIT = 1 << 20,
};

static bool word_may_hold_key(struct slice word)
{
    size_t sign = find_any(word, "=:");
    struct slice value = slice_drop(word, sign + 1);
    bool is_flag = slice_starts_with(word, SLICE("--"));
    bool is_named = (is_flag || (sign < word.length && !slice_starts_with(value, SLICE("*")))) &&
                    name_kind(slice_take(word, size_min(sign, NAME_LIMIT))) == NAME_SECRET;
    return is_named || (slice_has(word, '@') && slice_has(slice_before(word, '@'), ':')) ||
           slice_is(word, "Bearer");
}

bool setting_may_hold_key(struct slice text)
{
    bool follows_user_flag = false;
    for (struct slice rest = text; rest.length;) {
        struct slice word = slice_take(rest, find_any(rest, " \t\r\n\"'()?&"));
        rest = slice_drop(rest, word.length + 1);
        if (!word.length)
            continue;
        if (word_may_hold_key(word) || (follows_user_flag && slice_has(word, ':')))
            return true;
        follows_user_flag = slice_is(word, "-u") || slice_is(word, "--user");
    }
    return has_random_run(text);
}

/* The length of the string that starts `text`, with its quotes; 0 if it has no end. */
static size_t measure_string(struct slice text, size_t quote_count)
{
    struct slice quotes = slice_take(text, quote_count);
    for (size_t i = quote_count; i < text.length; i++) {
        if (text.data[i] == '\\' && quotes.data[0] == '"') {
            i++;
        } else if (text.data[i] == '\n' && quote_count == 1) {
            break;
        } else if (slice_starts_with(slice_drop(text, i), quotes)) {
            /* A long string may end with quotes of its own. */
            for (i += quote_count;
                 quote_count > 1 && i < text.length && text.data[i] == *quotes.data;)
                i++;
            return i;
        }
    }
    return 0;
}

void json_strip_comments(struct slice text, struct buffer *output)
{
    while (text.length) {
        size_t length = 1;
        if (slice_starts_with(text, SLICE("//"))) {
            length = slice_find(text, '\n');
        } else if (slice_starts_with(text, SLICE("/*"))) {
            length = slice_search(slice_drop(text, 2), SLICE("*/")) + strlen("/**/");
        } else {
            length = text.data[0] == '"' ? measure_string(text, 1) : 1;
            length = length ? length : text.length;
            buffer_append(output, slice_take(text, length));
        }
        text = slice_drop(text, length);
    }
}

static bool take(struct slice *text, const char *expected)
{
    while (text->length && slice_has(SLICE(" \t\r"), text->data[0]))
        *text = slice_drop(*text, 1);
    bool found = slice_starts_with(*text, slice_of(expected));
    *text = slice_drop(*text, found ? strlen(expected) : 0);
    return found;
}

static bool starts_with_quote(struct slice text)
{
    return text.length && slice_has(SLICE("\"'"), text.data[0]);
}

/* Adds each name of a dotted key, as written, with a newline after it. */
static bool read_key(struct slice *text, struct buffer *names)
{
    do {
        take(text, "");
        size_t length =
            starts_with_quote(*text) ? measure_string(*text, 1) : count_alphanumeric(*text, "_-");
        if (!length || slice_has(slice_take(*text, length), '\n'))
            return false;
        buffer_append(names, slice_take(*text, length));
        buffer_put_u8(names, '\n');
        *text = slice_drop(*text, length);
    } while (take(text, "."));
    return true;
}

static bool read_value(struct slice *text, struct buffer *value, bool *has_table)
{
    size_t depth = 0;
    while (text->length && (depth || text->data[0] != '\n')) {
        char c = text->data[0];
        size_t length = c == '#' ? slice_find(*text, '\n') : 1;
        if (starts_with_quote(*text)) {
            bool is_long = text->length > 2 && text->data[1] == c && text->data[2] == c;
            length = measure_string(*text, is_long ? 3 : 1);
        }
        if (!length || (!depth && (c == ']' || c == '}')))
            return false;
        depth += c == '[' || c == '{';
        depth -= c == ']' || c == '}';
        *has_table |= c == '{';
        if (c != '#' && c != '\r')
            buffer_append(value, slice_take(*text, length));
        *text = slice_drop(*text, length);
    }
    return !depth && slice_trim(buffer_slice(value)).length;
}

static bool is_covered(struct slice names, struct slice key)
{
    bool is_exact = slice_has(key, '*');
    for (struct slice wanted, name; slice_next(&key, '.', &wanted);) {
        if (!slice_next(&names, '\n', &name))
            return false;
        if (starts_with_quote(name))
            name = slice_drop(slice_take(name, name.length - 1), 1);
        if (!slice_is(wanted, "*") && !slice_equal(wanted, name))
            return false;
    }
    return !is_exact || !names.length;
}

static bool select_setting(struct slice *text, struct slice table, const char *const *keys,
                           struct buffer *output)
{
    SCOPED(buffer_free) struct buffer names = {0};
    SCOPED(buffer_free) struct buffer value = {0};
    bool has_table = false;
    buffer_append(&names, table);
    if (!read_key(text, &names) || !take(text, "=") || !read_value(text, &value, &has_table))
        return false;
    while (*keys && !is_covered(buffer_slice(&names), slice_of(*keys)))
        keys++;
    if (!*keys || has_table || setting_may_hold_key(buffer_slice(&value)))
        return true;
    for (struct slice rest = buffer_slice(&names), name; slice_next(&rest, '\n', &name);) {
        buffer_append(output, name);
        buffer_append(output, rest.length ? SLICE(".") : SLICE(" = "));
    }
    buffer_append(output, slice_trim(buffer_slice(&value)));
    buffer_put_u8(output, '\n');
    return buffer_length(output) <= TOML_OUTPUT_LIMIT;
}

bool toml_select(struct slice text, const char *const *keys, struct buffer *output)
{
    static const char *const none[] = {NULL};
    SCOPED(buffer_free) struct buffer table = {0};
    bool is_array = false;
    while (text.length) {
        if (take(&text, "#")) {
            text = slice_drop(text, slice_find(text, '\n'));
        } else if (take(&text, "[")) {
            is_array = take(&text, "[");
            buffer_clear(&table);
            if (!read_key(&text, &table) || !take(&text, is_array ? "]]" : "]") ||
                buffer_length(&table) > TABLE_NAME_LIMIT)
                return false;
        } else if (!take(&text, "\n") && text.length &&
                   !select_setting(&text, buffer_slice(&table), is_array ? none : keys, output)) {
            return false;
        }
    }
    return true;
}
