/*
 * The canonical request of Signature Version 4: the text that a signature covers. The rules are in
 * the IAM User Guide, "Create a signed AWS API request". No I/O.
 */
#include <stdlib.h>

#include "broker/aws/signature.h"
#include "lib/base/encoding.h"

struct parameter {
    struct slice name;
    struct slice value;
};

int aws_compare(struct slice a, struct slice b)
{
    size_t common = size_min(a.length, b.length);
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

/* The one spelling of text that is escaped already, in whatever way. */
static void write_respelled(struct buffer *output, struct slice text, bool plus_is_space)
{
    struct buffer decoded = {0};
    decode_percent(&decoded, text, plus_is_space);
    encode_percent(output, buffer_slice(&decoded));
    buffer_free(&decoded);
}

static void write_object_key(struct buffer *output, struct slice path)
{
    struct slice segment;
    while (slice_cut(path, '/', &segment, &path)) {
        write_respelled(output, segment, false);
        buffer_put_u8(output, '/');
    }
    write_respelled(output, segment, false);
}

/* RFC 3986 section 5.2.4, but empty segments go too, and only a final slash leaves one behind. */
static void write_normalised_path(struct buffer *output, struct slice path)
{
    size_t root = buffer_length(output);
    struct slice rest = path;
    for (struct slice segment; slice_next(&rest, '/', &segment);) {
        if (slice_is(segment, "..")) {
            struct slice written = buffer_slice(output);
            while (written.length > root && written.data[--written.length] != '/')
                continue;
            buffer_truncate(output, written.length);
        } else if (segment.length && !slice_is(segment, ".")) {
            buffer_put_u8(output, '/');
            encode_percent(output, segment);
        }
    }
    if (buffer_length(output) == root || slice_ends_with(path, SLICE("/")))
        buffer_put_u8(output, '/');
}

static struct slice respell(struct slice text, struct arena *arena)
{
    struct buffer spelled = {0};
    write_respelled(&spelled, text, true);
    text = arena_copy(arena, buffer_slice(&spelled));
    buffer_free(&spelled);
    return text;
}

static int compare_parameters(const void *first, const void *second)
{
    const struct parameter *a = first;
    const struct parameter *b = second;
    int order = aws_compare(a->name, b->name);
    return order ? order : aws_compare(a->value, b->value);
}

static void write_query(struct buffer *output, struct slice query)
{
    struct arena arena = {0};
    struct parameter *parameters = arena_array(&arena, query.length / 2 + 1, sizeof *parameters);
    size_t count = 0;
    for (struct slice piece, name, value; slice_next(&query, '&', &piece);) {
        slice_cut(piece, '=', &name, &value);
        if (piece.length)
            parameters[count++] = (struct parameter){respell(name, &arena), respell(value, &arena)};
    }
    qsort(parameters, count, sizeof *parameters, compare_parameters);
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            buffer_put_u8(output, '&');
        buffer_append(output, parameters[i].name);
        buffer_put_u8(output, '=');
        buffer_append(output, parameters[i].value);
    }
    arena_free(&arena);
}

static void write_with_single_spaces(struct buffer *output, struct slice value)
{
    bool after_blank = false;
    for (size_t i = 0; i < value.length; i++) {
        bool is_blank = value.data[i] == ' ' || value.data[i] == '\t';
        if (!is_blank || !after_blank)
            buffer_put_u8(output, is_blank ? ' ' : (uint8_t)value.data[i]);
        after_blank = is_blank;
    }
}

static void write_values(struct buffer *output, const struct http_fields *fields, struct slice name)
{
    size_t found = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (!slice_equal_fold(fields->items[i].name, name))
            continue;
        if (found++)
            buffer_put_u8(output, ',');
        write_with_single_spaces(output, fields->items[i].value);
    }
}

static void write_headers(struct buffer *output, const struct http_head *head, struct slice names)
{
    for (struct slice name; slice_next(&names, ';', &name);) {
        buffer_append(output, name);
        buffer_put_u8(output, ':');
        if (slice_is(name, "host"))
            buffer_append(output, head->authority);
        else if (slice_is(name, "content-length"))
            buffer_put_decimal(output, head->length);
        else
            write_values(output, &head->fields, name);
        buffer_put_u8(output, '\n');
    }
}

void aws_write_canonical_request(struct buffer *output, const struct aws_request *request)
{
    struct slice path;
    struct slice query;
    slice_cut(request->head->target, '?', &path, &query);

    buffer_append(output, request->head->method);
    buffer_put_u8(output, '\n');
    if (request->path_is_object_key)
        write_object_key(output, path);
    else
        write_normalised_path(output, path);
    buffer_put_u8(output, '\n');
    write_query(output, query);
    buffer_put_u8(output, '\n');
    write_headers(output, request->head, request->signed_headers);
    buffer_put_u8(output, '\n');
    buffer_append(output, request->signed_headers);
    buffer_put_u8(output, '\n');
    buffer_append(output, request->payload_hash);
}
