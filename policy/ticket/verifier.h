/*
 * All that it takes to judge tickets: public keys and revocations. No I/O. A verifier never changes
 * once it is made, so threads share it; a reload makes another.
 */
#pragma once

#include <stdatomic.h>

#include "policy/ticket/revocations.h"

struct verifier {
    struct ticket_keys keys;
    struct revocations revocations;
    atomic_size_t references;
};

/* A ticket whose signature has been checked. */
struct signed_ticket {
    struct ticket ticket;
    struct ticket_key signer;
};

/* The form in which the supervisor gives one to a child process. `revocations` is the list's text.
 */
void verifier_encode(const struct ticket_keys *keys, struct slice revocations,
                     struct buffer *output);
/* The caller has the one reference. */
MUST_CHECK struct verifier *verifier_decode(struct slice encoded, struct error *error);
/* Both take null. */
struct verifier *verifier_hold(struct verifier *verifier);
void verifier_release(struct verifier *verifier);

/*
 * Each gives null, or else a fixed clause that says what is wrong. The first is slow, and its
 * result can be kept. The second is quick, and must be asked at each use.
 */
const char *verifier_authenticate(const struct verifier *verifier, struct slice text,
                                  struct signed_ticket *result);
const char *verifier_judge(const struct verifier *verifier, const struct signed_ticket *checked,
                           uint64_t now);
