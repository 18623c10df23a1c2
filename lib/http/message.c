#include "lib/http/message.h"

#include "lib/base/memory.h"

struct known_field {
    const char *name;
    enum http_field_kind kind;
};

/* In lower case, by length. Alt-Svc would send clients to QUIC, which has no route. */
static const struct known_field known_fields[][5] = {
    [2] = {{"te", FIELD_HOP_BY_HOP}},
    [4] = {{"host", FIELD_HOST}},
    [6] = {{"cookie", FIELD_COOKIE}, {"expect", FIELD_EXPECT}},
    [7] = {{"upgrade", FIELD_HOP_BY_HOP}, {"alt-svc", FIELD_HOP_BY_HOP}},
    [10] = {{"connection", FIELD_CONNECTION},
            {"keep-alive", FIELD_HOP_BY_HOP},
            {"set-cookie", FIELD_SET_COOKIE}},
    [13] = {{"authorization", FIELD_AUTHORIZATION},
            {"x-http-method", FIELD_OVERRIDE},
            {"x-rewrite-url", FIELD_OVERRIDE}},
    [14] = {{"content-length", FIELD_CONTENT_LENGTH},
            {"http2-settings", FIELD_HOP_BY_HOP},
            {"x-original-uri", FIELD_OVERRIDE},
            {"x-original-url", FIELD_OVERRIDE},
            {"x-override-url", FIELD_OVERRIDE}},
    [15] = {{"x-forwarded-uri", FIELD_OVERRIDE}},
    [16] = {{"proxy-connection", FIELD_HOP_BY_HOP}},
    [17] = {{"transfer-encoding", FIELD_TRANSFER_ENCODING},
            {"x-method-override", FIELD_OVERRIDE},
            {"x-original-method", FIELD_OVERRIDE}},
    [18] = {{"proxy-authenticate", FIELD_HOP_BY_HOP}, {"x-forwarded-method", FIELD_OVERRIDE}},
    [19] = {{"proxy-authorization", FIELD_HOP_BY_HOP}},
    [22] = {{"x-http-method-override", FIELD_OVERRIDE}},
    [25] = {{"proxy-authentication-info", FIELD_HOP_BY_HOP}},
};

/* `name` has the known name's length. CGI and its heirs turn any punctuation into _. */
static bool spells(struct slice name, const struct known_field *known)
{
    for (size_t i = 0; i < name.length; i++) {
        char c = ascii_lower(name.data[i]);
        if (c == known->name[i])
            continue;
        if (known->name[i] != '-' || known->kind != FIELD_OVERRIDE || ascii_is_letter(c) ||
            ascii_is_digit(c))
            return false;
    }
    return true;
}

static enum http_field_kind kind_of(struct slice name)
{
    if (name.length >= COUNT_OF(known_fields))
        return FIELD_OTHER;
    const struct known_field *known = known_fields[name.length];
    for (size_t i = 0; i < COUNT_OF(known_fields[0]) && known[i].name; i++) {
        if (spells(name, &known[i]))
            return known[i].kind;
    }
    return FIELD_OTHER;
}

struct http_field http_field_make(struct slice name, struct slice value)
{
    return (struct http_field){name, value, kind_of(name)};
}

struct http_field *http_fields_find(const struct http_fields *fields, enum http_field_kind kind)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (fields->items[i].kind == kind)
            return &fields->items[i];
    }
    return NULL;
}

void http_fields_remove(struct http_fields *fields, enum http_field_kind kind)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (fields->items[i].kind != kind)
            fields->items[kept++] = fields->items[i];
    }
    fields->count = kept;
}

size_t http_fields_count(const struct http_fields *fields, struct slice name, struct slice *value)
{
    size_t count = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (!slice_equal_fold(fields->items[i].name, name))
            continue;
        count++;
        if (value)
            *value = fields->items[i].value;
    }
    return count;
}

void http_fields_replace(struct http_fields *fields, struct slice name, struct slice value)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (slice_equal_fold(fields->items[i].name, name))
            fields->items[i].value = value;
    }
}

void http_fields_drop(struct http_fields *fields, struct slice name)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (!slice_equal_fold(fields->items[i].name, name))
            fields->items[kept++] = fields->items[i];
    }
    fields->count = kept;
}

void http_fields_set(struct http_fields *fields, struct slice name, struct slice value,
                     struct arena *arena)
{
    http_fields_replace(fields, name, value);
    if (http_fields_count(fields, name, NULL))
        return;
    struct http_field *items = arena_array(arena, fields->count + 1, sizeof *items);
    for (size_t i = 0; i < fields->count; i++)
        items[i] = fields->items[i];
    items[fields->count] = http_field_make(name, value);
    *fields = (struct http_fields){items, fields->count + 1};
}

void http_ask_for_plain_reply(struct http_fields *fields, struct arena *arena)
{
    http_fields_drop(fields, SLICE("Sec-WebSocket-Extensions"));
    /* RFC 9110 section 12.5.3: without the field, any coding is acceptable. */
    http_fields_set(fields, SLICE("Accept-Encoding"), SLICE("identity"), arena);
}

size_t http_fields_size(const struct http_fields *fields)
{
    size_t size = fields->count * sizeof *fields->items;
    for (size_t i = 0; i < fields->count; i++)
        size += fields->items[i].name.length + fields->items[i].value.length;
    return size;
}

struct http_fields http_fields_copy(const struct http_fields *fields, struct arena *arena)
{
    struct http_fields copy = {arena_array(arena, fields->count, sizeof *copy.items),
                               fields->count};
    for (size_t i = 0; i < fields->count; i++) {
        copy.items[i].name = arena_copy(arena, fields->items[i].name);
        copy.items[i].value = arena_copy(arena, fields->items[i].value);
        copy.items[i].kind = fields->items[i].kind;
    }
    return copy;
}

struct http_head http_head_copy(const struct http_head *head, struct arena *arena)
{
    struct http_head copy = *head;
    copy.fields = http_fields_copy(&head->fields, arena);
    copy.method = arena_copy(arena, head->method);
    copy.authority = arena_copy(arena, head->authority);
    copy.target = arena_copy(arena, head->target);
    copy.reason = arena_copy(arena, head->reason);
    return copy;
}

const char *http_reason_phrase(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } phrases[] = {
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {304, "Not Modified"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {409, "Conflict"},
        {414, "URI Too Long"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        if (phrases[i].status == status)
            return phrases[i].phrase;
    }
    return "";
}

bool http_is_field_value(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return false;
    }
    return slice_trim(text).length == text.length;
}

/* Express decodes UTF-7, and servlets EBCDIC: the server would find other names than we did. */
bool http_names_strange_charset(struct slice type)
{
    static const char *const supersets_of_ascii[] = {"utf-8", "utf8", "us-ascii", "iso-8859-1"};
    for (struct slice parameter, name, value; slice_next(&type, ';', &parameter);) {
        slice_cut(parameter, '=', &name, &value);
        /* RFC 2231 adds charset* and charset*0, which Django and Werkzeug read. */
        if (!slice_equal_fold(slice_trim(slice_take(name, slice_find(name, '*'))),
                              SLICE("charset")))
            continue;
        value = slice_trim(value);
        if (slice_starts_with(value, SLICE("\"")) && slice_ends_with(value, SLICE("\"")))
            value = slice_drop(slice_take(value, value.length - 1), 1);
        bool known = false;
        for (size_t i = 0; i < COUNT_OF(supersets_of_ascii); i++)
            known |= slice_equal_fold(value, slice_of(supersets_of_ascii[i]));
        if (!known)
            return true;
    }
    return false;
}

bool http_is_idempotent(struct slice method)
{
    static const struct slice methods[] = {
        SLICE_INIT("GET"),    SLICE_INIT("HEAD"),    SLICE_INIT("PUT"),
        SLICE_INIT("DELETE"), SLICE_INIT("OPTIONS"), SLICE_INIT("TRACE"),
    };
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (slice_equal(method, methods[i]))
            return true;
    }
    return false;
}

bool http_field_is_hop_by_hop(const struct http_field *field)
{
    return field->kind == FIELD_HOP_BY_HOP || field->kind == FIELD_CONNECTION ||
           field->kind == FIELD_TRANSFER_ENCODING;
}

/*
 * `size` is that of the text outside the fields. Lines count as in their shortest spelling, so
 * that whatever was within the limit when it was parsed is within it here.
 */
static bool fields_are_valid(const struct http_fields *fields, size_t size, bool is_request)
{
    size_t hosts = 0;
    size_t lengths = 0;
    if (fields->count > HTTP_FIELD_LIMIT)
        return false;
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (!slice_is_http_token(field->name) || !http_is_field_value(field->value) ||
            field->kind != kind_of(field->name) || http_field_is_hop_by_hop(field))
            return false;
        bool stands_for_authority = is_request && field->kind == FIELD_HOST;
        hosts += stands_for_authority;
        lengths += field->kind == FIELD_CONTENT_LENGTH;
        size += field->name.length + SLICE(":\r\n").length;
        size += stands_for_authority ? 0 : field->value.length;
    }
    return hosts <= 1 && lengths <= 1 && size <= HTTP_HEAD_LIMIT;
}

/* RFC 9112 sections 3.2.1 and 3.2.4. Real clients leave []|{}^ bare, so any visible ASCII goes. */
static bool target_is_valid(struct slice target)
{
    for (size_t i = 0; i < target.length; i++) {
        if ((uint8_t)target.data[i] <= ' ' || (uint8_t)target.data[i] > '~')
            return false;
    }
    return slice_starts_with(target, SLICE("/")) || slice_is(target, "*");
}

static bool length_is_valid(const struct http_head *head)
{
    if (head->length == HTTP_LENGTH_UNKNOWN)
        return true;
    return head->length <= HTTP_LENGTH_LIMIT && !(head->has_body && head->length == 0);
}

bool http_request_is_valid(const struct http_head *head)
{
    /* The origin would take the start of the next request for the promised body. */
    if (!head->has_body && head->length != 0 && head->length != HTTP_LENGTH_UNKNOWN)
        return false;
    if (head->is_websocket && (head->has_body || !slice_is(head->method, "GET")))
        return false;
    size_t size = head->method.length + head->target.length + head->authority.length;
    return head->status == 0 && slice_is_http_token(head->method) &&
           !slice_equal_fold(head->method, SLICE("CONNECT")) && target_is_valid(head->target) &&
           http_is_field_value(head->authority) && length_is_valid(head) &&
           fields_are_valid(&head->fields, size, true);
}

bool http_reply_is_valid(const struct http_head *head)
{
    if (head->status < 100 || head->status > 599 || head->is_websocket != (head->status == 101))
        return false;
    /* RFC 9110 sections 6.4.1 and 8.6. */
    bool has_no_length = head->status < 200 || head->status == 204;
    if (head->is_websocket ? !head->has_body
                           : head->has_body && (has_no_length || head->status == 304))
        return false;
    if (has_no_length && head->length != HTTP_LENGTH_UNKNOWN)
        return false;
    return http_is_field_value(head->reason) && length_is_valid(head) &&
           fields_are_valid(&head->fields, head->reason.length, false);
}

/* RFC 9110 section 6.5.1. */
bool http_trailers_are_valid(const struct http_fields *trailers)
{
    return fields_are_valid(trailers, 0, false) && !http_fields_find(trailers, FIELD_HOST) &&
           !http_fields_find(trailers, FIELD_CONTENT_LENGTH);
}
