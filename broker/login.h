/* Gives `upstream.proxy_login` to the connector, and no other secret. See ipc/connect.h. */
#pragma once

#include "broker/secret_cache.h"

/* One for each policy context. Only the first worker's are used. {0} has no channel. */
struct login_server {
    struct watch channel;
    struct secret_cache_wait fresh;
};

/* Takes the descriptor, in place of any earlier one. */
void login_server_attach(struct policy_context *context, int channel);
void login_server_detach(struct login_server *server);
