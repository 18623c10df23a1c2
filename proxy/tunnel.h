/*
 * A connection that is not decrypted: judged once, dialled through the address guard, spliced, and
 * recorded at its end. It is an exchange without HTTP, so draining and the audit log treat it
 * alike.
 *
 * One to the host and port of an ssh:// or postgres:// rule leads to a session process instead,
 * which asks for any approval and writes the record. A Postgres session gets the client's own
 * socket, unless we must decrypt or count its bytes.
 */
#pragma once

#include "proxy/route.h"
#include "worker/worker.h"

/* How the client asked, and so how it is told the outcome. */
enum tunnel_entrance {
    TUNNEL_TRANSPARENT, /* it believes that it is connected: a refusal is a reset */
    TUNNEL_HELLO,       /* it has sent a ClientHello: a refusal is an alert */
    TUNNEL_CONNECT,
    TUNNEL_SOCKS,
    TUNNEL_POSTGRES, /* see postgres_login.h */
};

/*
 * Takes the stream, whose unconsumed input is the first that the origin gets. The scheme is a
 * tunnel's. A `refusal` is one that the caller has found already.
 */
void tunnel_start(struct worker *worker, struct stream *client, const struct route *route,
                  enum tunnel_entrance entrance, enum refusal refusal);
