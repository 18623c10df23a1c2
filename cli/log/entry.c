#include "cli/log/entry.h"

#include "cli/log/fields.h"
#include "cli/log/moment.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"

#define AT(member) offsetof(struct entry, member)

static const struct field actor_fields[] = {
    {SLICE_INIT("signal"), FIELD_TEXT, .offset = AT(by.signal)},
    {SLICE_INIT("user"), FIELD_TEXT, .offset = AT(by.user)},
    {SLICE_INIT("uid"), FIELD_NUMBER, .offset = AT(by.uid)},
    {SLICE_INIT("pid"), FIELD_NUMBER, .offset = AT(by.pid)},
};

static const struct field token_fields[] = {
    {SLICE_INIT("input"), FIELD_NUMBER, .offset = AT(tokens.input)},
    {SLICE_INIT("output"), FIELD_NUMBER, .offset = AT(tokens.output)},
    {SLICE_INIT("cached"), FIELD_NUMBER, .offset = AT(tokens.cached)},
};

static const struct field record_fields[] = {
    {SLICE_INIT("time"), FIELD_TEXT, .offset = AT(time_text)},
    {SLICE_INIT("id"), FIELD_TEXT, .offset = AT(id)},
    {SLICE_INIT("sandbox"), FIELD_TEXT, .offset = AT(sandbox)},
    {SLICE_INIT("decision"), FIELD_TEXT, .offset = AT(decision)},
    {SLICE_INIT("reason"), FIELD_TEXT, .offset = AT(reason)},
    {SLICE_INIT("rule"), FIELD_TEXT, .offset = AT(rule)},
    {SLICE_INIT("method"), FIELD_TEXT, .offset = AT(method)},
    {SLICE_INIT("scheme"), FIELD_TEXT, .offset = AT(scheme)},
    {SLICE_INIT("host"), FIELD_TEXT, .offset = AT(host)},
    {SLICE_INIT("port"), FIELD_NUMBER, .offset = AT(port)},
    {SLICE_INIT("path"), FIELD_TEXT, .offset = AT(path)},
    {SLICE_INIT("status"), FIELD_NUMBER, .offset = AT(status)},
    {SLICE_INIT("secrets"), FIELD_LIST, AT(secrets), .separator = ','},
    {SLICE_INIT("operations"), FIELD_LIST, AT(operations), .separator = '\n'},
    {SLICE_INIT("bytes_up"), FIELD_NUMBER, .offset = AT(bytes_up)},
    {SLICE_INIT("bytes_down"), FIELD_NUMBER, .offset = AT(bytes_down)},
    {SLICE_INIT("duration_ms"), FIELD_NUMBER, .offset = AT(duration_ms)},
    {SLICE_INIT("suggestion"), FIELD_TEXT, .offset = AT(suggestion)},
    {SLICE_INIT("carried"), FIELD_TEXT, .offset = AT(carried)},
    {SLICE_INIT("quiet"), FIELD_FLAG, .offset = AT(quiet)},
    {SLICE_INIT("has_body"), FIELD_FLAG, .offset = AT(has_body)},
    {SLICE_INIT("websocket"), FIELD_FLAG, .offset = AT(websocket)},
    {SLICE_INIT("learned"), FIELD_FLAG, .offset = AT(learned)},
    {SLICE_INIT("learning"), FIELD_FLAG, .offset = AT(learning)},
    {SLICE_INIT("event"), FIELD_TEXT, .offset = AT(event)},
    {SLICE_INIT("detail"), FIELD_TEXT, .offset = AT(detail)},
    {SLICE_INIT("count"), FIELD_NUMBER, .offset = AT(count)},
    {SLICE_INIT("until"), FIELD_TEXT, .offset = AT(until)},
    {SLICE_INIT("outcome"), FIELD_TEXT, .offset = AT(outcome)},
    {SLICE_INIT("by"), FIELD_OBJECT, AT(by.is_named), .members = FIELDS(actor_fields)},
    {SLICE_INIT("tokens"), FIELD_GROUP, .members = FIELDS(token_fields)},
};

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
    return fields_read(line, (struct fields)FIELDS(record_fields), scratch, entry) &&
           moment_parse(entry->time_text, &entry->time) && classify(entry);
}

/* In this one form, which has no leap second, times sort as their bytes do. */
static bool starts_with_plain_time(struct slice text)
{
    struct slice lowest = SLICE("0000-00-00T00:00:00.000Z\"");
    struct slice highest = SLICE("9999-19-39T29:59:59.999Z\"");
    bool fits = text.length >= lowest.length;
    for (size_t i = 0; fits && i < lowest.length; i++)
        fits = text.data[i] >= lowest.data[i] && text.data[i] <= highest.data[i];
    return fits;
}

bool entry_is_before(struct slice line, struct slice time)
{
    struct slice opening = SLICE("{\"time\":\"");
    struct slice own = slice_drop(line, opening.length);
    /* The parser gets a line that was torn, or may hold a second time, even under an escape. */
    return slice_starts_with(line, opening) && starts_with_plain_time(own) &&
           memcmp(own.data, time.data, time.length) < 0 && slice_ends_with(line, SLICE("}")) &&
           !slice_contains(own, "\"time\"") && !slice_has(own, '\\');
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
