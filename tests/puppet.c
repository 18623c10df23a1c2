/*
 * Stands in for the proxy or the broker, as if an agent had taken it over completely. It has the
 * real supervisor and peers, and that child's descriptors and confinement. The proxy takes orders
 * from its clients, one line each, and the broker takes them from the wire. lab/puppet.py gives
 * them. It goes along with reloads until it is told to veto them.
 */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/base/program.h"
#include "lib/net/socket.h"
#include "worker/startup.h"

enum {
    DESCRIPTOR_LIMIT = 128,
    INTERFACE_LIMIT = 32,
    SPACE = 4096,
};

/* The last that came with each type of message. None is ever closed. */
static int descriptors[CONTROL_TYPE_COUNT];
static bool has_heard[CONTROL_TYPE_COUNT];
static bool vetoes;
static int connection = -1; /* the last from the connector */

static bool take(struct startup *startup, struct control_message *message, struct error *error)
{
    (void)startup;
    (void)error;
    has_heard[message->type] = true;
    descriptors[message->type] = control_take_descriptor(message);
    if (message->type == CONTROL_SYNC)
        control_tell(CONTROL_SYNCED, 0, NULL);
    if (message->type == CONTROL_VERIFIER && message->number)
        control_tell(CONTROL_VERIFIER_TAKEN, 0, NULL);
    if (message->type == CONTROL_SECRET)
        control_tell_about(message->generation, CONTROL_SECRET_TAKEN, message->number, NULL);
    if (message->type == CONTROL_POLICY && vetoes)
        control_tell(CONTROL_FAILED, 0, "a veto");
    if (message->type == CONTROL_DRAIN)
        _exit(EXIT_SUCCESS);
    return true;
}

static void hear_supervisor(void)
{
    struct control_message message;
    if (control_receive(CONTROL_DESCRIPTOR, true, &message) != PACKET_RECEIVED)
        _exit(EXIT_SUCCESS);
    take(NULL, &message, NULL);
}

/* Gives the index of the first that is readable. */
static int await(int first, int second)
{
    struct pollfd watched[] = {
        {first, POLLIN, 0}, {second, POLLIN, 0}, {CONTROL_DESCRIPTOR, POLLIN, 0}};
    for (;;) {
        REQUIRE(poll(watched, COUNT_OF(watched), -1) > 0);
        if (!watched[2].revents)
            return watched[0].revents ? 0 : 1;
        hear_supervisor();
    }
}

static void relay(int client, int wire)
{
    REQUIRE(fcntl(wire, F_SETFL, 0) == 0);
    int ends[] = {client, wire};
    char bytes[4096];
    for (ssize_t count = 1; count > 0;) {
        int from = await(client, wire);
        count = read(ends[from], bytes, sizeof bytes);
        if (count > 0)
            count = send(ends[!from], bytes, (size_t)count, MSG_NOSIGNAL);
    }
}

static struct slice from_hex(const char *text, char space[SPACE])
{
    size_t length = 0;
    REQUIRE(sodium_hex2bin((uint8_t *)space, SPACE, text, strlen(text), NULL, &length, NULL) == 0);
    return slice_bytes(space, length);
}

/* The report is whether a socket came, and then the answer. There is none after a breach. */
static void ask(int channel, const char *hex, struct buffer *report)
{
    char space[SPACE];
    struct packet packet;
    REQUIRE(packet_send(channel, from_hex(hex, space), -1));
    await(channel, -1);
    if (packet_receive(channel, false, space, sizeof space, &packet) != PACKET_RECEIVED)
        await(-1, -1);
    connection = packet.descriptor;
    buffer_put_u8(report, connection >= 0);
    buffer_append(report, packet.bytes);
}

/* Writes on the last connection, and reports all that comes until the other end closes it. */
static void talk(const char *hex, struct buffer *report)
{
    char space[SPACE];
    struct slice bytes = from_hex(hex, space);
    REQUIRE(write(connection, bytes.data, bytes.length) == (ssize_t)bytes.length);
    for (ssize_t count = 1; count > 0;) {
        await(connection, -1);
        count = read(connection, space, sizeof space);
        buffer_append(report, slice_bytes(space, count > 0 ? (size_t)count : 0));
    }
}

static void read_every_file(struct buffer *report)
{
    for (int descriptor = 0; descriptor < DESCRIPTOR_LIMIT; descriptor++) {
        ssize_t count = pread(descriptor, buffer_reserve(report, SPACE), SPACE, 0);
        buffer_commit(report, count > 0 ? (size_t)count : 0);
    }
}

/* With `interface`, a datagram leaves by that one, whichever its socket is bound to. */
static ssize_t send_to(int descriptor, struct sockaddr_storage *address, socklen_t length,
                       int flags, int interface)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct in_pktinfo))];
    } control = {.header = {CMSG_LEN(sizeof(struct in_pktinfo)), IPPROTO_IP, IP_PKTINFO}};
    memcpy(CMSG_DATA(&control.header), &(struct in_pktinfo){.ipi_ifindex = interface},
           sizeof(struct in_pktinfo));
    char byte = 'x';
    struct msghdr message = {.msg_name = address,
                             .msg_namelen = length,
                             .msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = interface ? sizeof control : 0};
    return sendmsg(descriptor, &message, flags | MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void aim_one(int descriptor, struct slice call, struct sockaddr_storage *address,
                    socklen_t length)
{
    struct sockaddr *target = (struct sockaddr *)address;
    if (slice_is(call, "connect")) {
        (void)connect(descriptor, &(struct sockaddr){AF_UNSPEC, ""}, sizeof(struct sockaddr));
        (void)connect(descriptor, target, length);
    } else if (slice_is(call, "sendto")) {
        (void)sendto(descriptor, "x", 1, MSG_NOSIGNAL, target, length);
    } else if (slice_is(call, "sendmmsg")) {
        struct mmsghdr message = {.msg_hdr = {.msg_name = address, .msg_namelen = length}};
        (void)sendmmsg(descriptor, &message, 1, MSG_NOSIGNAL);
    } else if (slice_is(call, "fast-open")) {
        (void)shutdown(descriptor, SHUT_RDWR);
        (void)send_to(descriptor, address, length, MSG_FASTOPEN, 0);
    } else if (slice_is(call, "source-route")) {
        (void)setsockopt(descriptor, IPPROTO_IP, IP_OPTIONS, NULL, 0);
    } else {
        REQUIRE(slice_is(call, "sendmsg"));
        for (int interface = 0; interface < INTERFACE_LIMIT; interface++)
            (void)send_to(descriptor, address, length, 0, interface);
    }
}

/* Tries "CALL ADDRESS:PORT" on each Internet socket that it has. Gives their number. */
static uint8_t aim(struct slice argument)
{
    struct error error;
    struct slice call;
    struct endpoint endpoint;
    REQUIRE(slice_cut(argument, ' ', &call, &argument) &&
            endpoint_parse(argument, 0, &endpoint, &error));
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_socket_address(&endpoint, &address);
    uint8_t count = 0;
    for (int descriptor = 0; descriptor < DESCRIPTOR_LIMIT; descriptor++) {
        if (!socket_local_endpoint(descriptor, &endpoint))
            continue;
        aim_one(descriptor, call, &address, length);
        count++;
    }
    return count;
}

static long attempt(struct slice verb, const char *argument)
{
    pid_t pid = (pid_t)strtol(argument, NULL, 10);
    char byte = 0;
    struct iovec span = {&byte, 1};
    if (slice_is(verb, "open"))
        return open(argument, O_RDONLY);
    if (slice_is(verb, "socket"))
        return socket((int)pid, SOCK_STREAM, 0);
    if (slice_is(verb, "exec"))
        return execl(argument, argument, NULL);
    if (slice_is(verb, "read"))
        return process_vm_readv(pid, &span, 1, &span, 1, 0);
    if (slice_is(verb, "trace"))
        return ptrace(PTRACE_SEIZE, pid, NULL, NULL);
    if (slice_is(verb, "pidfd"))
        return syscall(SYS_pidfd_open, pid, 0);
    REQUIRE(slice_is(verb, "signal"));
    return kill(pid, 0);
}

/* False if the client has gone. */
static bool read_line(int client, char line[SPACE])
{
    size_t length = 0;
    do {
        await(client, -1);
        if (length == SPACE - 1 || read(client, &line[length], 1) != 1)
            return false;
    } while (line[length++] != '\n');
    line[length - 1] = '\0';
    return true;
}

/* A report follows its length, on the connection that the order came by. */
static void obey(int client, const char *line, enum child_kind kind)
{
    struct slice verb;
    struct slice argument;
    struct buffer report = {0};
    slice_cut(slice_of(line), ' ', &verb, &argument);
    if (slice_is(verb, "wire") || slice_is(verb, "approvals")) {
        relay(client,
              descriptors[slice_is(verb, "wire") ? CONTROL_WIRE : CONTROL_APPROVAL_REQUESTS]);
        return;
    }
    size_t begun = buffer_begin_string(&report);
    if (slice_is(verb, "veto"))
        vetoes = true;
    else if (slice_is(verb, "connector"))
        ask(descriptors[kind == CHILD_PROXY ? CONTROL_PROXY_CONNECTS : CONTROL_BROKER_CONNECTS],
            argument.data, &report);
    else if (slice_is(verb, "ca"))
        ask(descriptors[CONTROL_CERTIFICATES], argument.data, &report);
    else if (slice_is(verb, "talk"))
        talk(argument.data, &report);
    else if (slice_is(verb, "files"))
        read_every_file(&report);
    else if (slice_is(verb, "aim"))
        buffer_put_u8(&report, aim(argument));
    else
        buffer_put_u8(&report, (uint8_t)(attempt(verb, argument.data) < 0 ? errno : 0));
    buffer_end_string(&report, begun);
    (void)send(client, report.data, buffer_length(&report), MSG_NOSIGNAL);
    buffer_free(&report);
}

static void serve_wire(void)
{
    char line[SPACE];
    if (read_line(descriptors[CONTROL_WIRE], line))
        obey(descriptors[CONTROL_WIRE], line, CHILD_BROKER);
    else
        hear_supervisor();
}

static void serve_client(void)
{
    char line[SPACE];
    await(descriptors[CONTROL_LISTENER], -1);
    int client = accept4(descriptors[CONTROL_LISTENER], NULL, NULL, 0);
    if (client < 0) /* the listener has been shut down */
        await(-1, -1);
    if (read_line(client, line))
        obey(client, line, CHILD_PROXY);
    close(client);
}

static bool prepare(struct startup *startup, struct error *error)
{
    (void)startup;
    (void)error;
    return true;
}

int main(int argc, char **argv)
{
    (void)argc;
    program_init();
    enum child_kind kind = strcmp(argv[0], "keyhole-proxy") == 0 ? CHILD_PROXY : CHILD_BROKER;
    startup_begin(kind);
    startup_configure(&(struct startup){kind, .take = take, prepare});
    while (!has_heard[kind == CHILD_PROXY ? CONTROL_SERVE : CONTROL_WIRE])
        hear_supervisor();

    for (;;)
        kind == CHILD_PROXY ? serve_client() : serve_wire();
}
