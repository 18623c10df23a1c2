#include "lib/http/http1_writer.h"

#define LINE_END SLICE("\r\n")

static void write_field(struct buffer *output, struct slice name, struct slice value)
{
    buffer_append(output, name);
    buffer_append(output, SLICE(": "));
    buffer_append(output, value);
    buffer_append(output, LINE_END);
}

static void write_length(struct buffer *output, struct slice name, uint64_t length)
{
    if (length == HTTP_LENGTH_UNKNOWN)
        return;
    buffer_append(output, name);
    buffer_append(output, SLICE(": "));
    buffer_put_decimal(output, length);
    buffer_append(output, LINE_END);
}

static void write_request_line(struct buffer *output, const struct http_head *head)
{
    buffer_append(output, head->method);
    buffer_append(output, SLICE(" "));
    buffer_append(output, head->target);
    buffer_append(output, SLICE(" HTTP/1.1\r\n"));
}

static void write_status_line(struct buffer *output, const struct http_head *head)
{
    buffer_append(output, SLICE("HTTP/1.1 "));
    buffer_put_decimal(output, head->status);
    buffer_append(output, SLICE(" "));
    /* The aws client knows a 100 only by these very words. */
    buffer_append(output, head->status == 100 ? SLICE("Continue") : head->reason);
    buffer_append(output, LINE_END);
}

static void write_fields(struct buffer *output, const struct http_head *head, bool with_host)
{
    bool is_request = head->status == 0;
    bool has_length_field = false;
    if (is_request && with_host && !http_fields_find(&head->fields, FIELD_HOST))
        write_field(output, SLICE("Host"), head->authority);
    for (size_t i = 0; i < head->fields.count; i++) {
        const struct http_field *field = &head->fields.items[i];
        if (field->kind == FIELD_CONTENT_LENGTH) {
            write_length(output, field->name, head->length);
            has_length_field = true;
        } else if (field->kind == FIELD_HOST && is_request) {
            if (with_host)
                write_field(output, field->name, head->authority);
        } else {
            write_field(output, field->name, field->value);
        }
    }
    if (!has_length_field)
        write_length(output, SLICE("Content-Length"), head->length);
}

static void end_head(struct buffer *output, const struct http_head *head,
                     enum http1_framing framing, enum http1_connection connection)
{
    /* RFC 9112 section 6.2: never both framings. */
    REQUIRE(framing != HTTP1_CHUNKED || head->length == HTTP_LENGTH_UNKNOWN);
    if (framing == HTTP1_CHUNKED)
        buffer_append(output, SLICE("Transfer-Encoding: chunked\r\n"));
    if (head->is_websocket)
        buffer_append(output, SLICE("Connection: Upgrade\r\nUpgrade: websocket\r\n"));
    else if (connection == HTTP1_CLOSE)
        buffer_append(output, SLICE("Connection: close\r\n"));
    else if (connection == HTTP1_PERSIST_1_0)
        buffer_append(output, SLICE("Connection: keep-alive\r\n"));
    buffer_append(output, LINE_END);
}

void http1_write_head(struct buffer *output, const struct http_head *head,
                      enum http1_framing framing, enum http1_connection connection)
{
    if (head->status == 0)
        write_request_line(output, head);
    else
        write_status_line(output, head);
    write_fields(output, head, true);
    end_head(output, head, framing, connection);
}

void http1_write_rest_of_request(struct buffer *output, const struct http_head *head,
                                 enum http1_framing framing)
{
    write_fields(output, head, false);
    end_head(output, head, framing, HTTP1_PERSIST);
}

static void write_chunk_size(struct buffer *output, size_t size)
{
    char digits[2 * sizeof size];
    size_t at = sizeof digits;
    for (; size; size >>= 4)
        digits[--at] = "0123456789abcdef"[size & 15];
    buffer_append(output, slice_bytes(digits + at, sizeof digits - at));
    buffer_append(output, LINE_END);
}

void http1_begin_data(struct buffer *output, enum http1_framing framing, size_t length)
{
    REQUIRE(length > 0);
    if (framing == HTTP1_CHUNKED)
        write_chunk_size(output, length);
}

void http1_end_data(struct buffer *output, enum http1_framing framing)
{
    if (framing == HTTP1_CHUNKED)
        buffer_append(output, LINE_END);
}

void http1_write_data(struct buffer *output, enum http1_framing framing, struct slice data)
{
    if (data.length == 0)
        return;
    http1_begin_data(output, framing, data.length);
    buffer_append(output, data);
    http1_end_data(output, framing);
}

void http1_write_end(struct buffer *output, enum http1_framing framing,
                     const struct http_fields *trailers)
{
    if (framing != HTTP1_CHUNKED)
        return;
    buffer_append(output, SLICE("0\r\n"));
    for (size_t i = 0; trailers && i < trailers->count; i++)
        write_field(output, trailers->items[i].name, trailers->items[i].value);
    buffer_append(output, LINE_END);
}
