/*
 * Opens TCP connections to destinations: resolves the name, puts each address to the address guard,
 * and connects to exactly the addresses that pass, falling back between them (RFC 8305).
 * With `upstream.proxy`, it connects through that instead, and can guard only literal addresses.
 * A dialer belongs to one loop and one policy.
 */
#pragma once

#include "connector/surroundings.h"
#include "policy/decision.h"

struct dialer;
struct dial;

struct dial_result {
    int descriptor;         /* connected, non-blocking and now the caller's; or -1 */
    struct address address; /* connected to, or last blocked or failed; none for a chained name */
    enum refusal refusal;   /* with -1 */
    const char *detail;     /* with a refusal: a clause, valid during the callback */
    bool is_forwarding;     /* it leads to upstream.proxy itself: see dial_for_requests() */
    struct slice
        authorization; /* then: Proxy-Authorization or nothing; valid during the callback */
};

typedef void dial_callback(void *context, const struct dial_result *result);

/* A dial that cannot go on without `upstream.proxy_login`. It leaves its list if it ends. */
struct login_wait {
    struct link link;
    const struct destination *destination;
};

/* Sees to each wait, at once or later, with one of the two calls below. Lives in its owner. */
struct login_keeper {
    struct list waits;
    void (*attend)(struct login_keeper *keeper); /* one has been added */
};

/* Lets the dial go on. The login is name:password, and is copied. */
void login_wait_resume(struct login_wait *wait, struct slice login);
/* Ends the dial with a connection that was made elsewhere, or with -1, a refusal and a clause. */
void login_wait_settle(struct login_wait *wait, int descriptor, enum refusal refusal,
                       const char *detail);

/* The policy gives the private ranges and the timeout. Both arguments outlive the dialer. */
struct dialer *dialer_new(const struct surroundings *surroundings, const struct policy *policy);
/* Every dial must have ended or been cancelled. */
void dialer_free(struct dialer *dialer);
/* Before the first dial, if the policy has a login. */
void dialer_set_keeper(struct dialer *dialer, struct login_keeper *keeper);

/* Calls back once, and never before it returns. The dial is gone from the callback on. */
struct dial *dial_start(struct dialer *dialer, const struct destination *destination,
                        dial_callback *callback, void *context);
/* The same, but where upstream_proxy_forwards() says so, it stops short of the CONNECT. */
struct dial *dial_for_requests(struct dialer *dialer, const struct destination *destination,
                               dial_callback *callback, void *context);
/* The same, to `upstream.proxy` itself. The operator chose it, so the guard does not apply. */
struct dial *dial_upstream_proxy(struct dialer *dialer, dial_callback *callback, void *context);
/* No callback follows. Takes null. */
void dial_cancel(struct dial *dial);
