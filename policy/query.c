#include "policy/query.h"

#include "policy/path.h"

enum {
    END = -1
};

/* A cursor over a query's parameters. */
struct parameters {
    struct slice rest;
    bool semicolon_separates;
    struct slice name;
    struct slice value;
};

static bool next_parameter(struct parameters *parameters)
{
    struct slice rest = parameters->rest;
    size_t end = 0;
    while (end < rest.length && rest.data[end] != '&' &&
           !(parameters->semicolon_separates && rest.data[end] == ';'))
        end++;
    slice_cut(slice_take(rest, end), '=', &parameters->name, &parameters->value);
    parameters->rest = slice_drop(rest, end + 1);
    return rest.length > 0;
}

static int next_byte(struct slice *text, bool plus_is_space)
{
    if (text->length == 0)
        return END;
    int escaped = escape_value(*text);
    int byte = (uint8_t)text->data[0];
    *text = slice_drop(*text, escaped < 0 ? 1 : 3);
    if (escaped >= 0)
        return escaped;
    return byte == '+' && plus_is_space ? ' ' : byte;
}

static bool decodes_alike(struct slice a, struct slice b, bool plus_is_space)
{
    while (a.length || b.length) {
        if (next_byte(&a, plus_is_space) != next_byte(&b, plus_is_space))
            return false;
    }
    return true;
}

static bool is_surely_same(struct slice a, struct slice b)
{
    return decodes_alike(a, b, false) && decodes_alike(a, b, true);
}

/*
 * The next byte that every server takes note of. Some ignore case, trim white space or stop at a
 * NUL. In names, PHP turns dots and spaces into underscores, and several frameworks read name[] as
 * name. Passing over all such bytes can only make more spellings count as the same.
 */
static int next_telling_byte(struct slice *text, bool is_name)
{
    for (;;) {
        int byte = next_byte(text, true);
        if (byte == END || byte == '\0')
            return END;
        bool is_filler = byte <= ' ' || byte == '+';
        if (!is_filler && !(is_name && slice_has(SLICE("._[]"), (char)byte)))
            return (uint8_t)ascii_lower((char)byte);
    }
}

/* Whether a [ comes before the next telling byte, as in what is left of a[b][0] after a[b. */
static bool starts_subscript(struct slice rest)
{
    struct slice after = rest;
    next_telling_byte(&after, true);
    while (rest.length > after.length) {
        if (next_byte(&rest, true) == '[')
            return true;
    }
    return false;
}

static bool may_be_same(struct slice written, struct slice wanted, bool is_name)
{
    for (;;) {
        int byte = next_telling_byte(&wanted, is_name);
        if (byte == END && is_name && starts_subscript(written))
            return true;
        if (byte != next_telling_byte(&written, is_name))
            return false;
        if (byte == END)
            return true;
    }
}

/* Whether the name starts with an underscore, or with what PHP turns into one. */
static bool has_underscore_first(struct slice name)
{
    int byte = next_byte(&name, true);
    while (byte != END && (byte <= ' ' || byte == '[' || byte == ']'))
        byte = next_byte(&name, true);
    return byte == '_' || byte == '.';
}

static bool may_be_name(struct slice written, struct slice wanted)
{
    /* No server confuses _method with method, and many APIs have the latter. */
    return may_be_same(written, wanted, true) &&
           has_underscore_first(written) == has_underscore_first(wanted);
}

static bool is_found_once(struct parameters parameters, const struct query_condition *condition)
{
    bool found = false;
    while (next_parameter(&parameters)) {
        if (!may_be_name(parameters.name, condition->name))
            continue;
        if (found || !is_surely_same(parameters.name, condition->name) ||
            !is_surely_same(parameters.value, condition->value))
            return false;
        found = true;
    }
    return found;
}

bool query_surely_meets(struct slice query, const struct query_condition *condition)
{
    return is_found_once((struct parameters){.rest = query}, condition) &&
           is_found_once((struct parameters){.rest = query, .semicolon_separates = true},
                         condition);
}

/* A null value stands for any. */
static bool may_find(struct slice query, struct slice name, const struct slice *value)
{
    for (int semicolon = 0; semicolon < 2; semicolon++) {
        struct parameters parameters = {.rest = query, .semicolon_separates = semicolon};
        while (next_parameter(&parameters)) {
            if (may_be_name(parameters.name, name) &&
                (!value || may_be_same(parameters.value, *value, false)))
                return true;
        }
    }
    return false;
}

bool query_may_meet(struct slice query, const struct query_condition *condition)
{
    return may_find(query, condition->name, &condition->value);
}

bool query_may_name(struct slice query, struct slice name)
{
    return may_find(query, name, NULL);
}
