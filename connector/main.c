/*
 * The connector: the only child that can open a socket. It resolves names, guards addresses,
 * connects, and hands the socket to whoever asked. It sees nothing of what is then sent.
 */
#include <stdlib.h>

#include "connector/server.h"
#include "connector/service_tls.h"
#include "ipc/policy_file.h"
#include "lib/base/file.h"
#include "lib/base/program.h"
#include "lib/net/resolv_conf.h"
#include "policy/upstream_proxy.h"
#include "worker/startup.h"

static struct loop *loop;
static struct host_network network;
static struct connector_policies policies;
static struct connect_server server = {.network = &network, .policies = &policies};
static int approvals = -1;

static bool stage(const struct control_message *message, struct error *error)
{
    struct policy *policy = policy_file_read(message->descriptor, error);
    if (policy)
        connector_policies_stage(&policies, message->generation, policy);
    return policy != NULL;
}

static void follow_resolv_conf(int file)
{
    struct error error;
    struct buffer text = {0};
    if (!descriptor_read_all(file, RESOLV_CONF_FILE_LIMIT, &text, &error))
        fatal("cannot read the new resolv.conf: %s", error.message);
    resolver_follow(network.resolver, buffer_slice(&text));
    buffer_free(&text);
}

static bool take(struct startup *startup, struct control_message *message, struct error *error)
{
    (void)startup;
    struct connector_policy *policy = connector_policies_find(&policies, message->generation);
    switch (message->type) {
    case CONTROL_APPROVED_HOSTS:
        approvals = control_take_descriptor(message);
        break;
    case CONTROL_POLICY:
        return stage(message, error);
    case CONTROL_KEEP:
        REQUIRE(policy);
        policy->is_kept = true;
        break;
    case CONTROL_COMMIT:
        connector_policies_commit(&policies);
        break;
    case CONTROL_PROXY_CONNECTS:
        connect_server_add_worker(&server, CHILD_PROXY, control_take_descriptor(message));
        break;
    case CONTROL_BROKER_CONNECTS:
        connect_server_add_worker(&server, CHILD_BROKER, control_take_descriptor(message));
        break;
    case CONTROL_SESSION_CONNECTS:
        connect_server_add_session(&server, message->text, control_take_descriptor(message));
        break;
    case CONTROL_TOKEN_CONNECTS:
        /* An exchange that began under a retired policy may still need a token. */
        policy = policy ? policy : table_get(&policies.in_force, slice_of(message->text));
        if (policy)
            connect_server_add_token_helper(&server, policy, control_take_descriptor(message));
        break;
    case CONTROL_PROXY_LOGIN:
        if (policy)
            login_source_attach(&policy->login, loop, control_take_descriptor(message));
        break;
    default:
        REQUIRE(message->type == CONTROL_RESOLV_CONF);
        follow_resolv_conf(message->descriptor);
    }
    return true;
}

/* Every policy has the same `upstream.dns`, so any one will do. */
static bool prepare(struct startup *startup, struct error *error)
{
    const struct connector_policy *first =
        CONTAINER_OF(policies.all.first, struct connector_policy, link);
    startup->relays_tls = upstream_proxy_is_service(first->policy->upstream_proxy);
    if (startup->relays_tls && !service_tls_prepare(first->policy, error))
        return false;
    loop = loop_new(error);
    return loop && host_network_open(&network, loop, first->policy, error);
}

int main(void)
{
    static struct startup startup = {CHILD_CONNECTOR, .take = take, .prepare = prepare};
    program_init();
    startup_begin(CHILD_CONNECTOR);
    startup_configure(&startup);
    if (approvals >= 0)
        approved_hosts_follow(&server.approved, loop, approvals);
    startup_listen(&startup, loop);
    loop_run(loop);
    return EXIT_SUCCESS;
}
