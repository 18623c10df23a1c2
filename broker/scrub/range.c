#include "broker/scrub/range.h"

#include <inttypes.h>

/* No object is this long, and a margin can be added to it. */
#define OPEN_END ((uint64_t)INT64_MAX)

enum {
    STATUS_PARTIAL_CONTENT = 206,
    STATUS_NOT_SATISFIABLE = 416,
};

static const struct slice range_name = SLICE_INIT("Range");
/* Azure's clients send this one. It wins over the other. */
static const struct slice azure_name = SLICE_INIT("x-ms-range");
static const struct slice content_range_name = SLICE_INIT("Content-Range");

/* What a Content-Range says. */
struct part {
    uint64_t first;
    uint64_t end;
    uint64_t total; /* or OPEN_END */
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static bool is_in_bytes(struct slice value)
{
    return slice_equal_fold(slice_take(value, SLICE("bytes").length), SLICE("bytes"));
}

/* RFC 9110 section 14.1.2. */
static bool read_range(struct slice value, struct range *range)
{
    struct slice unit;
    struct slice first;
    struct slice last;
    if (!slice_cut(value, '=', &unit, &value) || !slice_equal_fold(unit, SLICE("bytes")) ||
        !slice_cut(slice_trim(value), '-', &first, &last))
        return false;
    range->end = OPEN_END;
    if (first.length == 0)
        return slice_to_number(last, OPEN_END, &range->suffix) && range->suffix > 0;
    uint64_t number = OPEN_END;
    if (!slice_to_number(first, OPEN_END, &range->first) ||
        (last.length && !slice_to_number(last, OPEN_END, &number)))
        return false;
    range->end = smaller(number + 1, OPEN_END);
    return range->first < range->end;
}

static const char *format_widened(const struct range *range, struct arena *arena)
{
    if (range->suffix)
        return arena_format(arena, "bytes=-%" PRIu64,
                            smaller(range->suffix + range->margin, OPEN_END));
    uint64_t first = range->first - smaller(range->first, range->margin);
    if (range->end + range->margin >= OPEN_END)
        return arena_format(arena, "bytes=%" PRIu64 "-", first);
    return arena_format(arena, "bytes=%" PRIu64 "-%" PRIu64, first, range->end + range->margin - 1);
}

static void ask_for(struct http_head *request, const char *value)
{
    http_fields_replace(&request->fields, range_name, slice_of(value));
    http_fields_replace(&request->fields, azure_name, slice_of(value));
}

void range_widen(struct range *range, struct http_head *request, uint64_t margin,
                 struct arena *arena)
{
    struct http_fields *fields = &request->fields;
    /* An old name, which Apache's httpd long obeyed. */
    http_fields_drop(fields, SLICE("Request-Range"));
    struct slice value = {0};
    size_t count = http_fields_count(fields, azure_name, &value);
    count = count ? count : http_fields_count(fields, range_name, &value);
    if (count == 0)
        return;
    /* With other methods, these fields say where to write. */
    bool downloads = range->kind != RANGE_UNTOUCHED &&
                     (slice_is(request->method, "GET") || slice_is(request->method, "POST"));
    *range = (struct range){.kind = RANGE_UNTOUCHED, .margin = margin};
    if (!downloads || !is_in_bytes(value))
        return;
    /* The digest would be of other bytes, and Azure refuses to make one of more than 4 MiB. */
    http_fields_drop(fields, SLICE("x-ms-range-get-content-md5"));
    http_fields_drop(fields, SLICE("x-ms-range-get-content-crc64"));
    if (count == 1 && read_range(value, range)) {
        range->kind = RANGE_WIDENED;
        ask_for(request, format_widened(range, arena));
    } else {
        http_fields_drop(fields, range_name);
        http_fields_drop(fields, azure_name);
    }
}

void range_restart(struct range *range, struct http_head *request)
{
    range->kind = RANGE_FROM_START;
    ask_for(request, "bytes=0-");
}

/* RFC 9110 section 14.4. */
static bool read_part(struct slice value, struct part *part)
{
    struct slice unit;
    struct slice first;
    struct slice last;
    struct slice total;
    part->total = OPEN_END;
    return slice_cut(value, ' ', &unit, &value) && slice_equal_fold(unit, SLICE("bytes")) &&
           slice_cut(value, '-', &first, &value) && slice_cut(value, '/', &last, &total) &&
           slice_to_number(first, OPEN_END, &part->first) &&
           slice_to_number(last, OPEN_END, &part->end) &&
           (slice_is(total, "*") || slice_to_number(total, OPEN_END, &part->total)) &&
           part->first < ++part->end && part->end <= part->total;
}

/* The client's range, as far as the part has a margin around it. False if that leaves nothing. */
static bool choose_part(const struct range *range, struct part fetched, struct part *chosen)
{
    *chosen = (struct part){range->first, smaller(range->end, fetched.end), fetched.total};
    if (range->suffix)
        chosen->first = fetched.total - smaller(range->suffix, fetched.total);
    /* An origin may send less than it is asked for, and then the client gets less too. */
    if (fetched.end < fetched.total)
        chosen->end = smaller(chosen->end, fetched.end - smaller(fetched.end, range->margin));
    return chosen->first < chosen->end &&
           (fetched.first == 0 || fetched.first + range->margin <= chosen->first);
}

static void describe(struct http_head *reply, const char *content_range, uint64_t length)
{
    http_fields_replace(&reply->fields, content_range_name, slice_of(content_range));
    reply->length = length;
    reply->has_body = length > 0;
    /* These are digests of the part, and not of the object. */
    http_fields_drop(&reply->fields, SLICE("Content-MD5"));
    http_fields_drop(&reply->fields, SLICE("Content-Digest"));
    http_fields_drop(&reply->fields, SLICE("x-ms-content-crc64"));
}

struct failure range_narrow(struct range *range, struct http_head *reply, struct arena *arena)
{
    struct slice value = {0};
    size_t count = http_fields_count(&reply->fields, content_range_name, &value);
    bool is_partial = reply->status == STATUS_PARTIAL_CONTENT;
    if (range->kind == RANGE_NONE || !reply->has_body ||
        !(is_partial || (reply->status < 300 && is_in_bytes(value))))
        return (struct failure){0};
    if (range->kind == RANGE_UNTOUCHED && count == 1 && !is_in_bytes(value))
        return (struct failure){0};

    const struct failure unsearchable = failure_of(
        REFUSAL_ORIGIN_MALFORMED, "its Content-Range leaves no margin to search for secrets");
    struct part fetched;
    if (range->kind == RANGE_UNTOUCHED || count != 1 || !read_part(value, &fetched))
        return unsearchable;
    range->is_trimmed = true;
    range->is_whole = fetched.first == 0 && fetched.end == fetched.total;
    range->fetched = fetched.end - fetched.first;
    range->to_skip = range->to_send = 0;
    if (reply->length != HTTP_LENGTH_UNKNOWN && reply->length != range->fetched)
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "its length is not that of its Content-Range");

    /* Only the margin was there, as when a finished download is resumed. */
    if (range->first >= fetched.total) {
        reply->status = STATUS_NOT_SATISFIABLE;
        reply->reason = SLICE("Range Not Satisfiable");
        http_fields_drop(&reply->fields, SLICE("Content-Encoding"));
        describe(reply, arena_format(arena, "bytes */%" PRIu64, fetched.total), 0);
        return (struct failure){0};
    }
    struct part chosen;
    if (!choose_part(range, fetched, &chosen))
        return unsearchable;
    range->to_skip = chosen.first - fetched.first;
    range->to_send = chosen.end - chosen.first;
    struct slice total = slice_drop(value, slice_find(value, '/'));
    describe(reply,
             arena_format(arena, "bytes %" PRIu64 "-%" PRIu64 "%.*s", chosen.first, chosen.end - 1,
                          SLICE_PRINT(total)),
             range->to_send);
    return (struct failure){0};
}

struct slice range_trim(struct range *range, struct slice data)
{
    if (!range->is_trimmed)
        return data;
    size_t skipped = (size_t)smaller(range->to_skip, data.length);
    range->to_skip -= skipped;
    data = slice_drop(data, skipped);
    data = slice_take(data, (size_t)smaller(range->to_send, data.length));
    range->to_send -= data.length;
    return data;
}
