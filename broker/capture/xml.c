#include "broker/capture/xml.h"

enum {
    DEPTH_LIMIT = 32,
};

static bool skip(struct slice *rest, const char *text)
{
    bool found = slice_starts_with(*rest, slice_of(text));
    *rest = slice_drop(*rest, found ? strlen(text) : 0);
    return found;
}

static void skip_space(struct slice *rest)
{
    while (rest->length && slice_has(SLICE(" \t\r\n"), rest->data[0]))
        *rest = slice_drop(*rest, 1);
}

static struct slice read_name(struct slice *rest, const char *punctuation)
{
    size_t length = 0;
    while (length < rest->length &&
           (ascii_is_letter(rest->data[length]) ||
            (length && (ascii_is_digit(rest->data[length]) ||
                        slice_has(slice_of(punctuation), rest->data[length])))))
        length++;
    struct slice name = slice_take(*rest, length);
    *rest = slice_drop(*rest, length);
    return name;
}

static bool skip_attributes(struct slice *rest)
{
    for (skip_space(rest); read_name(rest, "_-.:").length; skip_space(rest)) {
        struct slice value;
        bool is_double = skip(rest, "=\"");
        if ((!is_double && !skip(rest, "='")) ||
            !slice_cut(*rest, is_double ? '"' : '\'', &value, rest) || slice_has(value, '<'))
            return false;
    }
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited. */
static bool read_element(struct slice *rest, size_t depth, struct xml_element *element)
{
    if (depth == DEPTH_LIMIT || !skip(rest, "<"))
        return false;
    *element = (struct xml_element){.name = read_name(rest, "_-.")};
    if (!element->name.length || !skip_attributes(rest))
        return false;
    if (!skip(rest, ">"))
        return skip(rest, "/>");
    struct slice start = *rest;
    for (struct xml_element child;;) {
        *rest = slice_drop(*rest, slice_find(*rest, '<'));
        element->content = slice_take(start, start.length - rest->length);
        if (skip(rest, "</"))
            return slice_equal(read_name(rest, "_-."), element->name) && skip(rest, ">");
        if (!read_element(rest, depth + 1, &child))
            return false;
    }
}

struct slice xml_check(struct slice text)
{
    if (skip(&text, "<?xml") && !(skip_attributes(&text) && skip(&text, "?>")))
        return (struct slice){0};
    skip_space(&text);
    struct slice rest = text;
    struct xml_element root;
    if (!read_element(&rest, 0, &root))
        return (struct slice){0};
    text.length -= rest.length;
    skip_space(&rest);
    return rest.length ? (struct slice){0} : text;
}

bool xml_next(struct slice *rest, struct xml_element *element)
{
    *rest = slice_drop(*rest, slice_find(*rest, '<'));
    return read_element(rest, 0, element);
}
