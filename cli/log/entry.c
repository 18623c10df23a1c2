#include "cli/log/entry.h"

#include <jansson.h>

#include "cli/log/moment.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"

struct field {
    struct slice key;
    json_type type;
    size_t offset;  /* of a uint64_t for a number, a slice for text or names, else a bool */
    char separator; /* of an array's strings */
};

#define AT(member) offsetof(struct entry, member)

static const struct field record_fields[] = {
    {SLICE_INIT("time"), JSON_STRING, .offset = AT(time_text)},
    {SLICE_INIT("id"), JSON_STRING, .offset = AT(id)},
    {SLICE_INIT("sandbox"), JSON_STRING, .offset = AT(sandbox)},
    {SLICE_INIT("decision"), JSON_STRING, .offset = AT(decision)},
    {SLICE_INIT("reason"), JSON_STRING, .offset = AT(reason)},
    {SLICE_INIT("rule"), JSON_STRING, .offset = AT(rule)},
    {SLICE_INIT("method"), JSON_STRING, .offset = AT(method)},
    {SLICE_INIT("scheme"), JSON_STRING, .offset = AT(scheme)},
    {SLICE_INIT("host"), JSON_STRING, .offset = AT(host)},
    {SLICE_INIT("port"), JSON_REAL, .offset = AT(port)},
    {SLICE_INIT("path"), JSON_STRING, .offset = AT(path)},
    {SLICE_INIT("status"), JSON_REAL, .offset = AT(status)},
    {SLICE_INIT("secrets"), JSON_ARRAY, AT(secrets), ','},
    {SLICE_INIT("operations"), JSON_ARRAY, AT(operations), '\n'},
    {SLICE_INIT("bytes_up"), JSON_REAL, .offset = AT(bytes_up)},
    {SLICE_INIT("bytes_down"), JSON_REAL, .offset = AT(bytes_down)},
    {SLICE_INIT("duration_ms"), JSON_REAL, .offset = AT(duration_ms)},
    {SLICE_INIT("suggestion"), JSON_STRING, .offset = AT(suggestion)},
    {SLICE_INIT("carried"), JSON_STRING, .offset = AT(carried)},
    {SLICE_INIT("quiet"), JSON_TRUE, .offset = AT(quiet)},
    {SLICE_INIT("has_body"), JSON_TRUE, .offset = AT(has_body)},
    {SLICE_INIT("websocket"), JSON_TRUE, .offset = AT(websocket)},
    {SLICE_INIT("learned"), JSON_TRUE, .offset = AT(learned)},
    {SLICE_INIT("learning"), JSON_TRUE, .offset = AT(learning)},
    {SLICE_INIT("event"), JSON_STRING, .offset = AT(event)},
    {SLICE_INIT("detail"), JSON_STRING, .offset = AT(detail)},
    {SLICE_INIT("count"), JSON_REAL, .offset = AT(count)},
    {SLICE_INIT("until"), JSON_STRING, .offset = AT(until)},
    {SLICE_INIT("outcome"), JSON_STRING, .offset = AT(outcome)},
    {SLICE_INIT("by"), JSON_OBJECT, .offset = AT(by.is_named)},
    {{0}, JSON_NULL, .offset = 0},
};

static const struct field actor_fields[] = {
    {SLICE_INIT("signal"), JSON_STRING, .offset = AT(by.signal)},
    {SLICE_INIT("user"), JSON_STRING, .offset = AT(by.user)},
    {SLICE_INIT("uid"), JSON_REAL, .offset = AT(by.uid)},
    {SLICE_INIT("pid"), JSON_REAL, .offset = AT(by.pid)},
    {{0}, JSON_NULL, .offset = 0},
};

static const struct field token_fields[] = {
    {SLICE_INIT("input"), JSON_REAL, .offset = AT(tokens.input)},
    {SLICE_INIT("output"), JSON_REAL, .offset = AT(tokens.output)},
    {SLICE_INIT("cached"), JSON_REAL, .offset = AT(tokens.cached)},
    {{0}, JSON_NULL, .offset = 0},
};

/* Adds a string, or the strings of an array with the separator between them. */
static struct slice copy_text(const json_t *value, char separator, struct buffer *scratch)
{
    size_t begun = buffer_length(scratch);
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        if (i)
            buffer_put_u8(scratch, (uint8_t)separator);
        buffer_append(scratch, slice_bytes(json_string_value(item), json_string_length(item)));
    }
    return slice_drop(buffer_slice(scratch), begun);
}

static bool store(const json_t *value, const struct field *field, struct buffer *scratch,
                  void *place)
{
    json_type type = field->type;
    if (!value || json_is_null(value) || (type == JSON_TRUE && json_is_false(value)))
        return true;
    double number = json_real_value(value);
    if (json_typeof(value) != type || number < 0 || number > 0x1p64)
        return false;
    if (type == JSON_REAL)
        *(uint64_t *)place = number < 0x1p64 ? (uint64_t)number : UINT64_MAX;
    else if (type == JSON_STRING || type == JSON_ARRAY)
        *(struct slice *)place = copy_text(value, field->separator, scratch);
    else
        *(bool *)place = true;
    return true;
}

static bool store_all(const struct field *fields, const json_t *object, struct buffer *scratch,
                      struct entry *entry)
{
    for (const struct field *field = fields; field->key.length; field++) {
        if (!store(json_object_get(object, field->key.data), field, scratch,
                   (char *)entry + field->offset))
            return false;
    }
    return true;
}

static bool classify(struct entry *entry)
{
    entry->denied = slice_is(entry->decision, "deny");
    if (entry->event.length) {
        entry->kind = slice_is(entry->event, "open") ? ENTRY_OPEN : ENTRY_EVENT;
        return true;
    }
    entry->kind = ENTRY_FINAL;
    return entry->decision.length > 0;
}

bool entry_parse(struct slice line, struct buffer *scratch, struct entry *entry)
{
    *entry = (struct entry){.line = line};
    buffer_clear(scratch);
    /* Decoded text is no longer than the line, so what is copied here never moves. */
    (void)buffer_reserve(scratch, line.length);
    /* As an integer, a count above INT64_MAX would be an error, and would hide its record. */
    json_auto_t *record =
        json_loadb(line.data, line.length, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    return store_all(record_fields, record, scratch, entry) &&
           store_all(actor_fields, json_object_get(record, "by"), scratch, entry) &&
           store_all(token_fields, json_object_get(record, "tokens"), scratch, entry) &&
           moment_parse(entry->time_text, &entry->time) && classify(entry);
}

/* In valid JSON, bytes above '~' occur only inside strings, and controls only between values. */
void entry_write_json(const struct entry *entry, struct buffer *output)
{
    SCOPED(buffer_free) struct buffer quoted = {0};
    for (struct slice rest = entry->line; rest.length;) {
        size_t count = 0;
        while (count < rest.length && rest.data[count] >= ' ' && rest.data[count] <= '~')
            count++;
        buffer_append(output, slice_take(rest, count));
        rest = slice_drop(rest, count);

        for (count = 0; count < rest.length && (uint8_t)rest.data[count] > '~';)
            count++;
        if (count) {
            buffer_clear(&quoted);
            encode_json_string(&quoted, slice_take(rest, count));
            struct slice inside = slice_drop(buffer_slice(&quoted), 1);
            buffer_append(output, slice_take(inside, inside.length - 1));
        }
        rest = slice_drop(rest, size_max(count, 1));
    }
    buffer_put_u8(output, '\n');
}
