/* An instance's end of its control socket. While nobody is connected, it wakes nothing up. */
#pragma once

#include "supervisor/supervisor.h"

struct control_server;

/* The supervisor and its options outlive the server. Null after reporting what is lost without it.
 */
struct control_server *control_server_start(struct loop *loop, struct supervisor *supervisor,
                                            const struct supervisor_options *options);

/* Removes the socket and drops its clients. Takes null. */
void control_server_stop(struct control_server *server);
