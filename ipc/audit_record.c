#include "ipc/audit_record.h"

#include <inttypes.h>
#include <time.h>

#include "lib/base/encoding.h"
#include "lib/base/reader.h"

/* 9999-12-31T23:59:59.999999Z, the last time that RFC 3339 can spell. */
#define LAST_TIME UINT64_C(253402300799999999)

static void put_text(struct buffer *output, struct slice text)
{
    buffer_put_string(output, slice_take(text, AUDIT_TEXT_LIMIT));
}

static struct slice read_text(struct reader *reader)
{
    struct slice text = reader_string(reader);
    reader->failed |= text.length > AUDIT_TEXT_LIMIT;
    return text;
}

static void put_tokens(struct buffer *output, struct token_usage tokens)
{
    buffer_put_u64(output, tokens.input);
    buffer_put_u64(output, tokens.output);
    buffer_put_u64(output, tokens.cached);
}

static void read_tokens(struct reader *reader, struct token_usage *tokens)
{
    tokens->input = reader_u64(reader);
    tokens->output = reader_u64(reader);
    tokens->cached = reader_u64(reader);
}

void audit_record_encode(const struct audit_record *record, struct buffer *output)
{
    buffer_put_u64(output, record->time);
    buffer_put_u64(output, record->duration);
    buffer_put_u64(output, record->id);
    put_text(output, record->sandbox);
    put_text(output, record->policy);
    put_text(output, record->ticket);
    buffer_put_u8(output, record->allowed);
    buffer_put_u8(output, (uint8_t)record->refusal);
    put_text(output, record->rule);
    put_text(output, record->suggestion);
    put_text(output, record->carried);
    buffer_put_u8(output, record->is_quiet);
    put_text(output, record->unbound);
    put_text(output, record->approval);
    put_text(output, record->client);
    put_text(output, record->method);
    put_text(output, record->scheme);
    put_text(output, record->host);
    buffer_put_u16(output, record->port);
    put_text(output, record->path);
    put_text(output, record->operations);
    buffer_put_u8(output, record->has_body);
    buffer_put_u8(output, record->is_websocket);
    buffer_put_u8(output, record->learned);
    put_text(output, record->address);
    buffer_put_u16(output, record->status);
    put_text(output, record->secrets);
    put_text(output, record->scrubbed);
    buffer_put_u64(output, record->scrub_hits);
    put_text(output, record->captured);
    buffer_put_u64(output, record->bytes_up);
    buffer_put_u64(output, record->bytes_down);
    put_tokens(output, record->tokens);
    put_tokens(output, record->new_tokens);
    buffer_put_u64(output, record->lost);
    buffer_put_u8(output, record->is_early);
    buffer_put_u8(output, record->is_unlisted);
    buffer_put_u8(output, record->is_sent);
}

bool audit_record_decode(struct slice input, struct audit_record *record)
{
    struct reader reader = reader_of(input);
    record->time = reader_u64(&reader);
    record->duration = reader_u64(&reader);
    record->id = reader_u64(&reader);
    record->sandbox = read_text(&reader);
    record->policy = read_text(&reader);
    record->ticket = read_text(&reader);
    record->allowed = reader_choice(&reader, 2);
    record->refusal = reader_choice(&reader, REFUSAL_COUNT);
    record->rule = read_text(&reader);
    record->suggestion = read_text(&reader);
    record->carried = read_text(&reader);
    record->is_quiet = reader_choice(&reader, 2);
    record->unbound = read_text(&reader);
    record->approval = read_text(&reader);
    record->client = read_text(&reader);
    record->method = read_text(&reader);
    record->scheme = read_text(&reader);
    record->host = read_text(&reader);
    record->port = reader_u16(&reader);
    record->path = read_text(&reader);
    record->operations = read_text(&reader);
    record->has_body = reader_choice(&reader, 2);
    record->is_websocket = reader_choice(&reader, 2);
    record->learned = reader_choice(&reader, 2);
    record->address = read_text(&reader);
    record->status = reader_u16(&reader);
    record->secrets = read_text(&reader);
    record->scrubbed = read_text(&reader);
    record->scrub_hits = reader_u64(&reader);
    record->captured = read_text(&reader);
    record->bytes_up = reader_u64(&reader);
    record->bytes_down = reader_u64(&reader);
    read_tokens(&reader, &record->tokens);
    read_tokens(&reader, &record->new_tokens);
    record->lost = reader_u64(&reader);
    record->is_early = reader_choice(&reader, 2);
    record->is_unlisted = reader_choice(&reader, 2);
    record->is_sent = reader_choice(&reader, 2);
    return reader_done(&reader);
}

/* The last `width` digits of a number, and then one more character. */
static void put_digits(struct buffer *output, uint64_t number, unsigned base, size_t width,
                       char after)
{
    char *digits = buffer_reserve(output, width + 1);
    digits[width] = after;
    for (size_t i = width; i > 0; i--, number /= base)
        digits[i - 1] = "0123456789abcdef"[number % base];
    buffer_commit(output, width + 1);
}

/* Not gmtime, which opens the time zone's files. Years start in March here, so leap days end them.
 */
static void put_date(struct buffer *output, uint64_t days_since_1970)
{
    enum {
        DAYS_BEFORE_1970 = 719468, /* from 1 March of the year 0 */
        DAYS_IN_400_YEARS = 146097,
        DAYS_IN_4_YEARS = 1461,
        DAYS_IN_5_MONTHS = 153, /* March to July, and August to December */
    };
    uint64_t quarter_days = 4 * (days_since_1970 + DAYS_BEFORE_1970) + 3;
    uint64_t century = quarter_days / DAYS_IN_400_YEARS;
    quarter_days = quarter_days % DAYS_IN_400_YEARS / 4 * 4 + 3;
    uint64_t year = 100 * century + quarter_days / DAYS_IN_4_YEARS;
    uint64_t fifth_days = 5 * (quarter_days % DAYS_IN_4_YEARS / 4) + 2;
    uint64_t months_since_january = fifth_days / DAYS_IN_5_MONTHS + 2;

    put_digits(output, year + months_since_january / 12, 10, 4, '-');
    put_digits(output, months_since_january % 12 + 1, 10, 2, '-');
    put_digits(output, fifth_days % DAYS_IN_5_MONTHS / 5 + 1, 10, 2, 'T');
}

void audit_write_time(struct buffer *output, uint64_t time)
{
    uint64_t milliseconds = (time < LAST_TIME ? time : LAST_TIME) / 1000;
    uint64_t seconds = milliseconds / 1000;
    put_date(output, seconds / 86400);
    put_digits(output, seconds / 3600 % 24, 10, 2, ':');
    put_digits(output, seconds / 60 % 60, 10, 2, ':');
    put_digits(output, seconds % 60, 10, 2, '.');
    put_digits(output, milliseconds % 1000, 10, 3, 'Z');
}

static void open_line(struct buffer *output, uint64_t time)
{
    buffer_append(output, SLICE("{\"time\":\""));
    audit_write_time(output, time);
    buffer_put_u8(output, '"');
}

#define KEY(name) SLICE(",\"" name "\":")

static void write_text(struct buffer *output, struct slice key, struct slice text)
{
    buffer_append(output, key);
    if (text.length)
        encode_json_string(output, slice_take(text, AUDIT_TEXT_LIMIT));
    else
        buffer_append(output, SLICE("null"));
}

static void write_number(struct buffer *output, struct slice key, uint64_t number)
{
    buffer_append(output, key);
    buffer_put_decimal(output, number);
}

static void write_number_if_known(struct buffer *output, struct slice key, uint64_t number)
{
    if (number)
        write_number(output, key, number);
    else
        write_text(output, key, SLICE(""));
}

static void write_names(struct buffer *output, struct slice key, struct slice names)
{
    buffer_append(output, key);
    buffer_put_u8(output, '[');
    names = slice_take(names, AUDIT_TEXT_LIMIT);
    for (struct slice name; slice_next(&names, ',', &name);) {
        encode_json_string(output, name);
        if (names.length)
            buffer_put_u8(output, ',');
    }
    buffer_put_u8(output, ']');
}

static void write_operations(struct buffer *output, struct slice lines)
{
    buffer_append(output, KEY("operations"));
    buffer_put_u8(output, '[');
    for (struct slice line; lines.length;) {
        bool is_whole = slice_cut(lines, '\n', &line, &lines);
        encode_json_string(output, is_whole ? line : SLICE("..."));
        buffer_put_u8(output, lines.length ? ',' : ']');
    }
}

static void write_if_set(struct buffer *output, struct slice key, bool is_set)
{
    if (is_set) {
        buffer_append(output, key);
        buffer_append(output, SLICE("true"));
    }
}

static void write_loss(const struct audit_record *record, struct buffer *output)
{
    struct buffer count = {0};
    buffer_put_decimal(&count, record->lost);
    audit_event_write_json("records-lost", record->sandbox, buffer_slice(&count), output);
    buffer_free(&count);
}

void audit_record_write_json(const struct audit_record *record, struct buffer *output)
{
    if (record->lost) {
        write_loss(record, output);
        return;
    }
    open_line(output, record->time);
    buffer_append(output, SLICE(",\"id\":\""));
    put_digits(output, record->id, 16, 16, '"');
    write_text(output, KEY("sandbox"), record->sandbox);
    if (record->is_early)
        write_text(output, KEY("event"), SLICE("open"));
    else
        write_text(output, KEY("decision"), record->allowed ? SLICE("allow") : SLICE("deny"));
    write_text(output, KEY("reason"), slice_of(refusal_code(record->refusal)));
    write_text(output, KEY("rule"), record->rule);
    write_text(output, KEY("method"), record->method);
    write_text(output, KEY("scheme"), record->scheme);
    write_text(output, KEY("host"), record->host);
    write_number_if_known(output, KEY("port"), record->port);
    /* A query may hold a credential, so none is logged even if a child process sends one. */
    write_text(output, KEY("path"), slice_take(record->path, slice_find(record->path, '?')));
    write_text(output, KEY("address"), record->address);
    write_number_if_known(output, KEY("status"), record->status);
    write_names(output, KEY("secrets"), record->secrets);
    write_number(output, KEY("bytes_up"), record->bytes_up);
    write_number(output, KEY("bytes_down"), record->bytes_down);
    write_number(output, KEY("duration_ms"), record->duration / 1000);
    write_number(output, SLICE("."), record->duration % 1000 / 100);
    write_number(output, KEY("version"), AUDIT_VERSION);
    write_text(output, KEY("policy"), record->policy);
    write_names(output, KEY("scrubbed"), record->scrubbed);
    write_number(output, KEY("scrub_hits"), record->scrub_hits);
    if (record->captured.length)
        write_names(output, KEY("captured"), record->captured);
    if (record->operations.length)
        write_operations(output, record->operations);
    token_usage_write_json(record->tokens, output);
    if (record->client.length)
        write_text(output, KEY("client"), record->client);
    if (record->ticket.length)
        write_text(output, KEY("ticket"), record->ticket);
    if (record->approval.length)
        write_text(output, KEY("approval"), record->approval);
    write_if_set(output, KEY("learned"), record->learned);
    /* Where no rule allowed the request, these say which would. */
    if (record->learned || record->refusal == REFUSAL_NOT_ALLOWED || record->carried.length) {
        write_if_set(output, KEY("has_body"), record->has_body);
        write_if_set(output, KEY("websocket"), record->is_websocket);
    }
    if (record->suggestion.length)
        write_text(output, KEY("suggestion"), record->suggestion);
    if (record->carried.length)
        write_text(output, KEY("carried"), record->carried);
    write_if_set(output, KEY("quiet"), record->is_quiet);
    if (record->unbound.length)
        write_text(output, KEY("unbound"), record->unbound);
    buffer_append(output, SLICE("}\n"));
}

static void open_event(struct buffer *output, const char *event, struct slice sandbox,
                       struct slice detail)
{
    open_line(output, audit_clock());
    write_text(output, KEY("sandbox"), sandbox);
    write_text(output, KEY("event"), slice_of(event));
    write_text(output, KEY("detail"), detail);
    write_number(output, KEY("version"), AUDIT_VERSION);
}

void audit_event_write_json(const char *event, struct slice sandbox, struct slice detail,
                            struct buffer *output)
{
    open_event(output, event, sandbox, detail);
    buffer_append(output, SLICE("}\n"));
}

void audit_start_write_json(struct slice sandbox, struct slice policy_path, bool is_learning,
                            struct buffer *output)
{
    open_event(output, "start", sandbox, policy_path);
    write_if_set(output, KEY("learning"), is_learning);
    buffer_append(output, SLICE("}\n"));
}

static void write_time(struct buffer *output, struct slice key, uint64_t time)
{
    buffer_append(output, key);
    buffer_put_u8(output, '"');
    audit_write_time(output, time);
    buffer_put_u8(output, '"');
}

void audit_flood_write_json(const struct audit_flood *flood, struct buffer *output)
{
    struct buffer detail = {0};
    uint64_t total = 0;
    uint64_t of_code = 0;
    buffer_append(&detail, SLICE("refusals not listed:"));
    for (enum refusal each = REFUSAL_NONE; each < REFUSAL_COUNT; each++) {
        struct slice code = slice_of(refusal_code(each));
        of_code += flood->counts[each];
        /* Reasons that share a code are neighbours. */
        if (!of_code || (each + 1 < REFUSAL_COUNT && slice_is(code, refusal_code(each + 1))))
            continue;
        buffer_printf(&detail, "%s %" PRIu64 " %s", total ? "," : "", of_code,
                      code.length ? code.data : "unfinished");
        total += of_code;
        of_code = 0;
    }
    open_event(output, "flood", flood->sandbox, buffer_slice(&detail));
    write_text(output, KEY("policy"), flood->policy);
    write_number(output, KEY("count"), total);
    write_time(output, KEY("since"), flood->since);
    buffer_append(output, SLICE("}\n"));
    buffer_free(&detail);
}

void audit_discard_write_json(uint64_t until, struct buffer *output)
{
    struct buffer detail = {0};
    buffer_append(&detail, SLICE("rotation removed the records up to "));
    audit_write_time(&detail, until);
    open_event(output, "discarded", SLICE(""), buffer_slice(&detail));
    write_time(output, KEY("until"), until);
    buffer_append(output, SLICE("}\n"));
    buffer_free(&detail);
}

static void write_actor(struct buffer *output, const struct audit_actor *actor)
{
    if (!actor) {
        write_text(output, KEY("by"), SLICE(""));
        return;
    }
    buffer_append(output, KEY("by"));
    if (actor->signal) {
        write_text(output, SLICE("{\"signal\":"), slice_of(actor->signal));
    } else {
        write_number(output, SLICE("{\"uid\":"), actor->uid);
        write_text(output, KEY("user"), slice_of(actor->user));
        write_number_if_known(output, KEY("pid"), actor->pid);
    }
    buffer_put_u8(output, '}');
}

void audit_action_write_json(const struct audit_action *action, struct buffer *output)
{
    open_event(output, action->event, action->sandbox, action->detail);
    write_text(output, KEY("outcome"), slice_of(action->outcome));
    write_actor(output, action->by);
    if (action->policy.length)
        write_text(output, KEY("policy"), action->policy);
    if (action->ticket.length)
        write_text(output, KEY("ticket"), action->ticket);
    buffer_append(output, SLICE("}\n"));
}

uint64_t audit_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}
