#include "proxy/dns_stub.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/reader.h"

enum {
    DATAGRAMS_PER_TURN = 32,
    READ_STEP = 4096,
    IDLE_MILLISECONDS = 10000,
    ACCEPT_PAUSE_MILLISECONDS = 100,
};

struct dns_stub {
    struct loop *loop;
    struct dns_zone zone;
    struct watch socket;
    struct timer accept_pause;
    struct list connections;
    struct buffer reply; /* scratch */
};

struct connection {
    struct link link;
    struct dns_stub *stub;
    struct watch readable;
    struct watch writable;
    struct timer idle;
    struct task advance;
    struct buffer input;
    struct buffer output;
    bool expired;
};

static bool answer(struct dns_stub *stub, struct slice query)
{
    buffer_clear(&stub->reply);
    return dns_zone_answer(&stub->zone, query, &stub->reply);
}

/* Every address is local in a sandbox, and a resolver only believes the one that it asked. */
static void reply_from_asked_address(struct msghdr *message)
{
    struct cmsghdr *control = CMSG_FIRSTHDR(message);
    struct in_pktinfo packet;
    if (!control || control->cmsg_level != IPPROTO_IP || control->cmsg_type != IP_PKTINFO) {
        message->msg_controllen = 0;
        return;
    }
    memcpy(&packet, CMSG_DATA(control), sizeof packet);
    packet = (struct in_pktinfo){.ipi_spec_dst = packet.ipi_addr};
    memcpy(CMSG_DATA(control), &packet, sizeof packet);
}

/* False once no datagram is waiting. */
static bool serve_datagram(struct dns_stub *stub)
{
    char query[DNS_QUERY_LIMIT];
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in_pktinfo))] = {0};
    struct sockaddr_storage client;
    struct iovec data = {query, sizeof query};
    struct msghdr message = {
        .msg_name = &client,
        .msg_namelen = sizeof client,
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    int descriptor = watch_descriptor(&stub->socket);
    ssize_t length = recvmsg(descriptor, &message, MSG_DONTWAIT);
    if (length < 0)
        return false;
    if (answer(stub, slice_bytes(query, (size_t)length))) {
        struct slice reply = buffer_slice(&stub->reply);
        data = (struct iovec){(void *)reply.data, reply.length};
        reply_from_asked_address(&message);
        /* A reply that cannot go now is lost like any datagram, and the client asks again. */
        (void)sendmsg(descriptor, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    return true;
}

static void on_datagrams(struct watch *watch)
{
    struct dns_stub *stub = CONTAINER_OF(watch, struct dns_stub, socket);
    for (int count = 0; count < DATAGRAMS_PER_TURN && serve_datagram(stub); count++)
        continue;
}

static void connection_free(struct connection *connection)
{
    list_remove(&connection->link);
    watch_stop(&connection->readable);
    watch_stop(&connection->writable);
    timer_cancel(&connection->idle);
    task_cancel(&connection->advance);
    close(watch_descriptor(&connection->readable));
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    free(connection);
}

static bool should_retry(void)
{
    return errno == EAGAIN || errno == EINTR;
}

/* RFC 7766 sections 6.2.1 and 8. Only a whole query counts as activity (section 6.2.3). */
static bool answer_queries(struct connection *connection)
{
    for (;;) {
        struct reader reader = reader_of(buffer_slice(&connection->input));
        uint16_t length = reader_u16(&reader);
        if (length > DNS_QUERY_LIMIT)
            return false;
        struct slice query = reader_bytes(&reader, length);
        if (reader.failed)
            return true;
        if (answer(connection->stub, query)) {
            struct slice reply = buffer_slice(&connection->stub->reply);
            buffer_put_u16(&connection->output, (uint16_t)reply.length);
            buffer_append(&connection->output, reply);
            timer_set(&connection->idle, IDLE_MILLISECONDS);
        }
        buffer_consume(&connection->input, sizeof length + length);
    }
}

static bool receive_queries(struct connection *connection)
{
    char *room = buffer_reserve(&connection->input, READ_STEP);
    ssize_t count = recv(watch_descriptor(&connection->readable), room, READ_STEP, 0);
    if (count <= 0)
        return count < 0 && should_retry();
    buffer_commit(&connection->input, (size_t)count);
    return answer_queries(connection);
}

static bool send_replies(struct connection *connection)
{
    struct slice replies = buffer_slice(&connection->output);
    if (replies.length == 0)
        return true;
    ssize_t count =
        send(watch_descriptor(&connection->writable), replies.data, replies.length, MSG_NOSIGNAL);
    if (count < 0)
        return should_retry();
    buffer_consume(&connection->output, (size_t)count);
    return true;
}

/* Nothing is read while replies are waiting, which bounds both buffers. */
static void advance(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, advance);
    bool is_open = !connection->expired &&
                   (buffer_length(&connection->output) > 0 || receive_queries(connection)) &&
                   send_replies(connection);
    if (!is_open) {
        watch_start(&connection->stub->socket);
        connection_free(connection);
    } else if (buffer_length(&connection->output) > 0) {
        watch_stop(&connection->readable);
        watch_start(&connection->writable);
    } else {
        watch_stop(&connection->writable);
        watch_start(&connection->readable);
    }
}

static void on_readable(struct watch *watch)
{
    struct connection *connection = CONTAINER_OF(watch, struct connection, readable);
    task_schedule(connection->stub->loop, &connection->advance);
}

static void on_writable(struct watch *watch)
{
    struct connection *connection = CONTAINER_OF(watch, struct connection, writable);
    task_schedule(connection->stub->loop, &connection->advance);
}

static void on_idle(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, idle);
    connection->expired = true;
    task_schedule(connection->stub->loop, &connection->advance);
}

static void connection_start(struct dns_stub *stub, int descriptor)
{
    struct connection *connection = allocate(sizeof *connection);
    connection->stub = stub;
    connection->advance.run = advance;
    watch_init(&connection->readable, stub->loop, descriptor, WATCH_READ, on_readable);
    watch_init(&connection->writable, stub->loop, descriptor, WATCH_WRITE, on_writable);
    timer_init(&connection->idle, stub->loop, on_idle);
    timer_set(&connection->idle, IDLE_MILLISECONDS);
    watch_start(&connection->readable);
    list_append(&stub->connections, &connection->link);
}

static void on_client(struct watch *watch)
{
    struct dns_stub *stub = CONTAINER_OF(watch, struct dns_stub, socket);
    if (stub->connections.count == DNS_CONNECTION_LIMIT) {
        watch_stop(watch); /* until a connection ends */
        return;
    }
    int descriptor = accept4(watch_descriptor(watch), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor >= 0) {
        connection_start(stub, descriptor);
    } else if (!should_retry() && errno != ECONNABORTED) {
        /* With no descriptor to spare, the listener stays readable and the loop would spin. */
        watch_stop(watch);
        timer_set(&stub->accept_pause, ACCEPT_PAUSE_MILLISECONDS);
    }
}

static void on_pause_over(struct timer *timer)
{
    watch_start(&CONTAINER_OF(timer, struct dns_stub, accept_pause)->socket);
}

static struct dns_stub *stub_new(struct loop *loop, int descriptor, const struct dns_zone *zone,
                                 void (*ready)(struct watch *watch))
{
    struct dns_stub *stub = allocate(sizeof *stub);
    stub->loop = loop;
    stub->zone = *zone;
    timer_init(&stub->accept_pause, loop, on_pause_over);
    watch_init(&stub->socket, loop, descriptor, WATCH_READ, ready);
    watch_start(&stub->socket);
    return stub;
}

struct dns_stub *dns_stub_serve_udp(struct loop *loop, int descriptor, const struct dns_zone *zone)
{
    /* This fails only on a socket that is not IP, and so has no address to choose. */
    (void)setsockopt(descriptor, IPPROTO_IP, IP_PKTINFO, &(int){1}, sizeof(int));
    return stub_new(loop, descriptor, zone, on_datagrams);
}

struct dns_stub *dns_stub_serve_tcp(struct loop *loop, int descriptor, const struct dns_zone *zone)
{
    return stub_new(loop, descriptor, zone, on_client);
}

void dns_stub_free(struct dns_stub *stub)
{
    if (!stub)
        return;
    for (struct link *link = NULL; (link = list_shift(&stub->connections));)
        connection_free(CONTAINER_OF(link, struct connection, link));
    timer_cancel(&stub->accept_pause);
    watch_stop(&stub->socket);
    close(watch_descriptor(&stub->socket));
    buffer_free(&stub->reply);
    free(stub);
}
