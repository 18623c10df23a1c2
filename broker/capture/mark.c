#include "broker/capture/mark.h"

#include <stdlib.h>

#include "lib/base/encoding.h"
#include "lib/http/json_stream.h"

enum {
    NAME_LIMIT = 64,
};

/* Servers differ on case and punctuation, as in grantType and grant_type[]. */
static struct slice fold(struct slice name, char space[NAME_LIMIT])
{
    size_t length = 0;
    name = slice_before(name, '\0');
    for (size_t i = 0; i < name.length && length < NAME_LIMIT; i++) {
        if (ascii_is_alphanumeric(name.data[i]))
            space[length++] = ascii_lower(name.data[i]);
    }
    return slice_bytes(space, length);
}

/* Whether a folded name ends with `end`, once that is folded. Most differ in the last letter. */
static bool ends_like(struct slice name, struct slice end)
{
    for (size_t i = end.length; i-- > 0;) {
        if (ascii_is_alphanumeric(end.data[i]) &&
            (!name.length || name.data[--name.length] != ascii_lower(end.data[i])))
            return false;
    }
    return true;
}

static bool names_value(const struct capture *capture, struct slice name)
{
    const struct places *values = &capture->parts[CAPTURE_VALUE];
    for (size_t i = 0; i < values->count; i++) {
        if (ends_like(name, values->items[i].name))
            return true;
    }
    return false;
}

static void take_name(struct marks *marks, struct slice name, bool is_outermost)
{
    char space[NAME_LIMIT];
    char mark_space[NAME_LIMIT];
    name = fold(name, space);
    for (size_t i = 0; i < marks->policy->capture_count; i++) {
        const struct capture *capture = marks->policy->captures[i];
        if (!capture->mark.length)
            continue;
        if (is_outermost && slice_equal(name, fold(capture->mark, mark_space))) {
            marks->found |= (capture_set)1 << i;
            marks->in_body |= (capture_set)1 << i;
        }
        if (names_value(capture, name))
            marks->echoed |= (capture_set)1 << i;
    }
}

static void read_form(struct marks *marks, struct slice data)
{
    for (size_t i = 0; i < data.length && (marks->is_form || !marks->is_unreadable); i++) {
        char byte = data.data[i];
        if (byte == '&' || byte == ';') {
            marks->is_in_value = false;
            marks->length = 0;
        } else if (marks->is_in_value) {
            continue;
        } else if (byte == '=') {
            SCOPED(buffer_free) struct buffer name = {0};
            decode_percent(&name, slice_bytes(marks->name, marks->length), true);
            take_name(marks, buffer_slice(&name), true);
            marks->is_in_value = true;
        } else if (marks->length < sizeof marks->name) {
            marks->name[marks->length++] = byte;
        } else {
            marks->is_unreadable = true;
        }
    }
}

static void read_json(struct marks *marks, struct slice data)
{
    for (enum json_token token;
         !marks->is_unreadable && (token = json_stream_next(marks->json, &data));) {
        marks->is_unreadable = token == JSON_TOKEN_ERROR;
        if (token == JSON_TOKEN_NAME)
            take_name(marks, json_stream_text(marks->json), marks->json->depth == 1);
    }
}

void marks_read_query(struct marks *marks, struct slice query)
{
    struct marks own = {marks->policy, .is_form = true};
    read_form(&own, query);
    marks->found |= own.found;
    marks->echoed |= own.echoed;
}

void marks_read_body(struct marks *marks, struct slice data)
{
    /* Some servers pass over a byte order mark too. */
    while (!marks->has_begun && data.length &&
           slice_has(SLICE(" \t\r\n\xef\xbb\xbf"), data.data[0]))
        data = slice_drop(data, 1);
    if (!marks->has_begun && data.length) {
        marks->has_begun = true;
        marks->json = data.data[0] == '{' ? allocate(sizeof *marks->json) : NULL;
    }
    if (marks->json)
        read_json(marks, data);
    else
        read_form(marks, data);
}

void marks_free(struct marks *marks)
{
    if (marks->json)
        explicit_bzero(marks->json, sizeof *marks->json);
    free(marks->json);
    marks->json = NULL;
}
