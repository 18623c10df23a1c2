#include "supervisor/control/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "config/state.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

static bool open_private(struct control_folder *folder, struct error *error)
{
    struct stat status;
    if (mkdir(folder->path, 0700) < 0 && errno != EEXIST)
        return error_system(error, "cannot make the folder %s", folder->path);
    folder->descriptor = open(folder->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder->descriptor < 0 || fstat(folder->descriptor, &status) < 0)
        return error_system(error, "cannot open the folder %s", folder->path);
    return (status.st_uid == geteuid() && !(status.st_mode & (S_IRWXG | S_IRWXO))) ||
           error_set(error, "the folder %s must be your own, with mode 0700", folder->path);
}

bool control_folder_open(struct control_folder *folder, struct error *error)
{
    *folder = (struct control_folder){control_folder_path(error), -1};
    return folder->path && open_private(folder, error);
}

void control_folder_close(struct control_folder *folder)
{
    descriptor_close(&folder->descriptor);
    free(folder->path);
    folder->path = NULL;
}

/* Through the descriptor, since the folder's own path may not fit in sun_path. */
static bool make_address(const struct control_folder *folder, const char *name,
                         struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    bool fits = slice_to_string(slice_of(PATH("/proc/self/fd/%d/%s", folder->descriptor, name)),
                                address->sun_path, sizeof address->sun_path);
    if (!fits)
        errno = ENAMETOOLONG;
    return fits;
}

static int make_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int control_socket_listen(const struct control_folder *folder, char **name, struct error *error)
{
    *name = format_string("%d-%08x" CONTROL_SOCKET_SUFFIX, getpid(), randombytes_random());
    struct path early_name = path_format("%s.new", *name);
    struct sockaddr_un address;
    int listener = make_socket();
    if (listener < 0 || !make_address(folder, early_name.text, &address) ||
        bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0 ||
        renameat(folder->descriptor, early_name.text, folder->descriptor, *name) < 0) {
        error_format_system(error, "cannot listen in %s", folder->path);
        (void)unlinkat(folder->descriptor, early_name.text, 0);
        descriptor_close(&listener);
    }
    return listener;
}

static bool check_uid(int connection, struct ucred *peer, struct error *error)
{
    socklen_t size = sizeof *peer;
    *peer = (struct ucred){.uid = (uid_t)-1};
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, peer, &size) < 0)
        return error_system(error, "cannot tell who is at the other end");
    errno = EPERM;
    return peer->uid == geteuid() ||
           error_set(error, "uid %u and uid %u are different users", peer->uid, geteuid());
}

static void remove_stale(const struct control_folder *folder, const char *name)
{
    struct stat status;
    if (fstatat(folder->descriptor, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISSOCK(status.st_mode))
        (void)unlinkat(folder->descriptor, name, 0);
    errno = ENOENT;
}

int control_socket_connect(const struct control_folder *folder, const char *name,
                           struct error *error)
{
    struct sockaddr_un address;
    struct ucred peer;
    int connection = make_socket();
    if (connection < 0 || !make_address(folder, name, &address) ||
        connect(connection, (struct sockaddr *)&address, sizeof address) < 0) {
        error_format_system(error, "cannot connect");
        if (errno == ECONNREFUSED)
            remove_stale(folder, name);
        descriptor_close(&connection);
    } else if (!check_uid(connection, &peer, error)) {
        descriptor_close(&connection);
    }
    return connection;
}

static bool read_network(int descriptor, uint64_t *cookie)
{
    socklen_t size = sizeof *cookie;
    return getsockopt(descriptor, SOL_SOCKET, SO_NETNS_COOKIE, cookie, &size) == 0;
}

/*
 * A sandbox has the operator's uid. Its file view hides this folder, but knows nothing of the
 * folder of an instance that has another state folder. What every sandbox has is a network
 * namespace of its own, and the kernel makes an accepted Unix socket in that of the client.
 */
static bool check_network(int listener, int connection, struct error *error)
{
    uint64_t ours = 0;
    uint64_t theirs = 0;
    if (!read_network(listener, &ours) || !read_network(connection, &theirs))
        return errno == ENOPROTOOPT || /* before Linux 5.14 */
               error_system(error, "cannot tell where the other end is");
    return ours == theirs ||
           error_set(error, "the client is in another network namespace, as a sandbox would be");
}

bool control_socket_admits(int listener, int connection, struct ucred *peer, struct error *error)
{
    return check_uid(connection, peer, error) && check_network(listener, connection, error);
}
