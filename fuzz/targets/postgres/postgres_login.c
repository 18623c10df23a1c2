/*
 * The messages of a server that does not know the password. It is never sent the password or its
 * MD5, and once SCRAM has begun it never completes the login.
 */
#include "fuzz/fuzz.h"
#include "policy/postgres_message.h"
#include "postgres/login.h"

/* Not a literal, which the fuzzer would find and have the server repeat in its nonce. */
static struct slice make_password(char text[24])
{
    for (size_t i = 0; i < 24; i++)
        text[i] = (char)('A' + i * 7 % 26);
    return slice_bytes(text, 24);
}

/* Thousands of iterations would leave no time for anything else. */
static bool is_slow(struct slice body)
{
    return slice_drop(body, slice_search(body, SLICE(",i="))).length > sizeof ",i=99";
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char text[24];
    struct slice input = fuzz_input(data, size);
    struct login login = {SLICE("app"), make_password(text), SLICE("nonce"),
                          .binding = size % 2 ? SLICE("hash") : SLICE("")};
    struct buffer sent = {0};
    struct postgres_message message;
    bool is_echoed = slice_search(input, login.password) < size;
    while (postgres_read(input, false, &message) == POSTGRES_COMPLETE && !is_slow(message.body) &&
           !login_take(&login, message.body, &sent).refusal) {
        input = slice_drop(input, message.whole.length);
        struct slice all = buffer_slice(&sent);
        PROPERTY(!all.length || slice_starts_with(slice_drop(all, 5), SLICE("SCRAM-SHA-256")));
        PROPERTY(is_echoed || slice_search(all, login.password) == all.length);
        PROPERTY(!all.length || login.state < LOGIN_AWAITS_VERDICT);
    }
    scram_free(&login.scram);
    buffer_free(&sent);
    return 0;
}
