#include "sandbox/network/publish/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/confine.h"
#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/net/peer_user.h"
#include "lib/net/reserved_port.h"
#include "lib/net/socket.h"
#include "sandbox/network/publish/connection.h"
#include "sandbox/runner/channel.h"

enum {
    CONNECTION_LIMIT = 256, /* further clients wait in the kernel's queue */
    OWN_DESCRIPTORS = 16,
    SHORTAGE_PAUSE = 100, /* milliseconds */
};

/* The entries of poll() that come before those of the connections. */
enum {
    WAIT_IPV4,
    WAIT_IPV6,
    WAIT_CHANNEL,
    WAIT_CONNECTIONS,
};

struct relay {
    struct port_mapping mapping;
    int channel; /* -1 once it has ended */
    int listeners[2];
    int marks[2];
    uid_t owner;
    int socket_table; /* the host's */
    size_t limit;
    size_t count;
    struct connection connections[CONNECTION_LIMIT];
    struct pollfd waits[WAIT_CONNECTIONS + CONNECTION_LIMIT * SIDE_COUNT];
};

/* A fork begins with everything that the supervisor has open. This leaves 0, 1 and 2. */
static bool keep_only(int *network, int *channel, struct error *error)
{
    bool ok = dup2(*network, STDIN_FILENO) >= 0 && dup2(*channel, STDOUT_FILENO) >= 0;
    if (ok) {
        *network = STDIN_FILENO;
        *channel = STDOUT_FILENO;
    }
    return (ok && close_range(STDERR_FILENO + 1, ~0U, 0) == 0) ||
           error_system(error, "cannot give up a descriptor");
}

/* It also begins with the user's variables, and these often hold keys. */
static void wipe_environment(void)
{
    for (char **entry = environ; *entry; entry++)
        explicit_bzero(*entry, strlen(*entry));
}

static bool listen_at(struct relay *relay, size_t index, const struct address *address,
                      struct error *error)
{
    struct port_mapping mapping = relay->mapping;
    int listener = relay->listeners[index] = reserved_port_listen(
        &(struct endpoint){*address, mapping.host_port}, &relay->marks[index], error);
    if (listener >= 0)
        return peer_user_check_listener(listener, error) ||
               error_wrap(error, "cannot tell which user a client is");
    if (address->family == ADDRESS_IPV6 && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL))
        return true; /* this machine has no IPv6 */
    if (errno == EADDRINUSE || errno == EACCES)
        error_format(error, "port %u of this machine %s; choose another, as in HOST_PORT:%u",
                     mapping.host_port, errno == EACCES ? "needs root" : "is in use", mapping.port);
    return false;
}

/* Root needs no user namespace for this, and outside one can go on to leave its uid. */
static bool enter_network(int socket, struct error *error)
{
    SCOPED_DESCRIPTOR network = ioctl(socket, SIOCGSKNS);
    SCOPED_DESCRIPTOR users = network < 0 ? -1 : ioctl(network, NS_GET_USERNS);
    return (users >= 0 &&
            (setns(network, CLONE_NEWNET) == 0 ||
             (setns(users, CLONE_NEWUSER) == 0 && setns(network, CLONE_NEWNET) == 0))) ||
           error_system(error, "cannot enter the sandbox's network");
}

static bool set_limit(struct relay *relay, struct error *error)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur < 2 * OWN_DESCRIPTORS)
        return error_set(error, "too many open files; raise `ulimit -n`");
    relay->limit = size_min(CONNECTION_LIMIT, (files.rlim_cur - OWN_DESCRIPTORS) / SIDE_COUNT);
    return true;
}

static bool set_up(struct relay *relay, int network, struct error *error)
{
    signals_block_all();
    wipe_environment();
    (void)prctl(PR_SET_NAME, "keyhole-relay");
    (void)setsid(); /* it cannot fail in a fork, and takes us out of the command's process group */
    bool ok = confine_memory(error) && keep_only(&network, &relay->channel, error) &&
              set_limit(relay, error) && listen_at(relay, WAIT_IPV4, &loopback_ipv4, error) &&
              listen_at(relay, WAIT_IPV6, &loopback_ipv6, error) &&
              (relay->socket_table = peer_user_open_table(error)) >= 0 &&
              enter_network(network, error);
    descriptor_close(&network);
    return ok && confine_privileges(error) && confine_system_calls(CONFINE_RELAY, error);
}

/* A dev server runs code for whoever asks, and the command's code can use the policy's keys. */
static bool is_owner(const struct relay *relay, int client, const struct sockaddr *from)
{
    struct endpoint peer;
    uid_t user = 0;
    return endpoint_from_socket_address(from, &peer) &&
           peer_user_of_tcp(relay->socket_table, client, &peer, &user) &&
           (user == relay->owner || user == 0);
}

static void accept_client(struct relay *relay, int listener)
{
    struct sockaddr_storage from = {0};
    int client = accept4(listener, (struct sockaddr *)&from, &(socklen_t){sizeof from},
                         SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client >= 0 && is_owner(relay, client, (struct sockaddr *)&from))
        connection_open(&relay->connections[relay->count++], client, relay->mapping.port);
    else if (client >= 0)
        socket_reset(&client);
    else if (socket_error_is_shortage(errno))
        (void)poll(NULL, 0, SHORTAGE_PAUSE); /* the listener stays readable */
}

static void stop_listening(struct relay *relay)
{
    relay->channel = -1; /* it stays open, so that the supervisor sees when we exit */
    for (size_t i = 0; i < COUNT_OF(relay->listeners); i++) {
        descriptor_close(&relay->listeners[i]);
        descriptor_close(&relay->marks[i]);
    }
}

static struct pollfd *waits_of(struct relay *relay, size_t connection)
{
    return &relay->waits[WAIT_CONNECTIONS + connection * SIDE_COUNT];
}

static void wait_for_events(struct relay *relay)
{
    for (size_t i = 0; i < COUNT_OF(relay->listeners); i++)
        relay->waits[i] =
            (struct pollfd){relay->count < relay->limit ? relay->listeners[i] : -1, POLLIN, 0};
    relay->waits[WAIT_CHANNEL] = (struct pollfd){relay->channel, POLLIN, 0};
    for (size_t i = 0; i < relay->count; i++)
        connection_fill_poll(&relay->connections[i], waits_of(relay, i));
    REQUIRE(poll(relay->waits, WAIT_CONNECTIONS + relay->count * SIDE_COUNT, -1) >= 0 ||
            errno == EINTR);
}

/* False once there is nothing left to do. */
static bool turn(struct relay *relay)
{
    wait_for_events(relay);
    for (size_t i = 0; i < relay->count; i++)
        connection_advance(&relay->connections[i], waits_of(relay, i));
    for (size_t i = 0; i < COUNT_OF(relay->listeners); i++) {
        if (relay->waits[i].revents && relay->count < relay->limit)
            accept_client(relay, relay->listeners[i]);
    }
    if (relay->waits[WAIT_CHANNEL].revents)
        stop_listening(relay);

    bool has_work = relay->channel >= 0;
    for (size_t i = relay->count; i-- > 0;) {
        has_work |= connection_owes_client(&relay->connections[i]);
        if (relay->connections[i].state == CONNECTION_CLOSED)
            relay->connections[i] = relay->connections[--relay->count];
    }
    return has_work;
}

_Noreturn void port_relay_run(struct port_mapping mapping, int network, int channel)
{
    struct relay *relay = allocate(sizeof *relay);
    relay->mapping = mapping;
    relay->channel = channel;
    relay->owner = geteuid();
    struct error error;
    if (!set_up(relay, network, &error)) {
        channel_send_failure(relay->channel, &error);
        _exit(EXIT_FAILURE);
    }
    for (bool goes_on = channel_send(relay->channel, NOTE_RELAY_READY, 0, -1); goes_on;)
        goes_on = turn(relay);
    _exit(EXIT_SUCCESS);
}
