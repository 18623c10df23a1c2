#include "proxy/socks.h"

#include "lib/base/reader.h"

enum {
    METHOD_NO_AUTHENTICATION = 0,
    METHOD_PASSWORD = 2,
    METHOD_NONE_ACCEPTABLE = 0xff,
    PASSWORD_VERSION = 1,
    COMMAND_CONNECT = 1,
    TYPE_IPV4 = 1,
    TYPE_NAME = 3,
    TYPE_IPV6 = 4,
    IPV4_SIZE = 4,
    IPV6_SIZE = 16,
};

/* RFC 1928 section 6. */
enum reply {
    REPLY_SUCCEEDED = 0,
    REPLY_FAILURE = 1,
    REPLY_NOT_ALLOWED = 2,
    REPLY_HOST_UNREACHABLE = 4,
    REPLY_CONNECTION_REFUSED = 5,
    REPLY_UNKNOWN_COMMAND = 7,
    REPLY_UNKNOWN_TYPE = 8,
};

/* The bound address is left as zeros: the agent has no use for this machine's. */
static void write_reply(struct buffer *output, enum reply reply)
{
    buffer_put_u8(output, SOCKS_VERSION);
    buffer_put_u8(output, (uint8_t)reply);
    buffer_put_u8(output, 0); /* reserved */
    buffer_put_u8(output, TYPE_IPV4);
    buffer_put_u32(output, 0);
    buffer_put_u16(output, 0);
}

static enum socks_result refuse(struct buffer *output, enum reply reply)
{
    write_reply(output, reply);
    return SOCKS_REFUSED;
}

/* RFC 1928 section 3. */
enum socks_result socks_read_greeting(struct buffer *input, struct buffer *output,
                                      bool needs_password)
{
    struct reader reader = reader_of(buffer_slice(input));
    uint8_t version = reader_u8(&reader);
    struct slice methods = reader_bytes(&reader, reader_u8(&reader));
    if (reader.failed)
        return SOCKS_INCOMPLETE;
    uint8_t method = needs_password ? METHOD_PASSWORD : METHOD_NO_AUTHENTICATION;
    bool agreed = version == SOCKS_VERSION && slice_has(methods, (char)method);
    buffer_consume(input, buffer_length(input) - reader.rest.length);
    buffer_put_u8(output, SOCKS_VERSION);
    buffer_put_u8(output, agreed ? method : METHOD_NONE_ACCEPTABLE);
    return agreed ? SOCKS_COMPLETE : SOCKS_REFUSED;
}

/* RFC 1929 section 2. */
enum socks_result socks_read_password(struct buffer *input, struct buffer *output,
                                      struct slice *password)
{
    struct reader reader = reader_of(buffer_slice(input));
    if (reader_u8(&reader) != PASSWORD_VERSION && !reader.failed) {
        socks_write_verdict(output, false);
        return SOCKS_REFUSED;
    }
    reader_bytes(&reader, reader_u8(&reader)); /* the user name */
    *password = reader_bytes(&reader, reader_u8(&reader));
    if (reader.failed)
        return SOCKS_INCOMPLETE;
    buffer_consume(input, buffer_length(input) - reader.rest.length);
    return SOCKS_COMPLETE;
}

void socks_write_verdict(struct buffer *output, bool is_accepted)
{
    buffer_put_u8(output, PASSWORD_VERSION);
    buffer_put_u8(output, !is_accepted);
}

static bool read_host(uint8_t type, struct slice host, uint16_t port,
                      struct destination *destination)
{
    struct endpoint literal = {.port = port};
    if (type != TYPE_NAME) {
        literal.address.family = type == TYPE_IPV4 ? ADDRESS_IPV4 : ADDRESS_IPV6;
        memcpy(literal.address.bytes, host.data, host.length);
    }
    /* Some clients send a literal as a name, and IPv6 then has no brackets. */
    if (type != TYPE_NAME || address_parse(host, &literal.address)) {
        destination_from_endpoint(SCHEME_HTTPS, &literal, destination);
        return true;
    }
    if (destination_parse(SCHEME_HTTPS, host, destination) || destination->port_was_written)
        return false;
    destination->port = port;
    return true;
}

/* RFC 1928 sections 4 and 5. */
enum socks_result socks_read_request(struct buffer *input, struct buffer *output,
                                     struct destination *destination)
{
    struct reader reader = reader_of(buffer_slice(input));
    uint8_t version = reader_u8(&reader);
    uint8_t command = reader_u8(&reader);
    uint8_t reserved = reader_u8(&reader);
    uint8_t type = reader_u8(&reader);
    if (reader.failed)
        return SOCKS_INCOMPLETE;
    if (version != SOCKS_VERSION || reserved != 0)
        return refuse(output, REPLY_FAILURE);
    if (command != COMMAND_CONNECT)
        return refuse(output, REPLY_UNKNOWN_COMMAND);
    if (type != TYPE_IPV4 && type != TYPE_NAME && type != TYPE_IPV6)
        return refuse(output, REPLY_UNKNOWN_TYPE);

    size_t literal_size = type == TYPE_IPV4 ? IPV4_SIZE : IPV6_SIZE;
    struct slice host =
        reader_bytes(&reader, type == TYPE_NAME ? reader_u8(&reader) : literal_size);
    uint16_t port = reader_u16(&reader);
    if (reader.failed)
        return SOCKS_INCOMPLETE;
    if (port == 0 || !read_host(type, host, port, destination))
        return refuse(output, REPLY_FAILURE);
    buffer_consume(input, buffer_length(input) - reader.rest.length);
    return SOCKS_COMPLETE;
}

void socks_write_reply(struct buffer *output, enum refusal refusal)
{
    static const enum reply replies[REFUSAL_COUNT] = {
        [REFUSAL_NOT_ALLOWED] = REPLY_NOT_ALLOWED,
        [REFUSAL_DENIED] = REPLY_NOT_ALLOWED,
        [REFUSAL_ADDRESS_BLOCKED] = REPLY_NOT_ALLOWED,
        [REFUSAL_NOT_APPROVED] = REPLY_NOT_ALLOWED,
        [REFUSAL_TICKET_REQUIRED] = REPLY_NOT_ALLOWED,
        [REFUSAL_DNS_FAILED] = REPLY_HOST_UNREACHABLE,
        [REFUSAL_TIMEOUT] = REPLY_HOST_UNREACHABLE,
        [REFUSAL_CONNECT_FAILED] = REPLY_CONNECTION_REFUSED,
    };
    bool is_unlisted = refusal && replies[refusal] == REPLY_SUCCEEDED;
    write_reply(output, is_unlisted ? REPLY_FAILURE : replies[refusal]);
}
