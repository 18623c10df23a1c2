#include "proxy/balancer_header.h"

#include "lib/base/memory.h"
#include "lib/base/reader.h"

#define TEXT_SIGNATURE "PROXY "
#define BINARY_SIGNATURE "\r\n\r\n\0\r\nQUIT\n"

enum {
    LINE_LIMIT = 107, /* with its CRLF */
    BINARY_LOCAL = 0x20,
    BINARY_PROXY = 0x21,
    TRANSPORT_STREAM = 1,
    TRANSPORT_COUNT = 3,
};

static bool may_start_with(struct slice input, struct slice signature)
{
    return slice_starts_with(signature, slice_take(input, signature.length));
}

static bool is_port(struct slice text)
{
    uint64_t port = 0;
    return slice_to_number(text, UINT16_MAX, &port) && (text.length == 1 || text.data[0] != '0');
}

static bool read_address(struct slice text, enum address_family family, struct address *address)
{
    return address_parse(text, address) && address->family == family;
}

/* Section 2.1: single spaces, and no leading zeros. */
static bool read_line(struct slice line, struct address *client)
{
    struct slice protocol;
    slice_cut(line, ' ', &protocol, &line);
    if (slice_is(protocol, "UNKNOWN"))
        return true;
    if (!slice_is(protocol, "TCP4") && !slice_is(protocol, "TCP6"))
        return false;

    enum address_family family = slice_is(protocol, "TCP4") ? ADDRESS_IPV4 : ADDRESS_IPV6;
    struct slice word;
    struct address dialled;
    return slice_cut(line, ' ', &word, &line) && read_address(word, family, client) &&
           slice_cut(line, ' ', &word, &line) && read_address(word, family, &dialled) &&
           slice_cut(line, ' ', &word, &line) && is_port(word) && is_port(line);
}

static enum balancer_result parse_text(struct slice input, struct balancer_header *header)
{
    input = slice_take(input, LINE_LIMIT);
    size_t end = slice_find(input, '\n');
    if (end == input.length)
        return input.length < LINE_LIMIT ? BALANCER_INCOMPLETE : BALANCER_MALFORMED;
    header->length = end + 1;
    struct slice line = slice_drop(slice_take(input, end - 1), SLICE(TEXT_SIGNATURE).length);
    return input.data[end - 1] == '\r' && read_line(line, &header->client) ? BALANCER_COMPLETE
                                                                           : BALANCER_MALFORMED;
}

/* Section 2.2. No extension is used, but they must fill the rest exactly. */
static bool read_block(uint8_t protocol, struct slice block, struct address *client)
{
    static const struct {
        enum address_family family;
        size_t address_size;
        size_t port_size;
    } layouts[] = {
        {ADDRESS_NONE, 0, 0},
        {ADDRESS_IPV4, 4, 2},
        {ADDRESS_IPV6, 16, 2},
        {ADDRESS_NONE, 108, 0}, /* AF_UNIX */
    };
    size_t family = protocol >> 4;
    unsigned transport = protocol & 0x0fU;
    if (family >= COUNT_OF(layouts) || transport >= TRANSPORT_COUNT)
        return false;
    if (family == 0 || transport == 0)
        return true;

    struct reader reader = reader_of(block);
    struct slice source = reader_bytes(&reader, layouts[family].address_size);
    reader_bytes(&reader, layouts[family].address_size + 2 * layouts[family].port_size);
    while (reader.rest.length) {
        reader_u8(&reader);
        reader_bytes(&reader, reader_u16(&reader));
    }
    if (!reader_done(&reader))
        return false;
    if (transport == TRANSPORT_STREAM && layouts[family].family != ADDRESS_NONE) {
        client->family = layouts[family].family;
        memcpy(client->bytes, block.data, source.length);
    }
    return true;
}

static enum balancer_result parse_binary(struct slice input, struct balancer_header *header)
{
    struct reader reader = reader_of(input);
    reader_bytes(&reader, SLICE(BINARY_SIGNATURE).length);
    uint8_t command = reader_u8(&reader);
    uint8_t protocol = reader_u8(&reader);
    size_t block_length = reader_u16(&reader);
    if (reader.failed)
        return BALANCER_INCOMPLETE;
    header->length = input.length - reader.rest.length + block_length;
    if ((command != BINARY_LOCAL && command != BINARY_PROXY) ||
        header->length > BALANCER_HEADER_LIMIT)
        return BALANCER_MALFORMED;

    struct slice block = reader_bytes(&reader, block_length);
    if (reader.failed)
        return BALANCER_INCOMPLETE;
    /* With LOCAL, the family and the block are to be ignored. */
    return command == BINARY_LOCAL || read_block(protocol, block, &header->client)
               ? BALANCER_COMPLETE
               : BALANCER_MALFORMED;
}

enum balancer_result balancer_header_parse(struct slice input, struct balancer_header *header)
{
    *header = (struct balancer_header){0};
    enum balancer_result result = BALANCER_MALFORMED;
    if (may_start_with(input, SLICE(TEXT_SIGNATURE)))
        result = parse_text(input, header);
    else if (may_start_with(input, SLICE(BINARY_SIGNATURE)))
        result = parse_binary(input, header);
    header->client = address_unmap(&header->client);
    return result;
}
