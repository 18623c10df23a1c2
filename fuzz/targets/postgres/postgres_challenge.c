/* A client's two SCRAM messages. No proof is good for two placeholders. */
#include "fuzz/fuzz.h"
#include "policy/postgres_message.h"
#include "postgres/challenge.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = fuzz_input(data, size);
    struct challenge challenge = {SLICE("hash"), SLICE("c2FsdA=="), .iterations = 1};
    struct buffer sent = {0};
    struct postgres_message first;
    struct postgres_message last;
    if (postgres_read(input, false, &first) == POSTGRES_COMPLETE &&
        challenge_begin(&challenge, first.body, &sent) &&
        postgres_read(slice_drop(input, first.whole.length), false, &last) == POSTGRES_COMPLETE)
        PROPERTY(!challenge_finish(&challenge, last.body, SLICE("one"), &sent) ||
                 !challenge_finish(&challenge, last.body, SLICE("other"), &sent));
    challenge_free(&challenge);
    buffer_free(&sent);
    return 0;
}
