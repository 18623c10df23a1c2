/*
 * llhttp is only ever given whole units: a head, a chunk's size, the trailers. So its spans
 * are never split, and it never meets the odd line ends on which its versions differ.
 *
 * Each state has a function, which returns true if the next state should go on with the same call.
 */
#include "lib/http/http1_parser.h"

#include <stdlib.h>

#include "lib/http/http1_head.h"

#define LINE_END SLICE("\r\n")

enum {
    EMPTY_LINE_LIMIT = 4,
    CHUNK_LINE_LIMIT = 4096, /* the size and its extensions */
};

struct http1_side {
    llhttp_type_t type;
    const char *(*read_head)(const struct http1_parser *parser, struct slice start_line,
                             struct http1_event *event, bool *is_chunked);
};

const struct http1_side http1_requests = {HTTP_REQUEST, http1_head_read_request};
const struct http1_side http1_replies = {HTTP_RESPONSE, http1_head_read_reply};

/* What llhttp's callbacks gather from one unit. */
struct unit {
    struct http_fields fields;
    size_t capacity;
    bool is_complete;
};

static int on_field_name(llhttp_t *llhttp, const char *data, size_t length)
{
    struct unit *unit = llhttp->data;
    if (length == 0 || unit->fields.count == unit->capacity)
        return -1;
    unit->fields.items[unit->fields.count++] =
        http_field_make(slice_bytes(data, length), SLICE(""));
    return 0;
}

static int on_field_value(llhttp_t *llhttp, const char *data, size_t length)
{
    struct unit *unit = llhttp->data;
    if (unit->fields.count == 0)
        return -1;
    unit->fields.items[unit->fields.count - 1].value = slice_trim(slice_bytes(data, length));
    return 0;
}

static int on_unit_complete(llhttp_t *llhttp)
{
    struct unit *unit = llhttp->data;
    unit->is_complete = true;
    /* Upgrade is dropped, so what follows is still HTTP and llhttp must not stop at it. */
    llhttp->upgrade = 0;
    return 0;
}

static const llhttp_settings_t callbacks = {
    .on_header_field = on_field_name,
    .on_header_value = on_field_value,
    .on_headers_complete = on_unit_complete,
    .on_chunk_header = on_unit_complete,
    .on_message_complete = on_unit_complete,
};

static bool feed(struct http1_parser *parser, struct slice text, struct unit *unit)
{
    parser->llhttp.data = unit;
    llhttp_errno_t result = llhttp_execute(&parser->llhttp, text.data, text.length);
    parser->llhttp.data = NULL;
    if (result != HPE_PAUSED_UPGRADE)
        return result == HPE_OK;
    /* llhttp 9 stops after the head of a 101, whatever on_unit_complete() has cleared. */
    return llhttp_get_error_pos(&parser->llhttp) == text.data + text.length;
}

/* Whether llhttp, too, sees one whole unit with that many fields in `text`. */
static bool feed_unit(struct http1_parser *parser, struct slice text, size_t field_count,
                      struct http_fields *fields)
{
    if (field_count)
        parser->fields = allocate_raw(field_count * sizeof *parser->fields);
    struct unit unit = {.fields = {parser->fields, 0}, .capacity = field_count};
    bool accepted = feed(parser, text, &unit);
    *fields = unit.fields;
    return accepted && unit.is_complete && unit.fields.count == field_count;
}

static bool refuse(struct http1_parser *parser, enum refusal refusal, const char *detail)
{
    parser->state = HTTP1_FAILED;
    parser->refusal = parser->side->type == HTTP_RESPONSE ? REFUSAL_ORIGIN_MALFORMED : refusal;
    parser->detail = detail;
    return false;
}

static bool refuse_malformed(struct http1_parser *parser, const char *detail)
{
    return refuse(parser, REFUSAL_MALFORMED, detail);
}

static void enter(struct http1_parser *parser, enum http1_state state)
{
    parser->state = state;
    parser->scan = (struct http1_scan){0};
}

/* Finds the next line, without its end. False if it is still incomplete, or was refused. */
static bool scan_line(struct http1_parser *parser, struct slice input, struct slice *line)
{
    struct http1_scan *scan = &parser->scan;
    REQUIRE(scan->searched <= input.length);
    if (scan->line_start == input.length)
        return false;
    /* RFC 9112 section 5.2. */
    if (input.data[scan->line_start] == ' ' || input.data[scan->line_start] == '\t')
        return refuse_malformed(parser, "a line starts with a blank");
    scan->searched += slice_find(slice_drop(input, scan->searched), '\n');
    if (scan->searched == input.length)
        return false;

    /* RFC 9112 section 2.2. */
    *line = slice_drop(slice_take(input, scan->searched), scan->line_start);
    if (slice_find(*line, '\r') + 1 != line->length)
        return refuse_malformed(parser, "there is a CR or LF that is not part of a CRLF");
    line->length--;
    scan->line_start = ++scan->searched;
    return true;
}

/* Finds the lines up to and with an empty one; there are then `scan.lines` before that. */
static bool scan_section(struct http1_parser *parser, struct slice input, struct slice *section)
{
    size_t start_lines = parser->state == HTTP1_IN_HEAD ? 1 : 0;
    input = slice_take(input, HTTP_HEAD_LIMIT);
    for (struct slice line = {0}; scan_line(parser, input, &line);) {
        if (line.length == 0) {
            *section = slice_take(input, parser->scan.searched);
            return true;
        }
        /* SSH and HTTP/0.9 wait for an answer after one line. */
        if (parser->scan.lines < start_lines && slice_search(line, SLICE("HTTP/")) == line.length)
            return refuse_malformed(parser, "the first line names no HTTP version");
        if (++parser->scan.lines > start_lines + HTTP_FIELD_LIMIT)
            return refuse(parser, REFUSAL_HEAD_TOO_LARGE, "there are too many fields");
    }
    if (parser->state == HTTP1_FAILED || input.length < HTTP_HEAD_LIMIT)
        return false;
    if (parser->scan.lines < start_lines)
        return refuse(parser, REFUSAL_TARGET_TOO_LARGE, "the first line is over 64 KiB");
    return refuse(parser, REFUSAL_HEAD_TOO_LARGE, "the fields are over 64 KiB");
}

static bool await_message(struct http1_parser *parser, struct slice input,
                          struct http1_event *event)
{
    bool is_request = parser->side->type == HTTP_REQUEST;
    if (input.length == 0 || (is_request && slice_is(input, "\r")))
        return false;
    /* RFC 9112 section 2.2. */
    if (is_request && slice_starts_with(input, LINE_END)) {
        if (++parser->empty_lines > EMPTY_LINE_LIMIT)
            return refuse_malformed(parser, "there are too many empty lines");
        event->consumed += LINE_END.length;
        return true;
    }
    /* Another protocol may never send a line end, and would wait for a timeout. */
    char first = input.data[0];
    if (is_request ? first < 'A' || first > 'Z' : first != 'H')
        return refuse_malformed(parser, "it is not HTTP");
    parser->empty_lines = 0;
    enter(parser, HTTP1_IN_HEAD);
    return true;
}

static bool refuse_head_syntax(struct http1_parser *parser, struct slice start_line)
{
    switch (llhttp_get_errno(&parser->llhttp)) {
    case HPE_INVALID_METHOD:
        return refuse_malformed(parser, "the method is not a known one");
    case HPE_INVALID_URL:
        if (http1_head_has_userinfo(start_line))
            return refuse(parser, REFUSAL_USERINFO, "the target has an @ before its host");
        return refuse_malformed(parser, "the target is not valid");
    case HPE_INVALID_CONTENT_LENGTH:
    case HPE_UNEXPECTED_CONTENT_LENGTH:
    case HPE_INVALID_TRANSFER_ENCODING:
        return refuse_malformed(parser, "Content-Length or Transfer-Encoding is not valid");
    default:
        return refuse_malformed(parser, "the first line or a field is not valid");
    }
}

static void enter_body(struct http1_parser *parser, const struct http_head *head, bool is_chunked)
{
    parser->remaining = head->has_body ? head->length : 0;
    if (parser->remaining != HTTP_LENGTH_UNKNOWN)
        enter(parser, HTTP1_IN_COUNTED_BODY);
    else
        enter(parser, is_chunked ? HTTP1_IN_CHUNK_SIZE : HTTP1_IN_BODY_UNTIL_CLOSE);
}

static bool read_head(struct http1_parser *parser, struct slice input, struct http1_event *event)
{
    struct slice text = {0};
    if (!scan_section(parser, input, &text))
        return false;
    struct slice start_line = slice_take(text, slice_find(text, '\r'));
    llhttp_init(&parser->llhttp, parser->side->type, &callbacks);
    if (!feed_unit(parser, text, parser->scan.lines - 1, &event->head.fields))
        return refuse_head_syntax(parser, start_line);
    bool is_chunked = false;
    const char *fault = parser->side->read_head(parser, start_line, event, &is_chunked);
    if (fault)
        return refuse_malformed(parser, fault);

    event->kind = HTTP1_HEAD;
    event->consumed += text.length;
    enter_body(parser, &event->head, is_chunked);
    return false;
}

static bool give_data(struct slice data, struct http1_event *event)
{
    event->kind = data.length ? HTTP1_DATA : HTTP1_MORE;
    event->data = data;
    event->consumed += data.length;
    return false;
}

static bool give_end(struct http1_parser *parser, struct http1_event *event)
{
    event->kind = HTTP1_END;
    enter(parser, HTTP1_BETWEEN_MESSAGES);
    return false;
}

static struct slice take_remaining(struct http1_parser *parser, struct slice input)
{
    if (parser->remaining < input.length)
        input.length = (size_t)parser->remaining;
    parser->remaining -= input.length;
    return input;
}

static bool read_counted_body(struct http1_parser *parser, struct slice input,
                              struct http1_event *event)
{
    if (parser->remaining == 0)
        return give_end(parser, event);
    return give_data(take_remaining(parser, input), event);
}

/* RFC 9110 section 5.6.4. */
static bool ends_inside_quotes(struct slice text)
{
    bool inside = false;
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '"')
            inside = !inside;
        else if (inside && text.data[i] == '\\')
            i++;
    }
    return inside;
}

/* RFC 9112 section 7.1. Extensions are dropped here, since llhttp 8 refuses some valid ones. */
static bool feed_chunk_size(struct http1_parser *parser, struct slice line)
{
    struct slice size;
    struct slice extensions;
    struct http_fields none;
    slice_cut(line, ';', &size, &extensions);
    return size.length > 0 && http_is_field_value(slice_trim(extensions)) &&
           !ends_inside_quotes(extensions) && feed(parser, size, &(struct unit){0}) &&
           feed_unit(parser, LINE_END, 0, &none) &&
           parser->llhttp.content_length <= HTTP_LENGTH_LIMIT;
}

static bool read_chunk_size(struct http1_parser *parser, struct slice input,
                            struct http1_event *event)
{
    struct slice line = {0};
    if (!scan_line(parser, slice_take(input, CHUNK_LINE_LIMIT), &line)) {
        if (parser->state != HTTP1_FAILED && input.length >= CHUNK_LINE_LIMIT)
            return refuse_malformed(parser, "a chunk's size line is too long");
        return false;
    }
    if (!feed_chunk_size(parser, line))
        return refuse_malformed(parser, "a chunk's size line is not valid");
    event->consumed += line.length + LINE_END.length;
    parser->remaining = parser->llhttp.content_length;
    enter(parser, parser->remaining ? HTTP1_IN_CHUNK_DATA : HTTP1_IN_TRAILERS);
    return true;
}

static bool read_chunk_data(struct http1_parser *parser, struct slice input,
                            struct http1_event *event)
{
    struct slice data = take_remaining(parser, input);
    if (data.length && !feed(parser, data, &(struct unit){0}))
        return refuse_malformed(parser, "a chunk is not valid");
    if (parser->remaining == 0)
        enter(parser, HTTP1_IN_CHUNK_END);
    return give_data(data, event);
}

static bool read_chunk_end(struct http1_parser *parser, struct slice input,
                           struct http1_event *event)
{
    if (input.length < LINE_END.length)
        return false;
    if (!slice_starts_with(input, LINE_END) || !feed(parser, LINE_END, &(struct unit){0}))
        return refuse_malformed(parser, "a chunk does not end where its size says");
    event->consumed += LINE_END.length;
    enter(parser, HTTP1_IN_CHUNK_SIZE);
    return true;
}

static bool read_trailers(struct http1_parser *parser, struct slice input,
                          struct http1_event *event)
{
    struct slice text = {0};
    if (!scan_section(parser, input, &text))
        return false;
    if (!feed_unit(parser, text, parser->scan.lines, &event->trailers) ||
        !http_trailers_are_valid(&event->trailers))
        return refuse_malformed(parser, "a trailer field is not valid, or not allowed there");
    event->consumed += text.length;
    return give_end(parser, event);
}

static bool step(struct http1_parser *parser, struct slice input, struct http1_event *event)
{
    switch (parser->state) {
    case HTTP1_BETWEEN_MESSAGES:
        return await_message(parser, input, event);
    case HTTP1_IN_HEAD:
        return read_head(parser, input, event);
    case HTTP1_IN_COUNTED_BODY:
        return read_counted_body(parser, input, event);
    case HTTP1_IN_BODY_UNTIL_CLOSE:
        return give_data(input, event);
    case HTTP1_IN_CHUNK_SIZE:
        return read_chunk_size(parser, input, event);
    case HTTP1_IN_CHUNK_DATA:
        return read_chunk_data(parser, input, event);
    case HTTP1_IN_CHUNK_END:
        return read_chunk_end(parser, input, event);
    case HTTP1_IN_TRAILERS:
        return read_trailers(parser, input, event);
    case HTTP1_FAILED:
        break;
    }
    return false;
}

void http1_parser_init(struct http1_parser *parser, const struct http1_side *side)
{
    *parser = (struct http1_parser){.side = side};
}

void http1_parser_free(struct http1_parser *parser)
{
    free(parser->fields);
    parser->fields = NULL;
}

void http1_parse(struct http1_parser *parser, struct slice input, struct http1_event *event)
{
    http1_parser_free(parser);
    *event = (struct http1_event){.kind = HTTP1_MORE};
    while (step(parser, slice_drop(input, event->consumed), event))
        continue;
    if (parser->state == HTTP1_FAILED) {
        *event = (struct http1_event){
            .kind = HTTP1_ERROR, .refusal = parser->refusal, .detail = parser->detail};
    }
}

bool http1_parser_ends_at_close(const struct http1_parser *parser)
{
    return parser->state == HTTP1_IN_BODY_UNTIL_CLOSE;
}
