#include "cli/approve/display.h"

#include <inttypes.h>

#include "lib/base/encoding.h"

enum {
    LABEL_WIDTH = 9,
    GUTTER_WIDTH = LABEL_WIDTH + 2,
    METHOD_WIDTH = 20,
    /* The rows that a part gets at first. */
    NAME_ROWS = 2,
    URL_ROWS = 4,
    OPERATION_ROWS = 10,
    FIELD_ROWS = 6,
    BODY_ROWS = 10,
    ROUTINE_LIMIT = 512, /* bytes of headers that may be left out: a browser's fit */
};

/* One laying out of a request. */
struct page {
    const struct display *display;
    struct buffer *output;
    bool in_full;
    bool has_gaps;
};

void display_styled(const struct display *display, enum display_style style, const char *text,
                    struct buffer *output)
{
    static const char *const codes[] = {
        [STYLE_STRONG] = "1", [STYLE_FAINT] = "2", [STYLE_WARNING] = "1;33"};
    if (display->has_colour)
        buffer_printf(output, "\033[%sm%s\033[0m", codes[style], text);
    else
        buffer_append(output, slice_of(text));
}

void display_ascii(struct buffer *output, struct slice text)
{
    encode_ascii(output, text, SLICE(""));
}

void display_request_line(struct buffer *output, const struct approval_request *request)
{
    display_ascii(output, request->method);
    buffer_put_u8(output, ' ');
    display_ascii(output, request->url);
}

void display_duration(struct buffer *output, uint64_t milliseconds)
{
    uint64_t seconds = milliseconds / 1000;
    if (seconds >= 3600)
        buffer_printf(output, "%" PRIu64 "h%02" PRIu64 "m", seconds / 3600, seconds / 60 % 60);
    else if (seconds >= 60)
        buffer_printf(output, "%" PRIu64 "m%02" PRIu64 "s", seconds / 60, seconds % 60);
    else
        buffer_printf(output, "%" PRIu64 "s", seconds);
}

/* Terminals disagree on which characters are wide, so all but ASCII count as two columns. */
static struct slice take_row(struct slice *text, size_t columns)
{
    size_t length = 0;
    for (size_t used = 0; length < text->length; length++) {
        uint8_t byte = (uint8_t)text->data[length];
        if (byte < 0x80 || byte >= 0xc0)
            used += byte < 0x80 ? 1 : 2;
        if (used > columns)
            break;
    }
    struct slice row = slice_take(*text, length);
    *text = slice_drop(*text, length);
    return row;
}

static void put_row(struct page *page, const char *label, bool is_continued, struct slice row)
{
    SCOPED_STRING gutter = format_string("%-*s%c", LABEL_WIDTH, label, is_continued ? '+' : '|');
    display_styled(page->display, STYLE_FAINT, gutter, page->output);
    buffer_printf(page->output, " %.*s\n", SLICE_PRINT(row));
}

/* It has no gutter, which is how the operator knows that it is ours. */
PRINTF_LIKE(3, 4)
static void put_note(struct page *page, enum display_style style, const char *format, ...)
{
    SCOPED(buffer_free) struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    display_styled(page->display, style, buffer_string(&text), page->output);
    buffer_put_u8(page->output, '\n');
}

static void put_text(struct page *page, const char *label, struct slice text, size_t row_limit)
{
    size_t columns = size_max(page->display->columns, GUTTER_WIDTH + 3) - GUTTER_WIDTH - 1;
    size_t limit = page->in_full ? SIZE_MAX : row_limit;
    size_t rows = 0;
    SCOPED(buffer_free) struct buffer safe = {0};
    for (struct slice lines = text, line; slice_next(&lines, '\n', &line);) {
        buffer_clear(&safe);
        (page->display->has_utf8 ? encode_printable : display_ascii)(&safe, line);
        struct slice rest = buffer_slice(&safe);
        for (bool is_continued = false; !is_continued || rest.length; is_continued = true) {
            struct slice row = take_row(&rest, columns);
            if (rows++ < limit)
                put_row(page, rows == 1 ? label : "", is_continued, row);
        }
    }
    if (rows > limit) {
        page->has_gaps = true;
        put_note(page, STYLE_WARNING, "(%s cut: %zu of %zu rows shown, %zu bytes in all)", label,
                 limit, rows, text.length);
    }
}

/* For what is one line by nature, and where a look-alike letter would mislead. */
static void put_name(struct page *page, const char *label, struct slice name)
{
    SCOPED(buffer_free) struct buffer text = {0};
    display_ascii(&text, name);
    put_text(page, label, buffer_slice(&text), NAME_ROWS);
}

static void put_request_line(struct page *page, const struct approval_request *request)
{
    SCOPED(buffer_free) struct buffer text = {0};
    /* Otherwise a long method could take all the rows, and the host would not be seen. */
    if (request->method.length > METHOD_WIDTH) {
        put_name(page, "method", request->method);
        display_ascii(&text, request->url);
    } else {
        display_request_line(&text, request);
    }
    put_text(page, "request", buffer_slice(&text), URL_ROWS);
}

static void put_operations(struct page *page, struct slice operations)
{
    SCOPED(buffer_free) struct buffer text = {0};
    for (struct slice line; slice_next(&operations, '\n', &line);) {
        display_ascii(&text, line);
        buffer_put_u8(&text, '\n');
    }
    put_text(page, "does", buffer_slice(&text), OPERATION_ROWS);
}

static bool is_routine(struct slice field)
{
    static const char *const names[] = {"accept", "accept-encoding", "accept-language",
                                        "user-agent"};
    struct slice name = slice_take(field, slice_find(field, ':'));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (slice_equal_fold(name, slice_of(names[i])))
            return true;
    }
    return false;
}

static void put_headers(struct page *page, struct slice headers)
{
    SCOPED(buffer_free) struct buffer shown = {0};
    size_t hidden_count = 0;
    size_t hidden_size = 0;
    for (struct slice field; slice_next(&headers, '\n', &field);) {
        if (!page->in_full && is_routine(field) && hidden_size + field.length <= ROUTINE_LIMIT) {
            hidden_count++;
            hidden_size += field.length;
        } else {
            buffer_append(&shown, field);
            buffer_put_u8(&shown, '\n');
        }
    }
    put_text(page, "headers", buffer_slice(&shown), FIELD_ROWS);
    if (hidden_count)
        put_note(page, STYLE_FAINT, "(%zu routine header%s not shown, %zu bytes)", hidden_count,
                 hidden_count == 1 ? "" : "s", hidden_size);
}

static void put_body(struct page *page, const struct held_request *held)
{
    struct slice body = held->approval.request.body;
    if (held->approval.request.is_body_opaque) {
        put_note(page, STYLE_FAINT, "(the body follows your answer, and is not shown)");
    } else if (body.length == 0) {
        put_note(page, STYLE_FAINT, "(no body)");
    } else if (page->in_full || request_body_is_text(held)) {
        put_text(page, "body", body, BODY_ROWS);
    } else {
        page->has_gaps = true;
        put_note(page, STYLE_WARNING, "(body not shown: %zu bytes of binary data)", body.length);
    }
}

bool display_request(const struct display *display, const struct held_request *held, bool in_full,
                     struct buffer *output)
{
    const struct approval_request *request = &held->approval.request;
    struct page page = {display, output, in_full, false};
    put_note(&page, STYLE_STRONG, "Request %s, held by pid %" PRIu64, held->approval.id, held->pid);
    put_name(&page, "sandbox", request->sandbox);
    put_name(&page, "rule", request->rule);
    put_request_line(&page, request);
    put_operations(&page, request->operations);
    put_name(&page, "secrets", request->secrets.length ? request->secrets : SLICE("none"));
    put_headers(&page, request->headers);
    put_body(&page, held);
    put_text(&page, "trailers", request->trailers, FIELD_ROWS);
    if (request->has_override)
        put_note(&page, STYLE_WARNING, "(a header may override the method or the URL)");
    if (request->lacks_allow)
        put_note(&page, STYLE_WARNING, "(no allow rule covers this; only your answer lets it out)");
    return page.has_gaps;
}

void display_reminder(const struct display *display, const struct held_request *held,
                      struct buffer *output)
{
    struct page page = {display, output, false, false};
    put_request_line(&page, &held->approval.request);
    put_operations(&page, held->approval.request.operations);
}
