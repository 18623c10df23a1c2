#include "supervisor/channels.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>

/* Each worker of the client has one of each. */
static const struct channel {
    enum child_kind client;
    enum child_kind server;
    enum control_type message;
    int socket_type;
} channels[] = {
    {CHILD_PROXY, CHILD_BROKER, CONTROL_WIRE, SOCK_STREAM},
    {CHILD_PROXY, CHILD_CA, CONTROL_CERTIFICATES, SOCK_SEQPACKET},
    {CHILD_PROXY, CHILD_CONNECTOR, CONTROL_PROXY_CONNECTS, SOCK_SEQPACKET},
    {CHILD_BROKER, CHILD_CONNECTOR, CONTROL_BROKER_CONNECTS, SOCK_SEQPACKET},
};

static bool is_new_pair(const struct child *child, const struct child *one,
                        const struct child *other)
{
    return (child == one || child == other) && one->is_ready && other->is_ready;
}

/* The ids of a wire's exchanges start from our number, so the proxy has no say in the broker's. */
static bool share(const struct channel *channel, struct child *const *children, uint32_t worker,
                  struct error *error)
{
    uint64_t first_id = 0;
    randombytes_buf(&first_id, sizeof first_id);
    char *text = channel->message == CONTROL_WIRE ? format_string("%" PRIu64, first_id) : NULL;
    bool ok = children_share_pair(children[channel->client], children[channel->server], 0,
                                  channel->message, worker, text, channel->socket_type, error);
    free(text);
    return ok;
}

bool channels_join(struct policy_registry *registry, const struct child *child, unsigned workers,
                   struct error *error)
{
    struct child *const *children = registry->children;
    if (is_new_pair(child, children[CHILD_CONNECTOR], children[CHILD_BROKER]) &&
        !policy_registry_share_logins(registry, SELECT_IN_FORCE, error))
        return false;
    for (const struct channel *each = channels; each < channels + COUNT_OF(channels); each++) {
        bool is_new = is_new_pair(child, children[each->client], children[each->server]);
        for (uint32_t worker = 0; is_new && worker < workers; worker++) {
            if (!share(each, children, worker, error))
                return false;
        }
    }
    return true;
}
