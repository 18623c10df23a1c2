/* An instance's end of its control socket. While nobody is connected, it wakes nothing up. */
#pragma once

#include "supervisor/supervisor.h"

struct control_server;

/* The supervisor and the name outlive the server. The message of a failure says what is lost. */
MUST_CHECK struct control_server *control_server_start(struct loop *loop,
                                                       struct supervisor *supervisor,
                                                       const char *sandbox, struct error *error);

/* Removes the socket and drops its clients. Takes null. */
void control_server_stop(struct control_server *server);
