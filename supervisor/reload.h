/*
 * Takes the children from one set of policies to the next, or leaves them all as they were.
 * One reload runs at a time, and each request for one is answered and logged.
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
#include "supervisor/ticket_watch.h"

/* Set the first four, and call reload_init(). It lives in the supervisor. */
struct reload {
    const struct supervisor_options *options;
    struct policy_registry *registry;
    struct audit_log *log;
    struct ticket_watch *tickets;

    struct list under_way; /* those who wait for this reload */
    struct words caveats;  /* and what they will be told */
    struct list next;      /* those who came meanwhile, and share the next one */
    struct timer due;

    struct authority_files new_ca; /* it shares the policies' fate */
    bool has_new_ca;
    bool proxy_has_old_ca;
    uint32_t ca_epoch; /* how many have been adopted */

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
/* Never calls back before it returns. */
void reload_add(struct reload *reload, struct reload_wait *wait, bool may_begin);
/* When stopping: the first fails the current reload, and the second those that are queued. */
void reload_abandon(struct reload *reload);
void reload_close(struct reload *reload);

/* False for a message that is not an answer to this reload. */
MUST_CHECK bool reload_take(struct reload *reload, struct child *process,
                            const struct control_message *message);
/* Call these when the broker has spoken of a secret, and when a child process has gone. */
void reload_advance(struct reload *reload);
void reload_lose_process(struct reload *reload, const struct child *process);
