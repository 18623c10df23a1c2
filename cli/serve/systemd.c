#include "cli/serve/systemd.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/net/socket.h"

static bool read_socket_count(struct systemd *systemd, struct error *error)
{
    uint64_t number = 0;
    /* Otherwise the sockets were meant for a process that started this one. */
    if (!slice_to_number(slice_of(getenv("LISTEN_PID")), INT32_MAX, &number) ||
        number != (uint64_t)getpid())
        return true;
    if (!slice_to_number(slice_of(getenv("LISTEN_FDS")), UINT16_MAX, &number))
        return error_set(error, "LISTEN_FDS is not a number of sockets");
    systemd->socket_count = number;
    return true;
}

static bool read_notify_address(struct systemd *systemd, struct error *error)
{
    struct slice name = slice_of(getenv("NOTIFY_SOCKET"));
    struct sockaddr_un *address = &systemd->notify;
    if (name.length == 0)
        return true;
    if ((name.data[0] != '/' && name.data[0] != '@') ||
        !slice_to_string(name, address->sun_path, sizeof address->sun_path))
        return error_set(error, "NOTIFY_SOCKET is neither a socket's absolute path nor an @name");
    address->sun_family = AF_UNIX;
    if (name.data[0] == '@')
        address->sun_path[0] = '\0';
    systemd->notify_length = offsetof(struct sockaddr_un, sun_path) + name.length;
    return true;
}

bool systemd_read_environment(struct systemd *systemd, struct error *error)
{
    static const char *const names[] = {"LISTEN_PID", "LISTEN_PIDFDID", "LISTEN_FDS",
                                        "LISTEN_FDNAMES", "NOTIFY_SOCKET"};
    bool ok = read_socket_count(systemd, error) && read_notify_address(systemd, error);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        REQUIRE(unsetenv(names[i]) == 0);
    return ok;
}

static bool has_option(int descriptor, int option, int wanted)
{
    int value = 0;
    socklen_t length = sizeof value;
    return getsockopt(descriptor, SOL_SOCKET, option, &value, &length) == 0 && value == wanted;
}

static bool has_file(int descriptor)
{
    struct sockaddr_un address = {0};
    socklen_t length = sizeof address;
    return getsockname(descriptor, (struct sockaddr *)&address, &length) == 0 &&
           address.sun_path[0] != '\0';
}

bool systemd_adopt(int descriptor, struct endpoint *endpoint, struct error *error)
{
    *endpoint = (struct endpoint){0};
    bool is_unix = has_option(descriptor, SO_DOMAIN, AF_UNIX);
    if (!has_option(descriptor, SO_TYPE, SOCK_STREAM) ||
        !has_option(descriptor, SO_ACCEPTCONN, 1) ||
        !(is_unix || (has_option(descriptor, SO_PROTOCOL, IPPROTO_TCP) &&
                      socket_local_endpoint(descriptor, endpoint))))
        return error_set(error,
                         "descriptor %d from systemd is not a listening TCP or Unix socket; use "
                         "ListenStream= with Accept=no",
                         descriptor);
    if (is_unix && !has_file(descriptor))
        return error_set(error,
                         "descriptor %d from systemd is an abstract socket, which no mode guards; "
                         "give ListenStream= a path",
                         descriptor);

    int flags = fcntl(descriptor, F_GETFL);
    return (flags >= 0 && fcntl(descriptor, F_SETFL, flags | O_NONBLOCK) == 0 &&
            fcntl(descriptor, F_SETFD, FD_CLOEXEC) == 0 &&
            (is_unix || socket_set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1))) ||
           error_system(error, "cannot use descriptor %d from systemd", descriptor);
}

void systemd_tell(const struct systemd *systemd, const char *state)
{
    if (systemd->notify_length == 0)
        return;
    /* The manager's queue may be full for a moment, and a lost READY fails the start. */
    struct timeval timeout = {.tv_sec = 1};
    SCOPED_DESCRIPTOR sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0 || setsockopt(sender, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        TEMP_FAILURE_RETRY(sendto(sender, state, strlen(state), MSG_NOSIGNAL,
                                  (const struct sockaddr *)&systemd->notify,
                                  (socklen_t)systemd->notify_length)) < 0)
        report("cannot write to NOTIFY_SOCKET: %s", strerror(errno));
}

/* Type=notify-reload takes the time as proof that this reload began after its signal. */
void systemd_tell_reloading(const struct systemd *systemd)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    SCOPED_STRING state = format_string("RELOADING=1\nMONOTONIC_USEC=%lld",
                                        (long long)now.tv_sec * 1000000 + now.tv_nsec / 1000);
    systemd_tell(systemd, state);
}
