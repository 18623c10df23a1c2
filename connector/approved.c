#include "connector/approved.h"

#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/base/packet.h"

enum {
    LIFETIME = 2 * 60 * 1000, /* milliseconds; a request may dial again after a failure */
    HOST_COUNT_LIMIT = 1024,
};

struct approved_host {
    struct link link;
    char *policy;
    struct destination destination;
    uint64_t expires;
};

static void forget(struct approved_host *host)
{
    list_remove(&host->link);
    free(host->policy);
    free(host);
}

/* Null if there is none. Forgets those that have expired. */
static struct approved_host *find(struct approved_hosts *hosts, struct slice policy,
                                  const struct destination *destination)
{
    uint64_t now = clock_now();
    LIST_EACH (link, &hosts->each) {
        struct approved_host *host = CONTAINER_OF(link, struct approved_host, link);
        if (host->expires <= now)
            forget(host);
        else if (slice_is(policy, host->policy) &&
                 destination_equal(&host->destination, destination))
            return host;
    }
    return NULL;
}

static void add(struct approved_hosts *hosts, const struct connect_request *approved)
{
    struct approved_host *host = find(hosts, approved->policy, &approved->destination);
    if (host)
        forget(host);
    if (hosts->each.count == HOST_COUNT_LIMIT)
        forget(CONTAINER_OF(list_shift(&hosts->each), struct approved_host, link));
    host = allocate(sizeof *host);
    host->policy = format_string("%.*s", SLICE_PRINT(approved->policy));
    host->destination = approved->destination;
    host->expires = clock_now() + LIFETIME;
    list_append(&hosts->each, &host->link);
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
    return find(hosts, policy, destination) != NULL;
}
