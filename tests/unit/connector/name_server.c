#include "tests/unit/connector/name_server.h"

#include <arpa/nameser.h>
#include <netinet/in.h>
#include <unistd.h>

#include "lib/base/reader.h"
#include "lib/net/socket.h"

enum {
    POINTER = 0xc000,
    RECURSIVE_REPLY = 0x8180,
    TRUNCATED = 0x0200,
};

static const struct zone_entry *read_name(const struct name_server *server, struct reader *reader)
{
    struct buffer name = {0};
    for (uint8_t length = 0; (length = reader_u8(reader));) {
        buffer_append(&name, buffer_length(&name) ? SLICE(".") : SLICE(""));
        buffer_append(&name, reader_bytes(reader, length));
    }
    const struct zone_entry *entry = server->zone;
    while (entry->name && !slice_equal_fold(buffer_slice(&name), slice_of(entry->name)))
        entry++;
    buffer_free(&name);
    return entry;
}

static void put_record(struct buffer *records, size_t owner, uint16_t type, uint32_t ttl,
                       struct slice data)
{
    buffer_put_u16(records, (uint16_t)(POINTER | owner));
    buffer_put_u16(records, type);
    buffer_put_u16(records, ns_c_in);
    buffer_put_u32(records, ttl);
    buffer_put_u16(records, (uint16_t)data.length);
    buffer_append(records, data);
}

/* `offset` is where the records will start in the message. Gives their number. */
static uint16_t put_records(struct buffer *records, const struct zone_entry *entry, uint16_t type,
                            size_t offset)
{
    uint16_t count = 0;
    size_t owner = NS_HFIXEDSZ;
    if (entry->aliased) {
        put_record(records, owner, ns_t_cname, entry->alias_ttl, SLICE("\6target\4test\0"));
        owner = offset + 2 + NS_RRFIXEDSZ;
        count++;
    }
    for (struct slice rest = slice_of(entry->addresses), text; slice_next(&rest, ' ', &text);) {
        struct address address;
        REQUIRE(address_parse(text, &address));
        if ((address.family == ADDRESS_IPV4) != (type == ns_t_a))
            continue;
        put_record(records, owner, type, entry->ttl,
                   slice_bytes(address.bytes, type == ns_t_a ? 4 : 16));
        count++;
    }
    return count;
}

static void answer(struct name_server *server, struct slice query, bool is_udp,
                   struct buffer *reply)
{
    struct reader reader = reader_of(slice_drop(query, NS_HFIXEDSZ));
    const struct zone_entry *entry = read_name(server, &reader);
    uint16_t type = reader_u16(&reader);
    REQUIRE(reader_u16(&reader) == ns_c_in);
    struct slice head = slice_take(query, query.length - reader.rest.length);
    server->questions++;
    server->misses += !entry->name;
    if (type == ns_t_a ? server->ignores_ipv4 : server->ignores_ipv6)
        return;

    struct buffer records = {0};
    bool truncate = entry->truncated && is_udp;
    uint16_t count = truncate ? 0 : put_records(&records, entry, type, head.length);
    int code = entry->fails ? ns_r_servfail : entry->name ? ns_r_noerror : ns_r_nxdomain;
    buffer_append(reply, slice_take(head, 2));
    buffer_put_u16(reply, (uint16_t)(RECURSIVE_REPLY | (truncate ? TRUNCATED : 0) | code));
    buffer_put_u16(reply, 1);
    buffer_put_u16(reply, count);
    buffer_put_u32(reply, 0);
    buffer_append(reply, slice_drop(head, NS_HFIXEDSZ));
    buffer_append(reply, slice_take(buffer_slice(&records), entry->garbled ? 7 : SIZE_MAX));
    buffer_free(&records);
}

static void on_datagram(struct watch *watch)
{
    char query[NS_PACKETSZ];
    struct sockaddr_storage client;
    socklen_t length = sizeof client;
    int descriptor = watch_descriptor(watch);
    ssize_t count =
        recvfrom(descriptor, query, sizeof query, 0, (struct sockaddr *)&client, &length);
    REQUIRE(count > 0);
    struct buffer reply = {0};
    answer(CONTAINER_OF(watch, struct name_server, datagrams), slice_bytes(query, (size_t)count),
           true, &reply);
    if (reply.end)
        REQUIRE(sendto(descriptor, reply.data, reply.end, 0, (struct sockaddr *)&client, length) >
                0);
    buffer_free(&reply);
}

static void close_watched(struct watch *watch)
{
    if (!watch->started)
        return;
    watch_stop(watch);
    close(watch_descriptor(watch));
}

static void on_stream(struct watch *watch)
{
    int descriptor = watch_descriptor(watch);
    uint16_t prefix = 0;
    if (recv(descriptor, &prefix, sizeof prefix, MSG_WAITALL) != sizeof prefix) {
        close_watched(watch);
        return;
    }
    char query[NS_PACKETSZ];
    size_t length = ntohs(prefix);
    REQUIRE(length <= sizeof query &&
            recv(descriptor, query, length, MSG_WAITALL) == (ssize_t)length);
    struct buffer reply = {0};
    answer(CONTAINER_OF(watch, struct name_server, stream), slice_bytes(query, length), false,
           &reply);
    prefix = htons((uint16_t)reply.end);
    REQUIRE(send(descriptor, &prefix, sizeof prefix, MSG_NOSIGNAL | MSG_MORE) > 0);
    REQUIRE(send(descriptor, reply.data, reply.end, MSG_NOSIGNAL) > 0);
    buffer_free(&reply);
}

static void on_connection(struct watch *watch)
{
    struct name_server *server = CONTAINER_OF(watch, struct name_server, listener);
    int descriptor = accept4(watch_descriptor(watch), NULL, NULL, SOCK_CLOEXEC);
    REQUIRE(descriptor >= 0);
    server->connections++;
    close_watched(&server->stream);
    watch_init(&server->stream, server->loop, descriptor, WATCH_READ, on_stream);
    watch_start(&server->stream);
}

void name_server_start(struct name_server *server, struct loop *loop, const char *where,
                       const struct zone_entry *zone)
{
    *server = (struct name_server){.zone = zone, .loop = loop};
    struct error error;
    struct endpoint endpoint;
    REQUIRE(endpoint_parse(slice_of(where), 0, &endpoint, &error));
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_socket_address(&endpoint, &address);
    int udp = socket(address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int tcp = socket_listen(&endpoint, &error);
    REQUIRE(tcp >= 0 && bind(udp, (struct sockaddr *)&address, length) == 0);
    watch_init(&server->datagrams, loop, udp, WATCH_READ, on_datagram);
    watch_init(&server->listener, loop, tcp, WATCH_READ, on_connection);
    watch_start(&server->datagrams);
    watch_start(&server->listener);
}

void name_server_stop(struct name_server *server)
{
    close_watched(&server->datagrams);
    close_watched(&server->listener);
    close_watched(&server->stream);
}
