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

static void put_body(struct buffer *line, const struct held_request *held)
{
    struct slice body = held->approval.request.body;
    buffer_printf(line, ",\"body_bytes\":%zu,\"body\":", body.length);
    if (request_body_is_text(held)) {
        encode_json_string(line, body);
    } else {
        buffer_append(line, SLICE("null,\"body_base64\":\""));
        encode_base64(line, body);
        buffer_put_u8(line, '"');
    }
}

static void print_json(const struct held_request *held)
{
    const struct approval_request *request = &held->approval.request;
    SCOPED(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "{\"id\":\"%s\",\"pid\":%" PRIu64, held->approval.id, held->pid);
    json_put_text(&line, "sandbox", request->sandbox);
    json_put_text(&line, "policy", request->policy);
    json_put_text(&line, "rule", request->rule);
    json_put_text(&line, "method", request->method);
    json_put_text(&line, "url", request->url);
    json_put_names(&line, "operations", request->operations, '\n');
    json_put_names(&line, "secrets", request->secrets, ',');
    put_fields(&line, "headers", request->headers);
    put_fields(&line, "trailers", request->trailers);
    put_body(&line, held);
    buffer_printf(&line, ",\"allow_rule_covers\":%s", request->lacks_allow ? "false" : "true");
    buffer_printf(&line, ",\"override\":%s,\"expires_in_ms\":%" PRIu64 ",\"version\":1}",
                  request->has_override ? "true" : "false", request_milliseconds_left(held));
    (void)puts(buffer_string(&line));
}

/* The agent's text is last, where it cannot pass for another column. */
static const char *const titles[] = {"ID", "SANDBOX", "LEFT", "SECRETS", "BODY", "REQUEST"};

struct row {
    struct buffer cells[COUNT_OF(titles)];
};

static void fill_row(struct row *row, const struct held_request *held)
{
    const struct approval_request *request = &held->approval.request;
    struct buffer *cell = row->cells;
    buffer_append(cell++, slice_of(held->approval.id));
    display_ascii(cell++, request->sandbox);
    display_duration(cell++, request_milliseconds_left(held));
    display_ascii(cell++, request->secrets.length ? request->secrets : SLICE("-"));
    buffer_printf(cell++, "%zu B", request->body.length);
    display_request_line(cell, request);
    for (struct slice rest = request->operations, line; slice_next(&rest, '\n', &line);) {
        buffer_append(cell, SLICE("  "));
        display_ascii(cell, line);
    }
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
        SCOPED(request_free) struct held_request held = {0};
        if (!queue_fetch(entries[i].instance, entries[i].id, &held))
            continue;
        if (as_json)
            print_json(&held);
        else
            fill_row(&rows[row_count++], &held);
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
