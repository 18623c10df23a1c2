/*
 * A SOCKS5 greeting, password and request. Any split gives the same answer, and a canonical
 * destination. No refusal reads as success.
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

static enum socks_result note_password(struct buffer *arrived, struct buffer *transcript)
{
    struct slice password;
    enum socks_result result = socks_read_password(arrived, transcript, &password);
    if (result == SOCKS_COMPLETE)
        buffer_put_string(transcript, password);
    return result;
}

/* What the client is told, then the destination and the bytes that are left for the tunnel. */
static struct buffer transcribe(struct slice input, enum cutting cutting, bool needs_password)
{
    struct buffer transcript = {0};
    struct buffer arrived = {0};
    struct destination destination = {0};
    enum socks_result greeting = SOCKS_INCOMPLETE;
    enum socks_result login = needs_password ? SOCKS_INCOMPLETE : SOCKS_COMPLETE;
    enum socks_result request = SOCKS_INCOMPLETE;
    struct pieces pieces = pieces_of(input, cutting);
    for (struct slice piece; pieces_next(&pieces, &piece);) {
        buffer_append(&arrived, piece);
        if (greeting == SOCKS_INCOMPLETE)
            greeting = socks_read_greeting(&arrived, &transcript, needs_password);
        if (greeting == SOCKS_COMPLETE && login == SOCKS_INCOMPLETE)
            login = note_password(&arrived, &transcript);
        if (greeting == SOCKS_COMPLETE && login == SOCKS_COMPLETE && request == SOCKS_INCOMPLETE)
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

static void check_splits(struct slice input, bool needs_password)
{
    struct buffer whole = transcribe(input, CUT_NOWHERE, needs_password);
    for (enum cutting cutting = CUT_EVERYWHERE; cutting < CUTTING_COUNT; cutting++) {
        struct buffer split = transcribe(input, cutting, needs_password);
        PROPERTY(slice_equal(buffer_slice(&split), buffer_slice(&whole)));
        buffer_free(&split);
    }
    buffer_free(&whole);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_splits(fuzz_input(data, size), false);
    check_splits(fuzz_input(data, size), true);
    check_reply(size % REFUSAL_COUNT);
    return 0;
}
