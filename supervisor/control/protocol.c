#include "supervisor/control/protocol.h"

#include "lib/base/encoding.h"

static int append_piece(const char *piece, size_t length, void *output)
{
    buffer_append(output, slice_bytes(piece, length));
    return 0;
}

void protocol_encode(struct buffer *output, json_t *message)
{
    REQUIRE(json_object_set_new(message, "version", json_integer(PROTOCOL_VERSION)) == 0);
    REQUIRE(json_dump_callback(message, append_piece, output, JSON_COMPACT) == 0);
    buffer_put_u8(output, '\n');
    json_decref(message);
}

void protocol_send(struct stream *stream, json_t *message)
{
    protocol_encode(stream_output(stream), message);
}

bool protocol_receive(struct stream *stream, size_t limit, json_t **message, struct error *error)
{
    *message = NULL;
    struct slice input = buffer_slice(&stream->input);
    size_t length = slice_find(input, '\n');
    if (length > limit)
        return error_set(error, "a message is longer than %zu bytes", limit);
    if (length == input.length)
        return true;

    json_auto_t *parsed = json_loadb(input.data, length, JSON_REJECT_DUPLICATES, NULL);
    buffer_consume(&stream->input, length + 1);
    if (!json_is_object(parsed))
        return error_set(error, "a message is not a JSON object");
    if (protocol_number(parsed, "version") != PROTOCOL_VERSION)
        return error_set(error, "the two ends are different versions of keyhole");
    *message = json_incref(parsed);
    return true;
}

json_t *protocol_text(struct slice text)
{
    SCOPED(buffer_free) struct buffer printable = {0};
    encode_printable(&printable, text);
    return json_string(buffer_string(&printable));
}

json_t *protocol_failure(const char *problem)
{
    return json_pack("{so}", "error", protocol_text(slice_of(problem)));
}

const char *protocol_string(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

uint64_t protocol_number(const json_t *object, const char *key)
{
    json_int_t number = json_integer_value(json_object_get(object, key));
    return number > 0 ? (uint64_t)number : 0;
}
