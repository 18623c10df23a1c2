/*
 * Opens TCP connections to destinations: resolves the name, puts each address to the address guard,
 * and connects to exactly the addresses that pass, falling back between them (RFC 8305).
 * A dialer belongs to one loop, and is made before confinement, since it reads system files.
 */
#pragma once

#include "config/decision.h"
#include "lib/net/loop.h"

struct dialer;
struct dial;

struct dial_result {
    int descriptor;         /* connected, non-blocking and now the caller's; or -1 */
    struct address address; /* connected to, or else the last one that was blocked or failed */
    enum refusal refusal;   /* address-blocked, dns-failed, connect-failed, timeout, overloaded */
    const char *detail;     /* with a refusal: a clause, valid during the callback */
};

typedef void dial_callback(void *context, const struct dial_result *result);

/* The policy gives the resolvers, the private ranges and the timeout, and outlives the dialer. */
MUST_CHECK struct dialer *dialer_new(struct loop *loop, const struct policy *policy,
                                     struct error *error);
/* Every dial must have ended or been cancelled. */
void dialer_free(struct dialer *dialer);

/* Calls back once, and never before it returns. The dial is gone from the callback on. */
struct dial *dial_start(struct dialer *dialer, const struct destination *destination,
                        dial_callback *callback, void *context);
/* No callback follows. Takes null. */
void dial_cancel(struct dial *dial);
