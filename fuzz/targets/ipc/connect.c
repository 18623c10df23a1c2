/*
 * A request to the connector or the CA process means the same once it is written out again, and
 * nothing in one can add a word or a line to what the connector sends to an upstream proxy.
 */
#include "ipc/connect.h"
#include "fuzz/fuzz.h"
#include "ipc/mint.h"

static bool is_one_word(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if ((uint8_t)text.data[i] <= ' ')
            return false;
    }
    return true;
}

static void check_connect(const struct connect_request *request)
{
    PROPERTY(is_one_word(request->method) && is_one_word(request->target));
    PROPERTY(is_one_word(destination_host(&request->destination)));
    PROPERTY(!request->target.length || slice_has(SLICE("/*"), request->target.data[0]));

    struct buffer encoded = {0};
    struct connect_request again;
    connect_request_encode(request, &encoded);
    PROPERTY(connect_request_decode(buffer_slice(&encoded), &again));
    PROPERTY(again.type == request->type && again.id == request->id);
    PROPERTY(destination_equal(&again.destination, &request->destination));
    PROPERTY(slice_equal(again.policy, request->policy));
    PROPERTY(slice_equal(again.method, request->method));
    PROPERTY(slice_equal(again.target, request->target));
    buffer_free(&encoded);
}

static void check_mint(const struct mint_request *request)
{
    struct buffer encoded = {0};
    struct mint_request again;
    mint_request_encode(request, &encoded);
    PROPERTY(mint_request_decode(buffer_slice(&encoded), &again));
    PROPERTY(slice_equal(destination_host(&again.name), destination_host(&request->name)));
    PROPERTY(slice_equal(again.public_key, request->public_key));
    buffer_free(&encoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct connect_request connect;
    struct mint_request mint;
    if (connect_request_decode(fuzz_input(data, size), &connect))
        check_connect(&connect);
    if (mint_request_decode(fuzz_input(data, size), &mint))
        check_mint(&mint);
    return 0;
}
