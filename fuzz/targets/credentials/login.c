/*
 * Whatever an exchange gives can be read back from the store, and a login that is read encodes to
 * text that reads the same. The input is tried as a stored login, and as an Authorization value, a
 * request and a reply with a | between them.
 */
#include "policy/login.h"
#include "credentials/login/exchange.h"
#include "credentials/login/format.h"
#include "credentials/store/store.h"
#include "fuzz/fuzz.h"
#include "lib/base/memory.h"

static bool encode_again(struct slice text, struct buffer *again)
{
    struct login login;
    struct error error;
    bool is_read = login_decode(text, &login, &error);
    if (is_read)
        login_encode(&login, again);
    return is_read;
}

static void check_stored(struct slice text)
{
    SCOPED(buffer_free) struct buffer first = {0};
    SCOPED(buffer_free) struct buffer second = {0};
    if (encode_again(text, &first))
        PROPERTY(encode_again(buffer_slice(&first), &second) &&
                 slice_equal(buffer_slice(&first), buffer_slice(&second)));
    struct login_profile profile;
    if (login_profile_decode(text, &profile))
        PROPERTY(!slice_has(text, '"') && !slice_has(text, '\\'));
}

static void check_exchange(struct slice input)
{
    struct login_exchange exchange = {.url = SLICE("https://login.example/token")};
    slice_cut(input, '|', &exchange.authorization, &input);
    slice_cut(input, '|', &exchange.request, &exchange.reply);
    SCOPED(buffer_free) struct buffer login = {0};
    SCOPED(buffer_free) struct buffer profile = {0};
    SCOPED(buffer_free) struct buffer again = {0};
    if (login_step_of(exchange.request) != LOGIN_GRANT ||
        !login_from_exchange(&exchange, 1000, &login, &profile) || !buffer_length(&login))
        return;
    struct login_profile read;
    PROPERTY(buffer_length(&login) <= STORE_VALUE_LIMIT && !slice_has(buffer_slice(&login), 0));
    PROPERTY(encode_again(buffer_slice(&login), &again));
    PROPERTY(slice_equal(buffer_slice(&login), buffer_slice(&again)));
    PROPERTY(!buffer_length(&profile) || login_profile_decode(buffer_slice(&profile), &read));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_stored(fuzz_input(data, size));
    check_exchange(fuzz_input(data, size));
    return 0;
}
