#include "credentials/aws.h"

#include "lib/base/memory.h"
#include "lib/http/json_text.h"

struct aws_credentials aws_credentials_split(struct slice value)
{
    struct aws_credentials credentials;
    slice_cut(value, ':', &credentials.access_key, &value);
    slice_cut(value, ':', &credentials.secret_key, &credentials.session_token);
    return credentials;
}

static bool is_printable_without(struct slice text, struct slice separators)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte <= ' ' || byte > '~' || slice_has(separators, text.data[i]))
            return false;
    }
    return true;
}

static bool join(struct aws_credentials credentials, struct buffer *value, struct error *error)
{
    if (credentials.access_key.length == 0 || credentials.secret_key.length == 0)
        return error_set(error, "AWS credentials must be ID:SECRET, ID:SECRET:TOKEN, or JSON with "
                                "AccessKeyId and SecretAccessKey");
    if (!is_printable_without(credentials.access_key, SLICE(":/,")) ||
        !is_printable_without(credentials.secret_key, SLICE(":")) ||
        !is_printable_without(credentials.session_token, SLICE(":")))
        return error_set(error, "a part of the AWS credentials holds a space, a separator or a "
                                "character that is not printable ASCII");
    buffer_append(value, credentials.access_key);
    buffer_put_u8(value, ':');
    buffer_append(value, credentials.secret_key);
    if (credentials.session_token.length) {
        buffer_put_u8(value, ':');
        buffer_append(value, credentials.session_token);
    }
    return true;
}

/* A member that is absent or null is empty. */
static bool read_member(struct slice object, const char *name, struct buffer *text,
                        struct error *error)
{
    struct slice value = {0};
    for (struct json_item member; json_text_next(&object, &member);) {
        if (!json_text_decode(member.name, text) || !slice_is(buffer_slice(text), name))
            continue;
        if (value.length)
            return error_set(error, "the AWS credentials repeat %s", name);
        value = member.value;
    }
    buffer_clear(text);
    return value.length == 0 || slice_is(value, "null") || json_text_decode(value, text) ||
           error_set(error, "%s must be a string", name);
}

static bool read_json(struct slice text, struct buffer *value, struct error *error)
{
    struct slice object = json_text_check(text, JSON_STRINGS_VALID);
    if (object.length == 0)
        return error_set(error, "the AWS credentials are not valid JSON");

    struct buffer parts[3] = {0};
    bool ok = read_member(object, "AccessKeyId", &parts[0], error) &&
              read_member(object, "SecretAccessKey", &parts[1], error) &&
              read_member(object, "SessionToken", &parts[2], error) &&
              join((struct aws_credentials){buffer_slice(&parts[0]), buffer_slice(&parts[1]),
                                            buffer_slice(&parts[2])},
                   value, error);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_free(&parts[i]);
    return ok;
}

bool aws_credentials_normalise(struct slice text, struct buffer *value, struct error *error)
{
    while (text.length && slice_has(SLICE(" \t\r\n"), text.data[0]))
        text = slice_drop(text, 1);
    if (slice_starts_with(text, SLICE("{")))
        return read_json(text, value, error);
    return join(aws_credentials_split(text), value, error);
}
