/*
 * Sends the ticket keys and revocations to the proxy and the broker when the files change. This is
 * separate from a reload, so a bad policy, secret or certificate cannot delay a revocation. The
 * list is read every second, which also works through a swapped link and on a network file system.
 *
 * If a file is bad, its last good contents stay in force. A child that does not confirm a change in
 * time is killed, and restarts with the change.
 */
#pragma once

#include "policy/ticket/key.h"
#include "supervisor/child.h"
#include "supervisor/supervisor.h"

/* Set `options`, `sessions` and each `child`, and call ticket_watch_open(). It lives in the
 * supervisor. */
struct ticket_watch {
    const struct supervisor_options *options;
    struct ticket_watch_process {
        struct child *child;
        unsigned unconfirmed; /* changes that it has been sent */
        struct timer deadline;
    } processes[2];
    struct sessions *sessions; /* they are told too, but the proxy is what cuts them off */

    struct ticket_keys keys;
    struct buffer revocations;
    int file;             /* those two, for CONTROL_VERIFIER; -1 without tickets */
    struct error problem; /* of the list, as last reported; or empty */
    struct list waits;
    struct timer next_look;
    struct timer answer;
};

/* Reads the files, if tickets are in use. Close it in any case. */
MUST_CHECK bool ticket_watch_open(struct ticket_watch *watch, struct loop *loop,
                                  struct error *error);
/* Once the proxy and the broker have gone. */
void ticket_watch_close(struct ticket_watch *watch);

/* Reads the keys and the list. Each takes effect if it is good, even if the other is not. */
MUST_CHECK bool ticket_watch_read_all(struct ticket_watch *watch, struct error *error);
/* As supervisor_read_revocations(). */
MUST_CHECK bool ticket_watch_await_list(struct ticket_watch *watch, struct reload_wait *wait,
                                        struct error *error);

/* False for a message that is not an answer to a change. */
MUST_CHECK bool ticket_watch_take(struct ticket_watch *watch, const struct child *child,
                                  const struct control_message *message);
void ticket_watch_lose_process(struct ticket_watch *watch, const struct child *child);
