#include "cli/log/entry.h"

#include "cli/log/json_line.h"
#include "cli/log/moment.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"

struct field {
    struct slice key;
    enum json_value_type type;
    size_t offset; /* of a uint64_t for a number, else of a slice */
};

#define AT(member) offsetof(struct entry, member)

static const struct field record_fields[] = {
    {SLICE_INIT("time"), JSON_VALUE_STRING, AT(time_text)},
    {SLICE_INIT("id"), JSON_VALUE_STRING, AT(id)},
    {SLICE_INIT("sandbox"), JSON_VALUE_STRING, AT(sandbox)},
    {SLICE_INIT("decision"), JSON_VALUE_STRING, AT(decision)},
    {SLICE_INIT("reason"), JSON_VALUE_STRING, AT(reason)},
    {SLICE_INIT("rule"), JSON_VALUE_STRING, AT(rule)},
    {SLICE_INIT("method"), JSON_VALUE_STRING, AT(method)},
    {SLICE_INIT("scheme"), JSON_VALUE_STRING, AT(scheme)},
    {SLICE_INIT("host"), JSON_VALUE_STRING, AT(host)},
    {SLICE_INIT("port"), JSON_VALUE_NUMBER, AT(port)},
    {SLICE_INIT("path"), JSON_VALUE_STRING, AT(path)},
    {SLICE_INIT("status"), JSON_VALUE_NUMBER, AT(status)},
    {SLICE_INIT("secrets"), JSON_VALUE_ARRAY, AT(secrets)},
    {SLICE_INIT("bytes_up"), JSON_VALUE_NUMBER, AT(bytes_up)},
    {SLICE_INIT("bytes_down"), JSON_VALUE_NUMBER, AT(bytes_down)},
    {SLICE_INIT("duration_ms"), JSON_VALUE_NUMBER, AT(duration_ms)},
    {SLICE_INIT("suggestion"), JSON_VALUE_STRING, AT(suggestion)},
    {SLICE_INIT("has_body"), JSON_VALUE_BOOLEAN, AT(has_body)},
    {SLICE_INIT("websocket"), JSON_VALUE_BOOLEAN, AT(websocket)},
    {SLICE_INIT("event"), JSON_VALUE_STRING, AT(event)},
    {SLICE_INIT("detail"), JSON_VALUE_STRING, AT(detail)},
    {SLICE_INIT("outcome"), JSON_VALUE_STRING, AT(outcome)},
    {SLICE_INIT("by"), JSON_VALUE_OBJECT, AT(by.source)},
    {{0}, JSON_VALUE_NULL, 0},
};

static const struct field actor_fields[] = {
    {SLICE_INIT("signal"), JSON_VALUE_STRING, AT(by.signal)},
    {SLICE_INIT("user"), JSON_VALUE_STRING, AT(by.user)},
    {SLICE_INIT("uid"), JSON_VALUE_NUMBER, AT(by.uid)},
    {SLICE_INIT("pid"), JSON_VALUE_NUMBER, AT(by.pid)},
    {{0}, JSON_VALUE_NULL, 0},
};

static bool store(const struct field *field, struct entry *entry, struct slice key,
                  struct json_value value)
{
    while (field->key.length && !slice_equal(field->key, key))
        field++;
    if (!field->key.length || value.type == JSON_VALUE_NULL)
        return true;
    if (value.type != field->type)
        return false;

    void *place = (char *)entry + field->offset;
    if (field->type == JSON_VALUE_NUMBER)
        return slice_to_number(slice_take(value.text, slice_find(value.text, '.')), UINT64_MAX,
                               place);
    *(struct slice *)place = value.text;
    return true;
}

static bool store_in_record(void *entry, struct slice key, struct json_value value)
{
    return store(record_fields, entry, key, value);
}

static bool store_in_actor(void *entry, struct slice key, struct json_value value)
{
    return store(actor_fields, entry, key, value);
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
    /* Room for both readings, so that the second does not move the text of the first. */
    (void)buffer_reserve(scratch, 2 * line.length);
    return json_line_read(line, scratch, store_in_record, entry) &&
           (!entry->by.source.length ||
            json_line_read(entry->by.source, scratch, store_in_actor, entry)) &&
           moment_parse(entry->time_text, &entry->time) && classify(entry);
}

/* In valid JSON, bytes above '~' occur only inside strings, and controls only between values. */
void entry_write_json(const struct entry *entry, struct buffer *output)
{
    struct buffer quoted = {0};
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
    buffer_free(&quoted);
}
