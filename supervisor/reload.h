/*
 * Takes the children from one set of policies to the next, or leaves them all as they were.
 *
 * All first decode the new policies, the broker loads their secrets, and the CA process loads any
 * new CA. Only then do they put them in force, one at a time, in the order of `enum child_kind`. In
 * between, a request that the proxy has judged by an old policy passes the broker and the connector
 * only if the new one allows it too.
 *
 * The proxy may be compromised, and so has no veto: if it does not take what the others have taken,
 * it is killed, and starts again with the new policies.
 */
#pragma once

#include "supervisor/policy_registry.h"
#include "supervisor/rotation.h"

/* Set the first three, and call reload_init(). It lives in the supervisor. */
struct reload {
    struct policy_registry *registry;
    /* `problem` is null if the new policies are in force. */
    void (*done)(struct reload *reload, const struct error *problem);
    struct rotation rotation; /* a CA that it has been proposed shares the policies' fate */

    enum {
        RELOAD_IDLE,
        RELOAD_STAGING,
        RELOAD_COMMITTING,
    } state;
    enum child_kind next_to_commit;
    bool awaits[CHILD_KIND_COUNT];
    bool proxy_has_refused;
    bool has_failed;
    struct error failure;
    struct timer deadline;
};

void reload_init(struct reload *reload);
/* Every child must be ready, and no reload under way. `done` follows, perhaps before
 * it returns. */
void reload_begin(struct reload *reload, struct policy_set *set);
/* Ends one that is under way, for a supervisor that is stopping. No callback follows. */
void reload_abandon(struct reload *reload);

/* False for a message that is not an answer to this reload. */
MUST_CHECK bool reload_take(struct reload *reload, struct child *process,
                            const struct control_message *message);
/* Call these when the broker has spoken of a secret, and when a child process has gone. */
void reload_advance(struct reload *reload);
void reload_lose_process(struct reload *reload, const struct child *process);
