#include "cli/secret/dotenv.h"

#include <stdlib.h>

#include "credentials/store/format.h"

#define BYTE_ORDER_MARK SLICE("\xef\xbb\xbf")
#define NOT_EXPANDED "$ and ` are not expanded; write the value itself, in single quotes"

struct parser {
    struct slice rest;
    size_t line;
    struct buffer value;
    const char *doubt;
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool next_is_one_of(const struct parser *parser, struct slice characters)
{
    return parser->rest.length && slice_has(characters, parser->rest.data[0]);
}

static bool at_line_end(const struct parser *parser)
{
    return !parser->rest.length || next_is_one_of(parser, SLICE("\r\n"));
}

/* Gives any of the three line ends as \n. There must be something left. */
static char take(struct parser *parser)
{
    char c = parser->rest.data[0];
    parser->rest = slice_drop(parser->rest, slice_starts_with(parser->rest, SLICE("\r\n")) ? 2 : 1);
    if (c != '\r' && c != '\n')
        return c;
    parser->line++;
    return '\n';
}

static bool skip(struct parser *parser, struct slice prefix)
{
    bool found = slice_starts_with(parser->rest, prefix);
    if (found)
        parser->rest = slice_drop(parser->rest, prefix.length);
    return found;
}

static bool skip_blanks(struct parser *parser)
{
    bool found = false;
    while (skip(parser, SLICE(" ")) || skip(parser, SLICE("\t")))
        found = true;
    return found;
}

/* Passes blanks and a comment. False if anything else is left on the line. */
static bool finish_line(struct parser *parser)
{
    skip_blanks(parser);
    if (!at_line_end(parser) && !next_is_one_of(parser, SLICE("#")))
        return false;
    while (parser->rest.length && take(parser) != '\n')
        continue;
    return true;
}

/* `c` has just been taken. */
static bool starts_expansion(const struct parser *parser, char c)
{
    if (c != '$' || !parser->rest.length)
        return c == '`';
    return ascii_is_letter(parser->rest.data[0]) || next_is_one_of(parser, SLICE("{(_"));
}

/* After a backslash. An unknown escape keeps it, as in a shell. */
static char take_escape(struct parser *parser)
{
    static const struct slice written = SLICE_INIT("nrt\\\"$`");
    static const char meant[] = "\n\r\t\\\"$`";
    if (!next_is_one_of(parser, written))
        return '\\';
    return meant[slice_find(written, take(parser))];
}

static bool read_quoted(struct parser *parser, struct error *error)
{
    char quote = take(parser);
    while (parser->rest.length) {
        char c = take(parser);
        if (c == quote)
            return true;
        if (quote == '"' && starts_expansion(parser, c))
            parser->doubt = NOT_EXPANDED;
        if (quote == '"' && c == '\\' && at_line_end(parser))
            return error_set(error, "a backslash ends a line; join the lines");
        if (quote == '"' && c == '\\')
            c = take_escape(parser);
        buffer_put_u8(&parser->value, (uint8_t)c);
    }
    return error_set(error, "the quote is never closed");
}

/* Passes a semicolon that ends the line's last statement, or comes before another export. */
static bool skip_terminator(struct parser *parser)
{
    struct parser ahead = {.rest = parser->rest};
    skip_blanks(&ahead);
    if (!skip(&ahead, SLICE(";")))
        return false;
    skip_blanks(&ahead);
    if (!at_line_end(&ahead) && !next_is_one_of(&ahead, SLICE("#")) &&
        !slice_starts_with(ahead.rest, SLICE("export ")))
        return false;
    parser->rest = ahead.rest;
    return true;
}

/* A shell ends the value at a semicolon, and dotenv libraries keep it, as in a=1;b=2; */
static bool has_doubtful_semicolon(struct slice value, bool is_exported)
{
    struct slice after = slice_drop(value, slice_find(value, ';') + 1);
    return slice_has(value, ';') && (is_exported || !after.length || is_blank(after.data[0]));
}

/* A # begins a comment only after a blank. */
static bool read_bare(struct parser *parser, bool after_blank, bool is_exported,
                      struct error *error)
{
    size_t length = 0;
    while (!at_line_end(parser) && !(after_blank && next_is_one_of(parser, SLICE("#")))) {
        struct parser ahead = {.rest = parser->rest};
        if (is_exported && next_is_one_of(parser, SLICE(";")) && skip_terminator(&ahead))
            break;
        char c = take(parser);
        if (starts_expansion(parser, c))
            parser->doubt = NOT_EXPANDED;
        if (c == '\\' && at_line_end(parser))
            return error_set(error, "a backslash ends a line; join the lines");
        if (c == '\\')
            parser->doubt = "a backslash outside quotes is ambiguous; use single quotes";
        if (is_exported && (c == '&' || c == '|'))
            parser->doubt = "a shell would end the value at & or |; put it in quotes";
        buffer_put_u8(&parser->value, (uint8_t)c);
        after_blank = is_blank(c);
        if (!after_blank)
            length = buffer_length(&parser->value);
    }
    buffer_truncate(&parser->value, length);
    if (has_doubtful_semicolon(buffer_slice(&parser->value), is_exported))
        parser->doubt = "a semicolon outside quotes is ambiguous; remove it, or use quotes";
    return true;
}

/* Quotes nest within $( ), so the rest of such a line belongs to the value. */
static bool finish_assignment(struct parser *parser, struct error *error)
{
    if (skip_terminator(parser))
        return true;
    while (parser->doubt && !at_line_end(parser))
        take(parser);
    return finish_line(parser) || error_set(error, "text follows the closing quote");
}

static struct slice read_word(struct parser *parser)
{
    struct slice word = {parser->rest.data, 0};
    for (; !at_line_end(parser) && !next_is_one_of(parser, SLICE("= \t")); word.length++)
        take(parser);
    skip_blanks(parser);
    return word;
}

static bool read_assignment(struct parser *parser, struct slice *name, struct error *error)
{
    *name = read_word(parser);
    bool is_exported = slice_is(*name, "export") && !next_is_one_of(parser, SLICE("="));
    if (is_exported)
        *name = read_word(parser);
    if (!skip(parser, SLICE("=")))
        return error_set(error, "expected NAME=VALUE; a value of several lines needs quotes");
    if (!store_is_name(*name))
        return error_set(error, "a name has letters, digits and _, and no digit first");

    buffer_clear(&parser->value);
    parser->doubt = NULL;
    bool after_blank = skip_blanks(parser);
    bool ok = next_is_one_of(parser, SLICE("'\""))
                  ? read_quoted(parser, error)
                  : read_bare(parser, after_blank, is_exported, error);
    return ok && finish_assignment(parser, error);
}

static bool check_encoding(struct slice text, struct error *error)
{
    if (slice_starts_with(text, SLICE("\xff\xfe")) || slice_starts_with(text, SLICE("\xfe\xff")) ||
        slice_has(text, '\0'))
        return error_set(error, "line 1: the file is UTF-16 or not text; save it as UTF-8");
    return true;
}

bool dotenv_parse(struct slice text, struct dotenv *dotenv, struct error *error)
{
    *dotenv = (struct dotenv){0};
    struct parser parser = {text, .line = 1};
    bool ok = check_encoding(text, error);
    while (ok && parser.rest.length) {
        /* On any line, since files are joined with cat. */
        if (skip(&parser, BYTE_ORDER_MARK) || finish_line(&parser))
            continue;
        struct dotenv_entry entry = {.line = parser.line};
        ok = read_assignment(&parser, &entry.name, error) ||
             error_wrap(error, "line %zu", entry.line);
        if (ok) {
            entry.doubt = parser.doubt;
            entry.name = arena_copy(&dotenv->arena, entry.name);
            entry.value = arena_copy(&dotenv->arena, buffer_slice(&parser.value));
            dotenv->entries = resize_array(dotenv->entries, dotenv->count + 1, sizeof entry);
            dotenv->entries[dotenv->count++] = entry;
        }
    }
    buffer_free(&parser.value);
    return ok;
}

void dotenv_free(struct dotenv *dotenv)
{
    free(dotenv->entries);
    arena_free(&dotenv->arena);
    *dotenv = (struct dotenv){0};
}
