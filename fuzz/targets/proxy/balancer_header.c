/*
 * A PROXY header. Every part of a good one is incomplete, nothing that follows changes it, and a
 * bad one stays bad. What is incomplete is within the limit, and a client has one form.
 */
#include "proxy/balancer_header.h"

#include "fuzz/fuzz.h"

static void check_complete(struct slice input, const struct balancer_header *header)
{
    struct balancer_header again;
    PROPERTY(header->length <= input.length && header->length <= BALANCER_HEADER_LIMIT);
    for (size_t length = 0; length < header->length; length++)
        PROPERTY(balancer_header_parse(slice_take(input, length), &again) == BALANCER_INCOMPLETE);
    PROPERTY(balancer_header_parse(slice_take(input, header->length), &again) == BALANCER_COMPLETE);
    PROPERTY(again.length == header->length && address_equal(&again.client, &header->client));
    PROPERTY(address_unmap(&header->client).family == header->client.family);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = fuzz_input(data, size);
    struct balancer_header header;
    enum balancer_result result = balancer_header_parse(input, &header);
    if (result == BALANCER_COMPLETE) {
        check_complete(input, &header);
    } else if (result == BALANCER_INCOMPLETE) {
        PROPERTY(size < BALANCER_HEADER_LIMIT);
        PROPERTY(balancer_header_parse(slice_take(input, size / 2), &header) == result);
    }
    return 0;
}
