/* A ticket has one spelling and cannot be forged, and a list of revocations can be added to. */
#include "fuzz/fuzz.h"
#include "policy/ticket/revocations.h"

/* Of the signature, with any of the body's bits that share its first digit. */
enum {
    SIGNATURE_DIGITS = 87,
};

static void check_ticket(struct slice text, const struct ticket *ticket)
{
    struct ticket_secret_key secret;
    struct ticket_key key;
    static const uint8_t seed[crypto_sign_SEEDBYTES] = {1};
    PROPERTY(crypto_sign_seed_keypair(key.bytes, secret.bytes, seed) == 0);

    struct buffer output = {0};
    ticket_sign(ticket, &secret, &output);
    struct slice again = buffer_slice(&output);
    PROPERTY(again.length == text.length && text.length <= TICKET_TEXT_LIMIT);
    PROPERTY(slice_starts_with(text, slice_take(again, again.length - SIGNATURE_DIGITS)));
    PROPERTY(ticket_search(text) == 0 && ticket_is_signed_by(again, &key));
    PROPERTY(ticket_is_signed_by(text, &key) == slice_equal(text, again));
    buffer_free(&output);
}

static void check_addition(struct slice text, const struct revocations *before)
{
    static const struct ticket ticket = {"0123456789abcdef", 5, 6, "policy", "holder"};
    struct buffer longer = {0};
    buffer_append(&longer, slice_take(text, before->end));
    revocations_write_holder(ticket.holder, ticket.issued, &longer);
    buffer_append(&longer, slice_drop(text, before->end));

    struct error error;
    struct revocations after = {0};
    PROPERTY(revocations_parse(buffer_slice(&longer), &after, &error));
    PROPERTY(revocations_cover(&after, &ticket) && after.ids.count == before->ids.count);
    revocations_free(&after);

    struct revocations cut = {0};
    PROPERTY(!revocations_parse(slice_take(text, before->end), &cut, &error));
    revocations_free(&cut);
    buffer_free(&longer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = fuzz_input(data, size);
    struct error error;
    struct ticket ticket;
    if (ticket_parse(text, &ticket))
        check_ticket(text, &ticket);

    struct revocations revocations = {0};
    if (revocations_parse(text, &revocations, &error))
        check_addition(text, &revocations);
    revocations_free(&revocations);

    struct ticket_keys keys = {0};
    if (ticket_keys_parse(text, &keys, &error))
        PROPERTY(keys.count > 0 && ticket_keys_have(&keys, &keys.each[keys.count - 1]));
    return 0;
}
