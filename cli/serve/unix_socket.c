#include "cli/serve/unix_socket.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/file.h"

static int make_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Any other failure, such as a full backlog or no permission, may come from a live socket. */
static bool is_stale(const struct sockaddr_un *address)
{
    SCOPED_DESCRIPTOR probe = make_socket();
    return probe >= 0 && connect(probe, (const struct sockaddr *)address, sizeof *address) < 0 &&
           errno == ECONNREFUSED;
}

static bool make_way(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return true; /* bind() says what is wrong, if anything is */
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, "cannot listen on unix:%s: it exists and is not a socket", path);
    if (!is_stale(address))
        return error_set(error, "cannot listen on unix:%s: it is in use, or another user's", path);
    return unlink(path) == 0 || error_system(error, "cannot replace the stale socket %s", path);
}

/* The file gets the socket's own mode less the umask; a folder's default ACL cannot add to that. */
static bool bind_with_mode(int descriptor, const struct sockaddr_un *address, mode_t mode)
{
    mode_t before = umask(ACCESSPERMS & ~mode);
    bool ok = fchmod(descriptor, mode) == 0 &&
              bind(descriptor, (const struct sockaddr *)address, sizeof *address) == 0;
    umask(before);
    return ok;
}

int unix_socket_listen(struct socket_file *file, gid_t group, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!slice_to_string(slice_of(file->path), address.sun_path, sizeof address.sun_path)) {
        error_format(error, "cannot listen on unix:%s: the path is longer than %zu bytes",
                     file->path, sizeof address.sun_path - 1);
        return -1;
    }
    if (!make_way(&address, error))
        return -1;

    int descriptor = make_socket();
    file->is_made = descriptor >= 0 &&
                    bind_with_mode(descriptor, &address, group == NO_GROUP ? 0600 : 0660) &&
                    lstat(file->path, &file->made) == 0;
    /* Nobody can connect before listen(), so the group that the file is born with gains nothing. */
    if (file->is_made && group != NO_GROUP && lchown(file->path, (uid_t)-1, group) < 0)
        error_format_system(error, "cannot give %s to group %u", file->path, group);
    else if (!file->is_made || listen(descriptor, SOMAXCONN) < 0)
        error_format_system(error, "cannot listen on unix:%s", file->path);
    else
        return descriptor;
    unix_socket_remove(file);
    descriptor_close(&descriptor);
    return -1;
}

void unix_socket_remove(struct socket_file *file)
{
    struct stat status;
    if (file->is_made && lstat(file->path, &status) == 0 && same_file(&status, &file->made))
        (void)unlink(file->path);
    file->is_made = false;
}
