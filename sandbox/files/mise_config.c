#include "sandbox/files/mise_config.h"

#include "lib/base/memory.h"

/* With this setting, mise also goes by .nvmrc and its like. */
#define OTHER_FILES "idiomatic_version_file_enable_tools"
#define UNREADABLE "\"unreadable-in-sandbox\""

/* A URL may hold a login. */
static bool is_plain(struct slice text)
{
    return text.length && slice_is_alphanumeric(text, "._+-:@/~^*") &&
           slice_search(text, SLICE("://")) == text.length;
}

static struct slice unquote(struct slice text)
{
    text = slice_trim(text);
    bool is_quoted = text.length >= 2 && (text.data[0] == '"' || text.data[0] == '\'') &&
                     text.data[text.length - 1] == text.data[0];
    return is_quoted ? slice_drop(slice_take(text, text.length - 1), 1) : text;
}

static void put_string(struct buffer *output, struct slice text)
{
    buffer_put_u8(output, '"');
    buffer_append(output, text);
    buffer_put_u8(output, '"');
}

static void put_version(struct buffer *output, struct slice text)
{
    if (is_plain(unquote(text)))
        put_string(output, unquote(text));
    else
        buffer_append(output, SLICE(UNREADABLE));
}

/* Of an inline table, such as { version = "22", os = "linux" }. */
static struct slice find_version(struct slice table)
{
    struct slice rest = slice_before(slice_drop(table, 1), '}');
    for (struct slice pair, key, value; slice_next(&rest, ',', &pair);) {
        if (slice_cut(pair, '=', &key, &value) && slice_is(unquote(key), "version"))
            return value;
    }
    return (struct slice){0};
}

static void put_pair(struct buffer *output, const char *table, struct slice key, struct slice value)
{
    if (!is_plain(key))
        return;
    buffer_append(output, slice_of(table));
    put_string(output, key);
    buffer_append(output, SLICE(" = "));
    if (slice_starts_with(value, SLICE("[")) && slice_ends_with(value, SLICE("]")) &&
        !slice_has(value, '{')) {
        struct slice rest = slice_trim(slice_drop(slice_take(value, value.length - 1), 1));
        buffer_put_u8(output, '[');
        for (struct slice item; slice_next(&rest, ',', &item);) {
            put_version(output, item);
            buffer_put_u8(output, ',');
        }
        buffer_put_u8(output, ']');
    } else {
        put_version(output, slice_starts_with(value, SLICE("{")) ? find_version(value) : value);
    }
    buffer_put_u8(output, '\n');
}

static size_t count_bytes(struct slice text, const char *set)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += text.data[i] && strchr(set, text.data[i]);
    return count;
}

/* Takes a header or a pair, which may span lines, without its comments. */
static void take_statement(struct slice *rest, struct buffer *statement)
{
    size_t opened = 0;
    size_t closed = 0;
    for (struct slice line; slice_next(rest, '\n', &line);) {
        const char *quotes = slice_search(line, SLICE("'''")) < line.length ? "'''" : "\"\"\"";
        size_t start = slice_search(line, slice_of(quotes));
        struct slice after = slice_drop(line, start + 3);
        if (start < line.length && slice_search(after, slice_of(quotes)) == after.length)
            *rest = slice_drop(*rest, slice_search(*rest, slice_of(quotes)) + 3);
        line = slice_trim(slice_before(slice_before(slice_take(line, start), '#'), '\r'));
        buffer_append(statement, line);
        opened += count_bytes(line, "[{");
        closed += count_bytes(line, "]}");
        /* A bracket in a string must not swallow the next table. */
        if (opened <= closed || slice_starts_with(*rest, SLICE("[")))
            return;
    }
}

void mise_config_reduce(struct slice text, struct buffer *output)
{
    SCOPED(buffer_free) struct buffer header = {0};
    while (text.length) {
        SCOPED(buffer_free) struct buffer statement = {0};
        take_statement(&text, &statement);
        struct slice line = buffer_slice(&statement);
        struct slice table = slice_trim(slice_before(slice_drop(buffer_slice(&header), 1), ']'));
        struct slice key;
        struct slice value;
        slice_cut(line, '=', &key, &value);
        key = unquote(key);
        value = slice_trim(value);
        if (slice_starts_with(line, SLICE("["))) {
            buffer_free(&header);
            header = statement;
            statement = (struct buffer){0};
        } else if (slice_is(table, "tools")) {
            put_pair(output, "tools.", key, value);
        } else if (!table.length && slice_starts_with(key, SLICE("tools."))) {
            put_pair(output, "tools.", unquote(slice_drop(key, strlen("tools."))), value);
        } else if (slice_starts_with(table, SLICE("tools.")) && slice_is(key, "version")) {
            put_pair(output, "tools.", unquote(slice_drop(table, strlen("tools."))), value);
        } else if (slice_is(table, "settings") && slice_is(key, OTHER_FILES)) {
            put_pair(output, "settings.", key, value);
        }
    }
}
