/*
 * A SOCKS5 greeting and request. Any split gives the same answer, and a canonical destination. No
 * refusal reads as success.
 */
#include "proxy/socks.h"

#include "fuzz/fuzz.h"
#include "fuzz/support/pieces.h"

static void note_destination(const struct destination *destination, struct buffer *transcript)
{
    struct buffer authority = {0};
    struct destination again;
    destination_write_authority(destination, &authority);
    PROPERTY(destination_parse(SCHEME_HTTPS, buffer_slice(&authority), &again) == REFUSAL_NONE);
    PROPERTY(destination_equal(&again, destination));
    PROPERTY(address_equal(&again.address, &destination->address));
    buffer_append(transcript, buffer_slice(&authority));
    buffer_free(&authority);
}

/* What the client is told, then the destination and the bytes that are left for the tunnel. */
static struct buffer transcribe(struct slice input, enum cutting cutting)
{
    struct buffer transcript = {0};
    struct buffer arrived = {0};
    struct destination destination = {0};
    enum socks_result greeting = SOCKS_INCOMPLETE;
    enum socks_result request = SOCKS_INCOMPLETE;
    struct pieces pieces = pieces_of(input, cutting);
    for (struct slice piece; pieces_next(&pieces, &piece);) {
        buffer_append(&arrived, piece);
        if (greeting == SOCKS_INCOMPLETE)
            greeting = socks_read_greeting(&arrived, &transcript, false);
        if (greeting == SOCKS_COMPLETE && request == SOCKS_INCOMPLETE)
            request = socks_read_request(&arrived, &transcript, &destination);
    }
    if (request == SOCKS_COMPLETE) {
        note_destination(&destination, &transcript);
        buffer_put_string(&transcript, buffer_slice(&arrived));
    }
    buffer_free(&arrived);
    return transcript;
}

/* RFC 1928 section 6: the second byte is 0 for success, and the bound address follows. */
static void check_reply(enum refusal refusal)
{
    struct buffer reply = {0};
    socks_write_reply(&reply, refusal);
    struct slice bytes = buffer_slice(&reply);
    PROPERTY(slice_equal(slice_drop(bytes, 2), SLICE("\0\1\0\0\0\0\0\0")));
    PROPERTY(bytes.data[0] == SOCKS_VERSION && (bytes.data[1] == 0) == (refusal == REFUSAL_NONE));
    buffer_free(&reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer whole = transcribe(fuzz_input(data, size), CUT_NOWHERE);
    for (enum cutting cutting = CUT_EVERYWHERE; cutting < CUTTING_COUNT; cutting++) {
        struct buffer split = transcribe(fuzz_input(data, size), cutting);
        PROPERTY(slice_equal(buffer_slice(&split), buffer_slice(&whole)));
        buffer_free(&split);
    }
    buffer_free(&whole);
    check_reply(size % REFUSAL_COUNT);
    return 0;
}
