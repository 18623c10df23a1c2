/*
 * Serves the channels on which other processes ask for connections (ipc/connect.h). It trusts none
 * of them: it judges each host and port for itself, and the dialer judges each address.
 *
 *   The proxy        gets the tunnels that a policy allows, and its hosts with no secret.
 *   The broker       gets a policy's hosts with a secret, and no others.
 *   A session        gets the one host and port that it was started for, which nobody else does.
 *   A token helper   gets one HTTPS host of its choice: a credential can name its own endpoint.
 */
#pragma once

#include "connector/approved.h"
#include "connector/policies.h"
#include "ipc/control.h"

/* Set the first two. */
struct connect_server {
    const struct host_network *network;
    const struct connector_policies *policies;
    struct approved_hosts approved;
    struct list clients;
    size_t session_count; /* among them */
};

/* These take the channel. `kind` is CHILD_PROXY or CHILD_BROKER. */
void connect_server_add_worker(struct connect_server *server, enum child_kind kind, int channel);
void connect_server_add_token_helper(struct connect_server *server, struct connector_policy *policy,
                                     int channel);
/* `text` is that of CONTROL_SESSION_CONNECTS. */
void connect_server_add_session(struct connect_server *server, const char *text, int channel);
