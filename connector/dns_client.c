#include "connector/dns_client.h"

/* What replaces the calls used here is missing from c-ares 1.18. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/net/socket.h"

enum {
    FIRST_WAIT = 1000, /* milliseconds; c-ares doubles it with each round of the servers */
    ROUNDS = 3,
};

struct dns_client {
    struct loop *loop;
    ares_channel channel;
    struct list sockets;
    struct timer retry;
};

/* A socket that c-ares owns. */
struct dns_socket {
    struct link link;
    struct dns_client *client;
    struct watch reading;
    struct watch writing;
    struct task release;
};

static void schedule_retry(struct dns_client *client)
{
    struct timeval wait;
    if (ares_timeout(client->channel, NULL, &wait))
        timer_set(&client->retry, (uint64_t)wait.tv_sec * 1000 + (uint64_t)wait.tv_usec / 1000 + 1);
    else
        timer_cancel(&client->retry);
}

static void process(struct dns_client *client, ares_socket_t readable, ares_socket_t writable)
{
    ares_process_fd(client->channel, readable, writable);
    schedule_retry(client);
}

static void on_retry(struct timer *timer)
{
    process(CONTAINER_OF(timer, struct dns_client, retry), ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

static void on_readable(struct watch *watch)
{
    struct dns_socket *entry = CONTAINER_OF(watch, struct dns_socket, reading);
    process(entry->client, watch_descriptor(watch), ARES_SOCKET_BAD);
}

static void on_writable(struct watch *watch)
{
    struct dns_socket *entry = CONTAINER_OF(watch, struct dns_socket, writing);
    process(entry->client, ARES_SOCKET_BAD, watch_descriptor(watch));
}

static void release_socket(struct task *task)
{
    free(CONTAINER_OF(task, struct dns_socket, release));
}

static struct dns_socket *find_or_add_socket(struct dns_client *client, int descriptor)
{
    LIST_EACH (link, &client->sockets) {
        struct dns_socket *entry = CONTAINER_OF(link, struct dns_socket, link);
        if (watch_descriptor(&entry->reading) == descriptor)
            return entry;
    }
    struct dns_socket *entry = allocate(sizeof *entry);
    entry->client = client;
    entry->release.run = release_socket;
    watch_init(&entry->reading, client->loop, descriptor, WATCH_READ, on_readable);
    watch_init(&entry->writing, client->loop, descriptor, WATCH_WRITE, on_writable);
    list_append(&client->sockets, &entry->link);
    return entry;
}

static void on_socket_state(void *context, ares_socket_t descriptor, int reading, int writing)
{
    struct dns_client *client = context;
    struct dns_socket *entry = find_or_add_socket(client, descriptor);
    (reading ? watch_start : watch_stop)(&entry->reading);
    (writing ? watch_start : watch_stop)(&entry->writing);
    if (!reading && !writing) {
        list_remove(&entry->link);
        task_schedule(client->loop, &entry->release);
    }
}

/* What is set here takes precedence over LOCALDOMAIN and RES_OPTIONS. Newer c-ares obeys use-vc. */
static int open_channel(struct dns_client *client)
{
    char dns_only[] = "b";
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
        .timeout = FIRST_WAIT,
        .tries = ROUNDS,
        .ndots = 1,
        .lookups = dns_only,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = client,
    };
    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_NDOTS |
                ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_NOROTATE | ARES_OPT_SOCK_STATE_CB;
#ifdef ARES_OPT_QUERY_CACHE
    given |= ARES_OPT_QUERY_CACHE; /* with a lifetime of 0, which turns it off */
#endif
    return ares_init_options(&client->channel, &options, given);
}

static int set_servers(ares_channel channel, const struct endpoint *servers, size_t count)
{
    struct ares_addr_port_node *nodes = allocate(count * sizeof *nodes);
    for (size_t i = 0; i < count; i++) {
        nodes[i].next = i + 1 < count ? &nodes[i + 1] : NULL;
        nodes[i].family = servers[i].address.family == ADDRESS_IPV4 ? AF_INET : AF_INET6;
        memcpy(&nodes[i].addr, servers[i].address.bytes, sizeof servers[i].address.bytes);
        nodes[i].udp_port = servers[i].port;
        nodes[i].tcp_port = servers[i].port;
    }
    int status = ares_set_servers_ports(channel, nodes);
    free(nodes);
    return status;
}

/* ares_library_init() is left out: only Windows needs it, and it is not safe among threads. */
struct dns_client *dns_client_new(struct loop *loop, const struct policy *policy,
                                  struct error *error)
{
    struct dns_client *client = allocate(sizeof *client);
    client->loop = loop;
    timer_init(&client->retry, loop, on_retry);
    int status = open_channel(client);
    if (status == ARES_SUCCESS && policy->dns_count)
        status = set_servers(client->channel, policy->dns, policy->dns_count);
    if (status == ARES_SUCCESS)
        return client;
    error_format(error, "cannot set up the resolver: %s", ares_strerror(status));
    dns_client_free(client);
    return NULL;
}

void dns_client_free(struct dns_client *client)
{
    if (!client)
        return;
    if (client->channel)
        ares_destroy(client->channel);
    REQUIRE(!client->sockets.first);
    timer_cancel(&client->retry);
    free(client);
}

void dns_client_set_servers(struct dns_client *client, const struct endpoint *servers, size_t count)
{
    /* c-ares 1.18 keeps its servers while a query is open. After that only memory can be short. */
    ares_cancel(client->channel);
    REQUIRE(set_servers(client->channel, servers, count) == ARES_SUCCESS);
    schedule_retry(client);
}

/* c-ares has already lowered `ttl` to that of the shortest-lived alias. */
static void add_record(struct dns_reply *reply, enum address_family family, const void *bytes,
                       int ttl)
{
    struct address address = {.family = family};
    memcpy(address.bytes, bytes, family == ADDRESS_IPV4 ? 4 : 16);
    address_set_add(&reply->addresses, &address);
    /* RFC 2181 section 8: a TTL with its top bit set counts as 0. Newer c-ares gives INT_MAX. */
    reply->ttl = (uint32_t)size_min(reply->ttl, ttl < 0 || ttl == INT_MAX ? 0 : (size_t)ttl);
}

static int parse_reply(enum address_family family, const unsigned char *message, int length,
                       struct dns_reply *reply)
{
    struct ares_addrttl ipv4[FAMILY_ADDRESS_LIMIT];
    struct ares_addr6ttl ipv6[FAMILY_ADDRESS_LIMIT];
    int count = FAMILY_ADDRESS_LIMIT;
    int status = family == ADDRESS_IPV4
                     ? ares_parse_a_reply(message, length, NULL, ipv4, &count)
                     : ares_parse_aaaa_reply(message, length, NULL, ipv6, &count);
    for (int i = 0; status == ARES_SUCCESS && i < count; i++) {
        if (family == ADDRESS_IPV4)
            add_record(reply, family, &ipv4[i].ipaddr, ipv4[i].ttl);
        else
            add_record(reply, family, &ipv6[i].ip6addr, ipv6[i].ttl);
    }
    return status;
}

/* c-ares reports a socket that it could not open as a server that it could not reach. */
static bool is_out_of_sockets(void)
{
    int descriptor = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return socket_error_is_shortage(errno);
    close(descriptor);
    return false;
}

static enum dns_status translate_status(int status)
{
    switch (status) {
    case ARES_SUCCESS:
    case ARES_ENODATA:
        return DNS_ANSWERED;
    case ARES_ENOTFOUND:
        return DNS_NO_SUCH_NAME;
    case ARES_ETIMEOUT:
        return DNS_SILENT;
    case ARES_ECANCELLED:
        return DNS_INTERRUPTED;
    case ARES_ECONNREFUSED:
        return is_out_of_sockets() ? DNS_OVERLOADED : DNS_FAILED;
    default:
        return DNS_FAILED;
    }
}

static void on_reply(void *context, int status, int timeouts, unsigned char *message, int length)
{
    (void)timeouts;
    struct dns_question *question = context;
    struct dns_reply reply = {.ttl = UINT32_MAX};
    if (status == ARES_SUCCESS)
        status = parse_reply(question->family, message, length, &reply);
    reply.status = translate_status(status);
    question->replied(question, &reply);
}

void dns_client_ask(struct dns_client *client, const char *name, struct dns_question *question)
{
    int type = question->family == ADDRESS_IPV4 ? ns_t_a : ns_t_aaaa;
    ares_query(client->channel, name, ns_c_in, type, on_reply, question);
    schedule_retry(client);
}
