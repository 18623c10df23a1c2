#include "policy/dns_answer.h"

#include "lib/base/reader.h"
#include "policy/rule_tunnels.h"

enum {
    FLAG_RESPONSE = 0x8000,
    FLAGS_OPCODE = 0x7800,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,

    TYPE_A = 1,
    TYPE_OPT = 41,
    CLASS_IN = 1,

    HEADER_SIZE = 12,
    LABEL_LIMIT = 63,
    NAME_LIMIT = 255,
    POINTER_TO_QUESTION = 0xc000 | HEADER_SIZE,
    IPV4_SIZE = 4,
    TTL_SECONDS = 60,
};

enum response_code {
    CODE_NO_ERROR = 0,
    CODE_FORMAT_ERROR = 1,
    CODE_NOT_IMPLEMENTED = 4,
    CODE_BAD_VERSION = 16,
};

struct query {
    struct slice question; /* as it was sent; empty unless the whole query is well formed */
    bool wants_address;
    bool has_edns;
};

/* The first name of a message has nothing to point back to, so a pointer is an error. */
static bool skip_name(struct reader *reader)
{
    size_t size = 1;
    for (uint8_t length = 0; (length = reader_u8(reader)) != 0;) {
        size += 1U + length;
        if (length > LABEL_LIMIT || size > NAME_LIMIT)
            return false;
        reader_bytes(reader, length);
    }
    return true;
}

/* RFC 6891 section 6.1.2. Options are ignored. */
static bool read_edns(struct reader *reader, uint8_t *version)
{
    uint8_t name_length = reader_u8(reader);
    uint16_t type = reader_u16(reader);
    reader_u16(reader); /* payload size: every reply fits in the smallest */
    *version = (uint8_t)(reader_u32(reader) >> 16);
    reader_bytes(reader, reader_u16(reader));
    return name_length == 0 && type == TYPE_OPT;
}

/* Reads all that follows the flags. */
static enum response_code read_query(struct reader *reader, struct query *query)
{
    uint16_t questions = reader_u16(reader);
    uint32_t answers_and_authorities = reader_u32(reader);
    uint16_t additionals = reader_u16(reader);
    struct slice question = reader->rest;
    if (questions != 1 || answers_and_authorities != 0 || additionals > 1 || !skip_name(reader))
        return CODE_FORMAT_ERROR;
    uint16_t type = reader_u16(reader);
    uint16_t class = reader_u16(reader);
    question.length -= reader->rest.length;

    uint8_t version = 0;
    if ((additionals && !read_edns(reader, &version)) || !reader_done(reader))
        return CODE_FORMAT_ERROR;
    *query = (struct query){question, type == TYPE_A && class == CLASS_IN, additionals == 1};
    /* RFC 6891 section 6.1.3. */
    return version == 0 ? CODE_NO_ERROR : CODE_BAD_VERSION;
}

static struct address look_up(const struct dns_zone *zone, struct slice question)
{
    struct buffer name = {0};
    struct reader reader = reader_of(question);
    for (uint8_t length = 0; (length = reader_u8(&reader)) != 0;) {
        buffer_append(&name, reader_bytes(&reader, length));
        buffer_put_u8(&name, '.');
    }
    struct address address = zone->gateway;
    if (zone->policy)
        address = policy_address_of(zone->policy, &zone->gateway, buffer_slice(&name));
    if (zone->assign && address_equal(&address, &zone->gateway))
        address = zone->assign(zone->context, buffer_slice(&name));
    buffer_free(&name);
    return address;
}

static void put_address(struct buffer *reply, struct address address)
{
    buffer_put_u16(reply, POINTER_TO_QUESTION);
    buffer_put_u16(reply, TYPE_A);
    buffer_put_u16(reply, CLASS_IN);
    buffer_put_u32(reply, TTL_SECONDS);
    buffer_put_u16(reply, IPV4_SIZE);
    buffer_append(reply, slice_bytes(address.bytes, IPV4_SIZE));
}

static void put_edns(struct buffer *reply, enum response_code code)
{
    buffer_put_u8(reply, 0); /* the root's name */
    buffer_put_u16(reply, TYPE_OPT);
    buffer_put_u16(reply, DNS_QUERY_LIMIT);
    buffer_put_u32(reply, (uint32_t)code >> 4 << 24); /* the code's upper bits, and version 0 */
    buffer_put_u16(reply, 0);                         /* no options */
}

bool dns_zone_answer(const struct dns_zone *zone, struct slice query, struct buffer *reply)
{
    REQUIRE(zone->gateway.family == ADDRESS_IPV4);
    struct reader reader = reader_of(query);
    uint16_t id = reader_u16(&reader);
    uint16_t flags = reader_u16(&reader);
    /* Answering a response could set two servers talking for ever. */
    if (query.length < HEADER_SIZE || (flags & FLAG_RESPONSE))
        return false;

    struct query asked = {0};
    enum response_code code =
        (flags & FLAGS_OPCODE) ? CODE_NOT_IMPLEMENTED : read_query(&reader, &asked);
    bool has_answer = code == CODE_NO_ERROR && asked.wants_address;
    unsigned echoed = flags & (FLAGS_OPCODE | FLAG_RECURSION_DESIRED);

    buffer_put_u16(reply, id);
    buffer_put_u16(reply,
                   (uint16_t)(FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE | echoed | (code & 15)));
    buffer_put_u16(reply, asked.question.length > 0);
    buffer_put_u16(reply, has_answer);
    buffer_put_u16(reply, 0); /* authorities */
    buffer_put_u16(reply, asked.has_edns);
    buffer_append(reply, asked.question);
    if (has_answer)
        put_address(reply, look_up(zone, asked.question));
    if (asked.has_edns)
        put_edns(reply, code);
    return true;
}

bool dns_stub_answer(struct slice query, const struct address *gateway, struct buffer *reply)
{
    return dns_zone_answer(&(struct dns_zone){.gateway = *gateway}, query, reply);
}

bool dns_names_cover(const struct address *gateway, const struct address *address)
{
    return address_equal(address, gateway) ||
           (address->family == ADDRESS_IPV4 && address->bytes[0] == gateway->bytes[0] &&
            address->bytes[1] == gateway->bytes[1] + 1);
}
