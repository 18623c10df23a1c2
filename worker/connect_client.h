/*
 * How a process that cannot connect gets its connections: from the connector (ipc/connect.h).
 *
 * While the connector restarts, requests wait, and those that it had not answered are sent again.
 */
#pragma once

#include "ipc/connect.h"
#include "lib/base/table.h"
#include "lib/net/loop.h"
#include "policy/policy.h"

struct pending_connect;

/* One for each loop. Set `loop`; the rest starts as zero. */
struct connect_client {
    struct loop *loop;
    bool is_final; /* set this if no other channel will come: requests then fail when it ends */
    struct watch readable; /* started while there is a channel */
    struct watch writable;
    struct list unsent;
    struct list sent;
    struct table by_id; /* of those sent */
    uint32_t last_id;
};

/* Takes the descriptor of a channel, in place of any earlier one. */
void connect_client_attach(struct connect_client *client, int channel);
/* Closes the channel, if there is one. */
void connect_client_detach(struct connect_client *client);

/*
 * Asks for the request's destination, method and target under this policy. Calls back once, and
 * never before it returns. The result of this call is gone from the callback on.
 */
struct pending_connect *connect_start(struct connect_client *client, const struct policy *policy,
                                      struct connect_request request, connect_callback *callback,
                                      void *context);
/* No callback follows. Takes null. */
void connect_cancel(struct pending_connect *pending);
