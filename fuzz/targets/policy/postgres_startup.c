/*
 * A client's first message and its password. What the server is sent for it names the user and the
 * database that were judged, once each, and asks for nothing but version 3.0.
 */
#include "fuzz/fuzz.h"
#include "policy/postgres_message.h"

static void check_rewritten(const struct postgres_startup *startup)
{
    struct buffer sent = {0};
    struct buffer notice = {0};
    struct postgres_startup again;
    postgres_write_startup(startup, &sent, &notice);
    PROPERTY(!postgres_read_startup(slice_drop(buffer_slice(&sent), 4), &again).refusal);
    PROPERTY(again.code == POSTGRES_VERSION && slice_equal(again.user, startup->user) &&
             slice_equal(again.database, startup->database));
    PROPERTY(startup->code == POSTGRES_VERSION || buffer_length(&notice));
    buffer_free(&notice);
    struct buffer resent = {0};
    postgres_write_startup(&again, &resent, &notice);
    PROPERTY(buffer_length(&notice) == 0 &&
             slice_equal(buffer_slice(&resent), buffer_slice(&sent)));
    buffer_free(&resent);
    buffer_free(&sent);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = fuzz_input(data, size);
    struct postgres_message message;
    struct postgres_message part;
    struct postgres_startup startup;
    if (postgres_read(input, true, &message) != POSTGRES_COMPLETE)
        return 0;
    PROPERTY(postgres_read(slice_take(input, message.whole.length - 1), true, &part) ==
             POSTGRES_INCOMPLETE);
    if (!postgres_read_startup(message.body, &startup).refusal && startup.user.length)
        check_rewritten(&startup);
    struct slice placeholder;
    struct slice ticket;
    if (postgres_read(slice_drop(input, message.whole.length), false, &part) == POSTGRES_COMPLETE &&
        postgres_read_password(&part, &placeholder, &ticket))
        PROPERTY(!slice_has(placeholder, ':') && !slice_has(placeholder, 0) &&
                 !slice_has(ticket, 0));
    return 0;
}
