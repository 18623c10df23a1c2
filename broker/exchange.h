/* The broker's part in an exchange: judge again, wait for secrets, swap, send and scrub. */
#pragma once

#include "ipc/frame.h"

/* For the wire. Null if the opening names a sandbox or a policy that the broker does not have. */
struct http_end *broker_exchange_accept(void *worker, const struct opening *opening);
