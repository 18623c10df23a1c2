#include "credentials/aws.h"

#include "credentials/token/json.h"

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
static bool read_member(const json_t *object, const char *name, struct slice *text,
                        struct error *error)
{
    const json_t *member = json_object_get(object, name);
    *text = slice_bytes(json_string_value(member), json_string_length(member));
    return !member || json_is_null(member) || json_is_string(member) ||
           error_set(error, "%s must be a string", name);
}

static bool read_json(struct slice text, struct buffer *value, struct error *error)
{
    json_t *object = parse_wiped_json(text);
    if (!object)
        return error_set(error, "the AWS credentials are not valid JSON");

    struct aws_credentials credentials;
    bool ok = read_member(object, "AccessKeyId", &credentials.access_key, error) &&
              read_member(object, "SecretAccessKey", &credentials.secret_key, error) &&
              read_member(object, "SessionToken", &credentials.session_token, error) &&
              join(credentials, value, error);
    json_decref(object);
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
