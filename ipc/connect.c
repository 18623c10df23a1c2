#include "ipc/connect.h"

#include "lib/base/reader.h"

enum {
    DETAIL_LIMIT = CONNECT_ANSWER_LIMIT - 64,
};

void connect_request_encode(const struct connect_request *request, struct buffer *output)
{
    buffer_put_u8(output, (uint8_t)request->type);
    buffer_put_u32(output, request->id);
    if (request->type == CONNECT_CANCEL)
        return;
    buffer_put_string(output, request->policy);
    buffer_put_u8(output, (uint8_t)request->destination.scheme);
    size_t authority = buffer_begin_string(output);
    destination_write_authority(&request->destination, output);
    buffer_end_string(output, authority);
    buffer_put_string(output, request->method);
    buffer_put_string(output, request->target);
    if (request->sandbox.length)
        buffer_put_string(output, request->sandbox);
}

/* Both go into a request line, after the host, so neither may end the line or extend the host. */
static bool is_request_line(struct slice method, struct slice target)
{
    for (size_t i = 0; i < target.length; i++) {
        if ((uint8_t)target.data[i] <= ' ' || target.data[i] == 0x7f)
            return false;
    }
    return slice_is_http_token(method) && !slice_equal_fold(method, SLICE("CONNECT")) &&
           (slice_starts_with(target, SLICE("/")) || slice_is(target, "*"));
}

bool connect_request_decode(struct slice input, struct connect_request *request)
{
    struct reader reader = reader_of(input);
    *request = (struct connect_request){.type = reader_choice(&reader, CONNECT_TYPE_COUNT)};
    request->id = reader_u32(&reader);
    if (request->type == CONNECT_CANCEL)
        return reader_done(&reader);
    request->policy = reader_string(&reader);
    enum scheme scheme = reader_choice(&reader, SCHEME_COUNT);
    struct slice authority = reader_string(&reader);
    request->method = reader_string(&reader);
    request->target = reader_string(&reader);
    if (reader.rest.length > sizeof(uint32_t))
        request->sandbox = reader_string(&reader);
    return reader_done(&reader) &&
           destination_parse(scheme, authority, &request->destination) == REFUSAL_NONE &&
           (request->method.length ? is_request_line(request->method, request->target)
                                   : request->target.length == 0);
}

void connect_answer_encode(uint32_t id, const struct connect_result *result, struct buffer *output)
{
    buffer_put_u32(output, id);
    buffer_put_u8(output, (uint8_t)result->refusal);
    buffer_put_u8(output, result->is_forwarding);
    buffer_put_u8(output, result->is_own_address);
    buffer_put_u8(output, (uint8_t)result->address.family);
    buffer_append(output, slice_bytes(result->address.bytes, sizeof result->address.bytes));
    buffer_put_string(output, slice_take(result->detail, DETAIL_LIMIT));
}

bool connect_answer_decode(struct slice input, uint32_t *id, struct connect_result *result)
{
    struct reader reader = reader_of(input);
    *id = reader_u32(&reader);
    *result = (struct connect_result){.descriptor = -1};
    result->refusal = reader_choice(&reader, REFUSAL_COUNT);
    result->is_forwarding = reader_choice(&reader, 2);
    result->is_own_address = reader_choice(&reader, 2);
    result->address.family = reader_choice(&reader, ADDRESS_IPV6 + 1);
    for (size_t i = 0; i < sizeof result->address.bytes; i++)
        result->address.bytes[i] = reader_u8(&reader);
    result->detail = reader_string(&reader);
    return reader_done(&reader);
}
