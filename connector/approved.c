#include "connector/approved.h"

#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/base/packet.h"

enum {
    LIFETIME = 2 * 60 * 1000, /* milliseconds; a request may dial again after a failure */
    HOST_COUNT_LIMIT = 1024,
};

struct approved_host {
    char *policy;
    struct destination destination;
    uint64_t expires;
};

/* Null if there is none. It may have expired. */
static struct approved_host *find(const struct approved_hosts *hosts, struct slice policy,
                                  const struct destination *destination)
{
    for (size_t i = 0; i < hosts->count; i++) {
        struct approved_host *host = &hosts->each[i];
        if (slice_is(policy, host->policy) && destination_equal(&host->destination, destination))
            return host;
    }
    return NULL;
}

/* A new entry, or at the limit the oldest. */
static struct approved_host *make_room(struct approved_hosts *hosts)
{
    if (hosts->count < HOST_COUNT_LIMIT) {
        hosts->each = resize_array(hosts->each, hosts->count + 1, sizeof *hosts->each);
        hosts->each[hosts->count] = (struct approved_host){0};
        return &hosts->each[hosts->count++];
    }
    struct approved_host *oldest = hosts->each;
    for (size_t i = 1; i < hosts->count; i++)
        oldest = hosts->each[i].expires < oldest->expires ? &hosts->each[i] : oldest;
    return oldest;
}

static void add(struct approved_hosts *hosts, const struct connect_request *approved)
{
    struct approved_host *host = find(hosts, approved->policy, &approved->destination);
    host = host ? host : make_room(hosts);
    free(host->policy);
    host->policy = format_string("%.*s", SLICE_PRINT(approved->policy));
    host->destination = approved->destination;
    host->expires = clock_now() + LIFETIME;
}

static void read_channel(struct watch *watch)
{
    static char space[CONNECT_REQUEST_LIMIT];
    struct approved_hosts *hosts = CONTAINER_OF(watch, struct approved_hosts, channel);
    struct packet packet;
    enum packet_result result;
    while ((result = packet_receive(watch_descriptor(watch), false, space, sizeof space,
                                    &packet)) == PACKET_RECEIVED) {
        struct connect_request approved;
        descriptor_close(&packet.descriptor);
        if (connect_request_decode(packet.bytes, &approved))
            add(hosts, &approved);
    }
    if (result == PACKET_ENDED) {
        watch_close(watch);
        hosts->has_channel = false;
    }
}

void approved_hosts_follow(struct approved_hosts *hosts, struct loop *loop, int channel)
{
    REQUIRE(!hosts->has_channel);
    hosts->has_channel = true;
    watch_init(&hosts->channel, loop, channel, WATCH_READ, read_channel);
    watch_start(&hosts->channel);
}

bool approved_hosts_have(struct approved_hosts *hosts, struct slice policy,
                         const struct destination *destination)
{
    /* The supervisor writes here before it tells the worker, but the loop may wake for either. */
    if (hosts->has_channel)
        read_channel(&hosts->channel);
    const struct approved_host *host = find(hosts, policy, destination);
    return host && host->expires > clock_now();
}
