#include "policy/graphql.h"

#include "lib/base/memory.h"

enum {
    DEPTH_LIMIT = 128
};

enum token_kind {
    TOKEN_END,
    TOKEN_INVALID, /* nothing is read after it */
    TOKEN_NAME,
    TOKEN_OTHER,
};

struct parser {
    enum token_kind kind;
    struct slice token;
    struct slice rest;
    const char *taken_end; /* of the token before this one */
    graphql_visitor *permits;
    void *context;
    struct graphql_finding finding;
};

/* Each measure_ function gives the length of what starts `text`, or 0 if that is not valid. */

static size_t measure_name(struct slice text)
{
    size_t length = 0;
    while (length < text.length && (ascii_is_letter(text.data[length]) ||
                                    ascii_is_digit(text.data[length]) || text.data[length] == '_'))
        length++;
    return length;
}

/* Section 2.9.4. */
static size_t measure_string(struct slice text)
{
    for (size_t i = 1; i < text.length && text.data[i] != '\n' && text.data[i] != '\r'; i++) {
        if (text.data[i] == '"')
            return i + 1;
        if (text.data[i] == '\\' &&
            (++i == text.length || !slice_has(SLICE("\"\\/bfnrtu"), text.data[i])))
            return 0;
    }
    return 0;
}

/* Servers disagree on where one with a quote inside ends, and old ones see three plain strings. */
static size_t measure_block_string(struct slice text)
{
    size_t end = 3 + slice_find(slice_drop(text, 3), '"');
    bool closes = slice_starts_with(slice_drop(text, end), SLICE("\"\"\""));
    return closes && text.data[end - 1] != '\\' ? end + 3 : 0;
}

static size_t measure_any_string(struct slice text)
{
    bool is_block = slice_starts_with(text, SLICE("\"\"\""));
    size_t length = is_block ? measure_block_string(text) : measure_string(text);
    return slice_starts_with(slice_drop(text, length), SLICE("\"")) ? 0 : length;
}

/* Section 2.1.4. It must hold nothing that only some servers take for the end of a line. */
static size_t measure_comment(struct slice text)
{
    static const struct slice breaks[] = {
        SLICE_INIT("\r"),       SLICE_INIT("\v"),           SLICE_INIT("\f"),
        SLICE_INIT("\xc2\x85"), SLICE_INIT("\xe2\x80\xa8"), SLICE_INIT("\xe2\x80\xa9"),
    };
    struct slice line = slice_take(text, slice_find(text, '\n'));
    if (slice_ends_with(line, SLICE("\r")))
        line.length--;
    for (size_t i = 0; i < COUNT_OF(breaks); i++) {
        if (slice_search(line, breaks[i]) < line.length)
            return 0;
    }
    return line.length;
}

/* Section 2.1.7. */
static size_t measure_ignored(struct slice text)
{
    if (slice_starts_with(text, SLICE("#")))
        return measure_comment(text);
    if (slice_starts_with(text, SLICE("\xef\xbb\xbf")))
        return 3;
    return text.length && slice_has(SLICE(" \t\r\n,"), text.data[0]);
}

/* A number comes out in pieces, which is harmless: it has no place outside brackets. */
static size_t measure_token(struct slice text)
{
    if (text.data[0] == '"')
        return measure_any_string(text);
    if (slice_starts_with(text, SLICE("...")))
        return 3;
    return slice_has(SLICE("!$():=@[]{}+-."), text.data[0]) ? 1 : measure_name(text);
}

bool graphql_is_name(struct slice text)
{
    return text.length && !ascii_is_digit(text.data[0]) && measure_name(text) == text.length;
}

static void advance(struct parser *parser)
{
    parser->taken_end = parser->rest.data;
    for (size_t length; (length = measure_ignored(parser->rest));)
        parser->rest = slice_drop(parser->rest, length);
    parser->token = slice_take(parser->rest, parser->rest.length ? measure_token(parser->rest) : 0);
    parser->rest = slice_drop(parser->rest, parser->token.length);
    if (parser->token.length)
        parser->kind = graphql_is_name(parser->token) ? TOKEN_NAME : TOKEN_OTHER;
    else
        parser->kind = parser->rest.length ? TOKEN_INVALID : TOKEN_END;
}

static bool take(struct parser *parser, const char *token)
{
    if (!slice_is(parser->token, token))
        return false;
    advance(parser);
    return true;
}

static bool take_name(struct parser *parser)
{
    if (parser->kind != TOKEN_NAME)
        return false;
    advance(parser);
    return true;
}

/* From the bracket `opening` to the one that closes it. */
static bool skip_group(struct parser *parser, const char *opening)
{
    static const struct slice openers = SLICE_INIT("([{");
    static const struct slice closers = SLICE_INIT(")]}");
    if (!slice_is(parser->token, opening))
        return false;
    char awaited[DEPTH_LIMIT];
    size_t depth = 0;
    do {
        if (parser->token.length == 0)
            return false;
        char first = parser->token.data[0];
        if (slice_has(openers, first)) {
            if (depth == DEPTH_LIMIT)
                return false;
            awaited[depth++] = closers.data[slice_find(openers, first)];
        } else if (slice_has(closers, first) && (depth == 0 || awaited[--depth] != first)) {
            return false;
        }
        advance(parser);
    } while (depth);
    return true;
}

static bool skip_optional_group(struct parser *parser, const char *opening)
{
    return !slice_is(parser->token, opening) || skip_group(parser, opening);
}

/* Arguments or variables, then directives (section 2.12). */
static bool skip_parameters(struct parser *parser)
{
    while (skip_optional_group(parser, "(")) {
        if (!take(parser, "@"))
            return true;
        if (!take_name(parser))
            break;
    }
    return false;
}

static bool refuse(struct parser *parser, enum graphql_verdict verdict)
{
    parser->finding.verdict = verdict;
    return false;
}

/* All that has been taken from this token on. */
static struct slice taken_since(const struct parser *parser, struct slice first)
{
    return slice_bytes(first.data, first.data == parser->token.data
                                       ? 0
                                       : (size_t)(parser->taken_end - first.data));
}

/* Only the fields at the top of a mutation have effects (section 6.2.2). */
static bool read_mutation_field(struct parser *parser)
{
    if (slice_is(parser->token, "..."))
        return refuse(parser, GRAPHQL_HIDDEN_MUTATION);
    struct slice name = parser->token;
    if (!take_name(parser))
        return false;
    if (take(parser, ":")) { /* That was an alias (section 2.7). */
        name = parser->token;
        if (!take_name(parser))
            return false;
    }
    struct slice next = parser->token;
    if (!skip_optional_group(parser, "("))
        return false;
    if (!parser->permits(parser->context, name, taken_since(parser, next))) {
        parser->finding.mutation = name;
        return refuse(parser, GRAPHQL_MUTATION);
    }
    return !slice_is(parser->token, "(") && skip_parameters(parser) &&
           skip_optional_group(parser, "{");
}

static bool read_mutation_fields(struct parser *parser)
{
    if (!take(parser, "{"))
        return false;
    while (read_mutation_field(parser)) {
        if (take(parser, "}"))
            return true;
    }
    return false;
}

static bool skip_operation_heading(struct parser *parser)
{
    take_name(parser);
    return skip_parameters(parser);
}

/* Sections 2.3 and 2.8. */
static bool read_definition(struct parser *parser)
{
    if (take(parser, "query"))
        return skip_operation_heading(parser) && skip_group(parser, "{");
    if (take(parser, "mutation"))
        return skip_operation_heading(parser) && read_mutation_fields(parser);
    if (take(parser, "subscription"))
        return refuse(parser, GRAPHQL_SUBSCRIPTION);
    if (take(parser, "fragment"))
        return take_name(parser) && take(parser, "on") && take_name(parser) &&
               skip_parameters(parser) && skip_group(parser, "{");
    return skip_group(parser, "{");
}

struct graphql_finding graphql_judge(struct slice document, graphql_visitor *permits, void *context)
{
    struct parser parser = {
        .rest = document,
        .permits = permits,
        .context = context,
        .finding.verdict = GRAPHQL_UNREADABLE,
    };
    advance(&parser);
    while (read_definition(&parser)) {
        if (parser.kind == TOKEN_END)
            return (struct graphql_finding){.verdict = GRAPHQL_PERMITTED};
    }
    return parser.finding;
}

/* Section 2.9, but for numbers. */
static bool skip_value(struct parser *parser)
{
    if (take(parser, "$"))
        return take_name(parser);
    if (slice_is(parser->token, "[") || slice_is(parser->token, "{"))
        return skip_group(parser, slice_is(parser->token, "[") ? "[" : "{");
    if (parser->kind != TOKEN_NAME && !slice_starts_with(parser->token, SLICE("\"")))
        return false;
    advance(parser);
    return true;
}

bool graphql_next_pair(struct slice *rest, struct slice *name, struct slice *value)
{
    struct parser parser = {.rest = *rest};
    advance(&parser);
    if (slice_is(parser.token, "(") || slice_is(parser.token, "{"))
        advance(&parser);
    *name = parser.token;
    if (!take_name(&parser) || !take(&parser, ":"))
        return false;
    struct slice first = parser.token;
    if (!skip_value(&parser))
        return false;
    *value = taken_since(&parser, first);
    *rest = slice_drop(*rest, (size_t)(parser.token.data - rest->data));
    return true;
}
