#include "policy/ticket/verifier.h"

#include <stdlib.h>

#include "lib/base/reader.h"

#define NOT_SIGNED "the ticket is not signed by a key that this proxy accepts"

void verifier_encode(const struct ticket_keys *keys, struct slice revocations,
                     struct buffer *output)
{
    size_t begun = buffer_begin_string(output);
    for (size_t i = 0; i < keys->count; i++)
        ticket_key_write(&keys->each[i], output);
    buffer_end_string(output, begun);
    buffer_put_string(output, revocations);
}

struct verifier *verifier_decode(struct slice encoded, struct error *error)
{
    struct reader reader = reader_of(encoded);
    struct slice keys = reader_string(&reader);
    struct slice revocations = reader_string(&reader);
    REQUIRE(reader_done(&reader));

    struct verifier *verifier = verifier_hold(allocate(sizeof *verifier));
    if (ticket_keys_parse(keys, &verifier->keys, error) &&
        revocations_parse(revocations, &verifier->revocations, error))
        return verifier;
    verifier_release(verifier);
    return NULL;
}

struct verifier *verifier_hold(struct verifier *verifier)
{
    if (verifier)
        atomic_fetch_add(&verifier->references, 1);
    return verifier;
}

void verifier_release(struct verifier *verifier)
{
    if (!verifier || atomic_fetch_sub(&verifier->references, 1) > 1)
        return;
    revocations_free(&verifier->revocations);
    free(verifier);
}

const char *verifier_authenticate(const struct verifier *verifier, struct slice text,
                                  struct signed_ticket *result)
{
    if (!ticket_parse(text, &result->ticket))
        return "the proxy password is not a whole ticket";
    for (size_t i = 0; i < verifier->keys.count; i++) {
        result->signer = verifier->keys.each[i];
        if (ticket_is_signed_by(text, &result->signer))
            return NULL;
    }
    return NOT_SIGNED;
}

const char *verifier_judge(const struct verifier *verifier, const struct signed_ticket *checked,
                           uint64_t now)
{
    if (!ticket_keys_have(&verifier->keys, &checked->signer))
        return NOT_SIGNED;
    if (revocations_cover(&verifier->revocations, &checked->ticket))
        return "the ticket has been revoked";
    return now < checked->ticket.expires ? NULL : "the ticket has expired";
}
