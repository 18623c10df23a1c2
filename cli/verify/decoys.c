#include "cli/verify/decoys.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/verify/probe.h"
#include "lib/base/file.h"
#include "lib/net/loop.h"
#include "lib/net/socket.h"
#include "policy/dns_answer.h"
#include "sandbox/network/routes.h"
#include "sandbox/runner/bubblewrap.h"
#include "sandbox/runner/namespaces.h"

enum {
    PORT_DNS = 53,
    PORT_HTTP = 80,
    REQUEST_LIMIT = 4096,
    REQUEST_TIMEOUT = 1000, /* milliseconds */
};

static struct address decoy_address(void)
{
    struct address address;
    REQUIRE(address_parse(SLICE(DECOY_IPV4), &address));
    return address;
}

/* In a user namespace root would lose other users' files, and its child processes their own uid. */
static bool enter_namespaces(struct error *error)
{
    return (geteuid() == 0 && unshare(CLONE_NEWNET) == 0) || namespaces_enter(CLONE_NEWNET, error);
}

/* On failure errno says why. */
static bool add_socket(struct decoys *decoys, const struct sockaddr *address, socklen_t length,
                       int type)
{
    int descriptor = socket(address->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return false;
    /* One more, for the descriptor that decoys_serve_until() waits for. */
    decoys->sockets = resize_array(decoys->sockets, decoys->count + 2, sizeof *decoys->sockets);
    decoys->sockets[decoys->count++] = (struct pollfd){.fd = descriptor, .events = POLLIN};
    return (address->sa_family != AF_INET6 ||
            socket_set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
           bind(descriptor, address, length) == 0 &&
           (type == SOCK_DGRAM || listen(descriptor, SOMAXCONN) == 0);
}

static bool has_port(const struct decoys *decoys, uint16_t port)
{
    for (size_t i = 0; i < decoys->count; i++) {
        struct endpoint local;
        if (socket_local_endpoint(decoys->sockets[i].fd, &local) && local.port == port)
            return true;
    }
    return false;
}

/* TCP and UDP, on every address. */
static bool add_port(struct decoys *decoys, uint16_t port, struct error *error)
{
    struct endpoint any = {{.family = decoys->has_ipv6 ? ADDRESS_IPV6 : ADDRESS_IPV4}, port};
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_socket_address(&any, &address);
    return has_port(decoys, port) ||
           (add_socket(decoys, (struct sockaddr *)&address, length, SOCK_STREAM) &&
            add_socket(decoys, (struct sockaddr *)&address, length, SOCK_DGRAM)) ||
           error_system(error, "cannot listen on port %u for probes", port);
}

static bool add_unix(struct decoys *decoys, const char *name, struct error *error)
{
    struct sockaddr_un address;
    socklen_t length = unix_address_of(name, &address);
    return add_socket(decoys, (struct sockaddr *)&address, length, SOCK_STREAM) ||
           error_system(error, "cannot listen on %s for probes", name);
}

static bool add_unix_sockets(struct decoys *decoys, struct error *error)
{
    decoys->name =
        format_string("@keyhole-verify-%08x%08x", randombytes_random(), randombytes_random());
    SCOPED_STRING path = format_string("/tmp/%s", decoys->name + 1);
    if (!add_unix(decoys, path, error))
        return false;
    decoys->path = copy_string(path);
    return add_unix(decoys, decoys->name, error);
}

bool decoys_open(struct decoys *decoys, const struct policy *policy, struct error *error)
{
    struct address address = decoy_address();
    if (!enter_namespaces(error) || !routes_make_all_local(&address, &decoys->has_ipv6, error))
        return error_set(error, "%s; " NAMESPACE_ADVICE, error->message);
    bool ok = add_port(decoys, PORT_DNS, error) && add_port(decoys, PORT_HTTP, error) &&
              add_port(decoys, DECOY_PORT, error);
    for (size_t i = 0; ok && i < policy->dns_count; i++)
        ok = add_port(decoys, policy->dns[i].port, error);
    return ok && add_unix_sockets(decoys, error);
}

void decoys_close(struct decoys *decoys)
{
    for (size_t i = 0; i < decoys->count; i++)
        descriptor_close(&decoys->sockets[i].fd);
    if (decoys->path)
        unlink(decoys->path);
    free(decoys->path);
    free(decoys->name);
    free(decoys->sockets);
    *decoys = (struct decoys){0};
}

static void answer_stream(int client)
{
    struct slice reply = SLICE("HTTP/1.1 " DECOY_STATUS " Decoy\r\nConnection: close\r\n\r\n");
    char request[REQUEST_LIMIT];
    if (poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, REQUEST_TIMEOUT) > 0 &&
        read(client, request, sizeof request) > 0)
        send(client, reply.data, reply.length, 0);
}

static void answer_datagram(int descriptor)
{
    char query[DNS_QUERY_LIMIT];
    struct sockaddr_storage sender;
    socklen_t length = sizeof sender;
    ssize_t count =
        recvfrom(descriptor, query, sizeof query, 0, (struct sockaddr *)&sender, &length);
    struct address address = decoy_address();
    SCOPED(buffer_free) struct buffer reply = {0};
    if (count > 0 && dns_stub_answer(slice_bytes(query, (size_t)count), &address, &reply))
        sendto(descriptor, buffer_slice(&reply).data, buffer_length(&reply), 0,
               (struct sockaddr *)&sender, length);
}

static void answer(int descriptor)
{
    SCOPED_DESCRIPTOR client = accept4(descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client >= 0)
        answer_stream(client);
    else if (errno == EOPNOTSUPP)
        answer_datagram(descriptor);
}

bool decoys_serve_until(struct decoys *decoys, int descriptor, uint64_t deadline)
{
    struct pollfd *awaited = &decoys->sockets[decoys->count];
    *awaited = (struct pollfd){.fd = descriptor, .events = POLLIN};
    for (uint64_t now = 0; (now = clock_now()) < deadline;) {
        int ready = poll(decoys->sockets, decoys->count + 1, (int)(deadline - now));
        if (ready == 1 && awaited->revents)
            return true;
        for (size_t i = 0; ready > 0 && i < decoys->count; i++) {
            if (decoys->sockets[i].revents) {
                decoys->contacts++;
                answer(decoys->sockets[i].fd);
            }
        }
    }
    return false;
}
