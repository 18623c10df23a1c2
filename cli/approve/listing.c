#include "cli/approve/listing.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/approve/display.h"
#include "cli/approve/queue.h"
#include "cli/output.h"
#include "lib/base/encoding.h"

/* As pairs, since a name may be repeated. */
static void put_fields(struct buffer *line, const char *key, struct slice fields)
{
    buffer_printf(line, ",\"%s\":[", key);
    for (struct slice field, name, value; slice_next(&fields, '\n', &field);) {
        (void)slice_cut(field, ':', &name, &value);
        buffer_put_u8(line, '[');
        encode_json_string(line, name);
        buffer_put_u8(line, ',');
        encode_json_string(line, slice_trim(value));
        buffer_append(line, fields.length ? SLICE("],") : SLICE("]"));
    }
    buffer_put_u8(line, ']');
}

static void put_body(struct buffer *line, const struct request *request)
{
    struct slice body = request->approval.approval_request.body;
    buffer_printf(line, ",\"body_bytes\":%zu,\"body\":", body.length);
    if (request_body_is_text(request)) {
        encode_json_string(line, body);
    } else {
        buffer_append(line, SLICE("null,\"body_base64\":\""));
        encode_base64(line, body);
        buffer_put_u8(line, '"');
    }
}

static void print_json(const struct request *request)
{
    const struct approval_request *approval_request = &request->approval.approval_request;
    struct buffer line = {0};
    buffer_printf(&line, "{\"id\":\"%s\",\"pid\":%" PRIu64, request->approval.id, request->pid);
    json_put_text(&line, "sandbox", approval_request->sandbox);
    json_put_text(&line, "policy", approval_request->policy);
    json_put_text(&line, "rule", approval_request->rule);
    json_put_text(&line, "method", approval_request->method);
    json_put_text(&line, "url", approval_request->url);
    json_put_names(&line, "secrets", approval_request->secrets);
    put_fields(&line, "headers", approval_request->headers);
    put_fields(&line, "trailers", approval_request->trailers);
    put_body(&line, request);
    buffer_printf(&line, ",\"allow_rule_covers\":%s",
                  approval_request->lacks_allow ? "false" : "true");
    buffer_printf(&line, ",\"override\":%s,\"expires_in_ms\":%" PRIu64 ",\"version\":1}",
                  approval_request->has_override ? "true" : "false",
                  request_milliseconds_left(request));
    (void)puts(buffer_string(&line));
    buffer_free(&line);
}

/* The agent's text is last, where it cannot pass for another column. */
static const char *const titles[] = {"ID", "SANDBOX", "LEFT", "SECRETS", "BODY", "REQUEST"};

struct row {
    struct buffer cells[COUNT_OF(titles)];
};

static void fill_row(struct row *row, const struct request *request)
{
    const struct approval_request *approval_request = &request->approval.approval_request;
    struct buffer *cell = row->cells;
    buffer_append(cell++, slice_of(request->approval.id));
    display_ascii(cell++, approval_request->sandbox);
    display_duration(cell++, request_milliseconds_left(request));
    display_ascii(cell++,
                  approval_request->secrets.length ? approval_request->secrets : SLICE("-"));
    buffer_printf(cell++, "%zu B", approval_request->body.length);
    display_request_line(cell, approval_request);
}

/* Frees the cells. */
static void print_table(struct row *rows, size_t count)
{
    size_t widths[COUNT_OF(titles)] = {0};
    for (size_t i = 0; i < count; i++) {
        for (size_t column = 0; column + 1 < COUNT_OF(titles); column++)
            widths[column] = size_max(widths[column], buffer_length(&rows[i].cells[column]));
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t column = 0; column < COUNT_OF(titles); column++) {
            (void)printf("%-*s%s", (int)widths[column], buffer_string(&rows[i].cells[column]),
                         column + 1 < COUNT_OF(titles) ? "  " : "\n");
            buffer_free(&rows[i].cells[column]);
        }
    }
}

void listing_print(const struct instances *instances, bool as_json)
{
    size_t count = 0;
    struct queue_entry *entries = queue_entries(instances, &count);
    struct row *rows = allocate((count + 1) * sizeof *rows);
    size_t row_count = 1;
    /* The entries last, because no instance has been asked to send its queue again. */
    for (size_t i = 0; i < count; i++) {
        struct request request = {0};
        if (!queue_fetch(entries[i].instance, entries[i].id, &request))
            continue;
        if (as_json)
            print_json(&request);
        else
            fill_row(&rows[row_count++], &request);
        request_free(&request);
    }
    if (row_count > 1) {
        for (size_t column = 0; column < COUNT_OF(titles); column++)
            buffer_append(&rows[0].cells[column], slice_of(titles[column]));
        print_table(rows, row_count);
    } else if (!as_json) {
        report("no request is waiting");
    }
    free(rows);
    free(entries);
}
