/*
 * A query to the DNS stub. The reply is well formed, echoes the question, fits any datagram, names
 * only an address of the gateway's, and is itself never answered.
 */
#include "proxy/dns_stub.h"

#include "fuzz/fuzz.h"
#include "fuzz/support/fixed_policy.h"
#include "lib/base/reader.h"
#include "policy/rule_tunnels.h"

enum {
    DATAGRAM_LIMIT = 512, /* RFC 1035 section 2.3.4 */
    HEADER_SIZE = 12,
    TYPE_AND_CLASS_SIZE = 4,
    TTL_SIZE = 4,
    POINTER_SIZE = 2,
    IPV4_SIZE = 4,
};

static struct dns_zone zone = {.gateway = {ADDRESS_IPV4, {198, 18, 0, 1}}};

/* RFC 1035 section 4.1.3. */
static struct slice read_record(struct reader *reader, size_t name_size)
{
    reader_bytes(reader, name_size + TYPE_AND_CLASS_SIZE + TTL_SIZE);
    return reader_bytes(reader, reader_u16(reader));
}

static void check_address(struct slice bytes)
{
    struct address tunnel = policy_address_of(zone.policy, &zone.gateway, SLICE("db.example.com"));
    PROPERTY(slice_equal(bytes, slice_bytes(zone.gateway.bytes, IPV4_SIZE)) ||
             slice_equal(bytes, slice_bytes(tunnel.bytes, IPV4_SIZE)));
}

static void check_reply(struct slice query, struct slice reply)
{
    struct reader reader = reader_of(reply);
    PROPERTY(slice_starts_with(query, reader_bytes(&reader, 2)));
    reader_u16(&reader); /* flags */
    uint16_t questions = reader_u16(&reader);
    uint16_t answers = reader_u16(&reader);
    uint16_t authorities = reader_u16(&reader);
    uint16_t additionals = reader_u16(&reader);
    PROPERTY(questions <= 1 && answers <= questions && authorities == 0 && additionals <= 1);
    if (questions) {
        struct slice question = reader.rest;
        for (uint8_t length = 0; (length = reader_u8(&reader)) != 0;)
            reader_bytes(&reader, length);
        reader_bytes(&reader, TYPE_AND_CLASS_SIZE);
        question.length -= reader.rest.length;
        PROPERTY(slice_starts_with(slice_drop(query, HEADER_SIZE), question));
    }
    if (answers)
        check_address(read_record(&reader, POINTER_SIZE));
    if (additionals)
        read_record(&reader, 1);
    PROPERTY(reader_done(&reader) && reply.length <= DATAGRAM_LIMIT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!zone.policy)
        zone.policy = fixed_policy("allow: ['tcp://db.example.com:5432']");
    struct buffer reply = {0};
    struct buffer echo = {0};
    if (dns_zone_answer(&zone, fuzz_input(data, size), &reply))
        check_reply(fuzz_input(data, size), buffer_slice(&reply));
    else
        PROPERTY(buffer_length(&reply) == 0);
    PROPERTY(!dns_zone_answer(&zone, buffer_slice(&reply), &echo));

    /* Without a policy, only the address may differ. */
    if (dns_stub_answer(fuzz_input(data, size), &zone.gateway, &echo))
        check_reply(fuzz_input(data, size), buffer_slice(&echo));
    PROPERTY(buffer_length(&echo) == buffer_length(&reply));
    buffer_free(&echo);
    buffer_free(&reply);
    return 0;
}
