#include "lib/http/http2_fields.h"

#include "lib/base/buffer.h"

enum {
    FIRST_CAPACITY = 12,
    FIELDS_BEFORE_PATH = 3,
    EXTRA_ITEMS = 6, /* the pseudo-fields, content-length and te */
};

static void add_pseudo_field(struct http2_block *block, struct slice name, struct slice value)
{
    struct http_head *head = &block->head;
    uint64_t status = 0;
    if (slice_is(name, ":method"))
        head->method = value;
    else if (slice_is(name, ":path"))
        head->target = value;
    else if (slice_is(name, ":authority"))
        head->authority = value;
    else if (slice_is(name, ":scheme"))
        block->scheme = value;
    else if (slice_is(name, ":status") && slice_to_number(value, 999, &status))
        head->status = (unsigned)status;
}

static void add_field(struct http2_block *block, struct http_field field)
{
    struct http_fields *fields = &block->head.fields;
    if (fields->count == block->capacity) {
        block->capacity = size_max(FIRST_CAPACITY, 2 * block->capacity);
        struct http_field *items = arena_array(&block->arena, block->capacity, sizeof *items);
        for (size_t i = 0; i < fields->count; i++)
            items[i] = fields->items[i];
        fields->items = items;
    }
    fields->items[fields->count++] = field;
}

void http2_block_add(struct http2_block *block, struct slice name, struct slice value)
{
    block->size += name.length + value.length + SLICE(":\r\n").length;
    if (block->size > HTTP_HEAD_LIMIT || block->head.fields.count == HTTP_FIELD_LIMIT)
        block->is_too_large = true;
    if (block->is_too_large)
        return;

    value = arena_copy(&block->arena, value);
    if (slice_starts_with(name, SLICE(":"))) {
        add_pseudo_field(block, name, value);
        return;
    }
    struct http_field field = http_field_make(arena_copy(&block->arena, name), value);
    /* RFC 9113 section 8.2.2: "trailers" is the only value that it may have. */
    block->head.wants_trailers |= slice_is(name, "te");
    if (!http_field_is_hop_by_hop(&field))
        add_field(block, field);
}

void http2_block_free(struct http2_block *block)
{
    arena_free(&block->arena);
    *block = (struct http2_block){0};
}

/* RFC 9113 section 8.2.3. */
static void join_cookies(struct http2_block *block)
{
    struct http_fields *fields = &block->head.fields;
    struct http_field *first = http_fields_find(fields, FIELD_COOKIE);
    if (!first)
        return;
    struct buffer joined = {0};
    for (struct http_field *field = first; field < fields->items + fields->count; field++) {
        if (field->kind == FIELD_COOKIE && field->value.length) {
            buffer_append(&joined, buffer_length(&joined) ? SLICE("; ") : SLICE(""));
            buffer_append(&joined, field->value);
        }
    }
    first->value = arena_copy(&block->arena, buffer_slice(&joined));
    first->kind = FIELD_OTHER;
    http_fields_remove(fields, FIELD_COOKIE);
    first->kind = FIELD_COOKIE;
    buffer_free(&joined);
}

static bool read_length(struct http_head *head)
{
    const struct http_field *field = http_fields_find(&head->fields, FIELD_CONTENT_LENGTH);
    head->length = HTTP_LENGTH_UNKNOWN;
    return !field || slice_to_number(field->value, HTTP_LENGTH_LIMIT, &head->length);
}

/* RFC 9110 section 8.6: HTTP/1.1 origins want a length with these, even of nothing. */
static bool usually_has_body(struct slice method)
{
    return slice_is(method, "POST") || slice_is(method, "PUT") || slice_is(method, "PATCH");
}

struct failure http2_block_read_request(struct http2_block *block, bool is_last)
{
    struct http_head *head = &block->head;
    if (block->is_too_large)
        return failure_of(REFUSAL_HEAD_TOO_LARGE, "the fields are over 64 KiB, or too many");
    /* RFC 9113 section 8.3.1. */
    const struct http_field *host = http_fields_find(&head->fields, FIELD_HOST);
    if (host && head->authority.length == 0)
        head->authority = host->value;
    if (host && !slice_equal_fold(host->value, head->authority))
        return failure_of(REFUSAL_HOST_MISMATCH, "its :authority and its Host differ");

    join_cookies(block);
    bool valid =
        read_length(head) && (!slice_is(head->target, "*") || slice_is(head->method, "OPTIONS"));
    head->has_body = !is_last && head->length != 0;
    if (is_last && head->length == HTTP_LENGTH_UNKNOWN && usually_has_body(head->method))
        head->length = 0;
    if (!valid || !slice_is(block->scheme, "https") || head->authority.length == 0 ||
        !http_request_is_valid(head))
        return failure_of(REFUSAL_MALFORMED, "it is not a plain https request");
    return (struct failure){0};
}

/* RFC 9110 section 5.5: white space around a value is no part of it. */
static void trim_values(struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++)
        fields->items[i].value = slice_trim(fields->items[i].value);
}

bool http2_block_read_reply(struct http2_block *block, bool is_last, bool answers_head)
{
    struct http_head *head = &block->head;
    trim_values(&head->fields);
    if (block->is_too_large || !read_length(head))
        return false;
    head->reason = slice_of(http_reason_phrase(head->status));
    if (head->status < 200 || head->status == 204) {
        head->length = HTTP_LENGTH_UNKNOWN;
    } else if (!answers_head && head->status != 304) {
        /* Without a length, an HTTP/1.1 client would wait for the connection to close. */
        if (is_last && head->length == HTTP_LENGTH_UNKNOWN)
            head->length = 0;
        head->has_body = head->length != 0;
    }
    return !(is_last && head->has_body) && http_reply_is_valid(head);
}

bool http2_block_read_trailers(struct http2_block *block)
{
    trim_values(&block->head.fields);
    return !block->is_too_large && http_trailers_are_valid(&block->head.fields);
}

/* nghttp2 copies the text, and puts names into lower case. */
static void put(struct http2_list *list, struct slice name, struct slice value)
{
    list->items[list->count++] = (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data,
                                              name.length, value.length, NGHTTP2_NV_FLAG_NONE};
}

static void put_number(struct http2_list *list, struct slice name, uint64_t number,
                       struct arena *arena)
{
    struct buffer digits = {0};
    buffer_put_decimal(&digits, number);
    put(list, name, arena_copy(arena, buffer_slice(&digits)));
    buffer_free(&digits);
}

static struct http2_list make_list(const struct http_fields *fields, struct arena *arena)
{
    return (struct http2_list){arena_array(arena, fields->count + EXTRA_ITEMS, sizeof(nghttp2_nv)),
                               0};
}

static void put_fields(struct http2_list *list, const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (field->kind != FIELD_HOST && field->kind != FIELD_CONTENT_LENGTH)
            put(list, field->name, field->value);
    }
}

struct http2_list http2_list_head(const struct http_head *head, struct arena *arena)
{
    struct http2_list list = make_list(&head->fields, arena);
    if (head->status) {
        put_number(&list, SLICE(":status"), head->status, arena);
    } else {
        put(&list, SLICE(":method"), head->method);
        put(&list, SLICE(":scheme"), SLICE("https"));
        put(&list, SLICE(":authority"), head->authority);
        put(&list, SLICE(":path"), head->target);
    }
    put_fields(&list, &head->fields);
    /* RFC 7541 section 7.1.3. The fields from :path on can hold a secret. */
    for (size_t i = FIELDS_BEFORE_PATH; head->is_sensitive && i < list.count; i++)
        list.items[i].flags |= NGHTTP2_NV_FLAG_NO_INDEX;
    if (head->wants_trailers)
        put(&list, SLICE("te"), SLICE("trailers"));
    if (head->length != HTTP_LENGTH_UNKNOWN &&
        (head->length > 0 || http_fields_find(&head->fields, FIELD_CONTENT_LENGTH)))
        put_number(&list, SLICE("content-length"), head->length, arena);
    return list;
}

struct http2_list http2_list_trailers(const struct http_fields *trailers, struct arena *arena)
{
    struct http2_list list = make_list(trailers, arena);
    put_fields(&list, trailers);
    return list;
}
