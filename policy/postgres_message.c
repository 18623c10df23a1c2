#include "policy/postgres_message.h"

#include "lib/base/encoding.h"
#include "lib/base/reader.h"

#define EXTENSION_PREFIX SLICE("_pq_.")

enum postgres_result postgres_read(struct slice input, bool is_first,
                                   struct postgres_message *message)
{
    struct reader reader = reader_of(input);
    message->type = (char)(is_first ? 0 : reader_u8(&reader));
    uint32_t length = reader_u32(&reader);
    if (reader.failed)
        return POSTGRES_INCOMPLETE;
    if (length < sizeof length || length > POSTGRES_MESSAGE_LIMIT)
        return POSTGRES_INVALID;
    message->body = reader_bytes(&reader, length - sizeof length);
    message->whole = slice_take(input, length + !is_first);
    return reader.failed ? POSTGRES_INCOMPLETE : POSTGRES_COMPLETE;
}

static void write_head(struct buffer *output, char type, size_t length)
{
    if (type)
        buffer_put_u8(output, (uint8_t)type);
    buffer_put_u32(output, (uint32_t)(sizeof(uint32_t) + length));
}

void postgres_write(struct buffer *output, char type, struct slice body)
{
    write_head(output, type, body.length);
    buffer_append(output, body);
}

void postgres_write_code(struct buffer *output, char type, uint32_t code, struct slice rest)
{
    write_head(output, type, sizeof code + rest.length);
    buffer_put_u32(output, code);
    buffer_append(output, rest);
}

/* Drivers tell from the SQLSTATE whether trying again can help. */
static const char *state_of(enum refusal refusal)
{
    if (refusal == REFUSAL_MALFORMED)
        return "08P01";
    if (refusal == REFUSAL_OVERLOADED || refusal == REFUSAL_LIMIT)
        return "53300";
    return refusal_status(refusal) < 500 ? "28000" : "08006";
}

void postgres_write_refusal(struct buffer *output, struct failure failure)
{
    SCOPED(buffer_free) struct buffer body = {0};
    buffer_append(&body, SLICE("SFATAL\0VFATAL\0C"));
    buffer_append(&body, slice_of(state_of(failure.refusal)));
    buffer_append(&body, SLICE("\0Mkeyhole: "));
    buffer_printf(&body, "%s: ", refusal_code(failure.refusal));
    encode_printable(&body, failure.detail.length ? failure.detail
                                                  : slice_of(refusal_meaning(failure.refusal)));
    buffer_append(&body, SLICE("\0\0"));
    postgres_write(output, 'E', buffer_slice(&body));
}

/* False at the end, and for anything that is not a name and a value. */
static bool next_parameter(struct slice *rest, struct slice *name, struct slice *value)
{
    struct slice after;
    if (!slice_cut(*rest, '\0', name, &after) || !name->length ||
        !slice_cut(after, '\0', value, &after))
        return false;
    *rest = after;
    return true;
}

struct failure postgres_read_startup(struct slice body, struct postgres_startup *startup)
{
    static const char *const no[] = {"false", "off", "no", "0", NULL};
    struct reader reader = reader_of(body);
    *startup = (struct postgres_startup){.code = reader_u32(&reader)};
    struct slice rest = startup->rest = reader.rest;
    if (startup->code == POSTGRES_CANCEL_REQUEST ||
        ((startup->code == POSTGRES_TLS_REQUEST || startup->code == POSTGRES_GSS_REQUEST) &&
         !rest.length))
        return (struct failure){0};
    if (startup->code >> 16 != POSTGRES_VERSION >> 16)
        return failure_of(REFUSAL_MALFORMED, "only version 3 of PostgreSQL's protocol passes here");

    for (struct slice name, value; next_parameter(&rest, &name, &value);) {
        if (slice_equal_fold(name, SLICE("replication")) && !slice_is_among(value, no))
            return failure_of(REFUSAL_DENIED, "replication could read other databases; connect "
                                              "without it");
        struct slice *known = slice_equal_fold(name, SLICE("user"))       ? &startup->user
                              : slice_equal_fold(name, SLICE("database")) ? &startup->database
                                                                          : NULL;
        if (known && known->data)
            return failure_of(REFUSAL_MALFORMED, "it names its user or its database twice");
        if (known)
            *known = value;
    }
    if (!startup->database.length)
        startup->database = startup->user;
    return slice_equal(rest, SLICE("\0")) && startup->user.length
               ? (struct failure){0}
               : failure_of(REFUSAL_MALFORMED, "its startup message is not valid");
}

static void write_parameter(struct buffer *output, struct slice name, struct slice value)
{
    buffer_printf(output, "%.*s%c%.*s%c", SLICE_PRINT(name), 0, SLICE_PRINT(value), 0);
}

void postgres_write_startup(const struct postgres_startup *startup, struct buffer *output,
                            struct buffer *notice)
{
    SCOPED(buffer_free) struct buffer kept = {0};
    SCOPED(buffer_free) struct buffer unknown = {0};
    uint32_t unknown_count = 0;
    write_parameter(&kept, SLICE("user"), startup->user);
    write_parameter(&kept, SLICE("database"), startup->database);
    for (struct slice rest = startup->rest, name, value; next_parameter(&rest, &name, &value);) {
        if (slice_starts_with(name, EXTENSION_PREFIX)) {
            buffer_append(&unknown, slice_bytes(name.data, name.length + 1));
            unknown_count++;
        } else if (!slice_equal_fold(name, SLICE("user")) &&
                   !slice_equal_fold(name, SLICE("database"))) {
            write_parameter(&kept, name, value);
        }
    }
    buffer_put_u8(&kept, 0);
    postgres_write_code(output, 0, POSTGRES_VERSION, buffer_slice(&kept));
    if (startup->code == POSTGRES_VERSION && !unknown_count)
        return;
    buffer_clear(&kept);
    buffer_put_u32(&kept, unknown_count);
    buffer_append(&kept, buffer_slice(&unknown));
    postgres_write_code(notice, 'v', POSTGRES_VERSION, buffer_slice(&kept));
}

bool postgres_read_password(const struct postgres_message *message, struct slice *placeholder,
                            struct slice *ticket)
{
    struct slice password;
    struct slice rest;
    bool is_ended = slice_cut(message->body, '\0', &password, &rest);
    slice_cut(password, ':', placeholder, ticket);
    return message->type == 'p' && is_ended && !rest.length;
}
