/*
 * A library for programs under gVisor, preloaded only where the guest's kernel needs it. Debian
 * 12's runsc refuses a flag with which that release's ls(1) and stat(1) look at every file, and the
 * way in which most programs change a terminal's mode. It also does not wait in read() and
 * write() on a blocking TCP or UDP socket, though it does in recvmsg() and sendmsg().
 *
 * gvisor.c has the built library as an array.
 */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <termios.h>
#include <unistd.h>

/* The C library's function of that name. Threads that race here store the same address. */
#define NEXT(name)                                                                                 \
    __extension__({                                                                                \
        static __typeof__(name) *next;                                                             \
        next ? next : (next = dlsym(RTLD_NEXT, #name));                                            \
    })

static int should_have_waited(int descriptor, ssize_t result)
{
    if (result >= 0 || errno != EAGAIN || fcntl(descriptor, F_GETFL) & O_NONBLOCK)
        return 0;
    struct stat status;
    return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
 */
int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status)
{
    return (int)syscall(SYS_statx, folder, path, flags & ~AT_NO_AUTOMOUNT, mask, status);
}

int tcsetattr(int terminal, int when, const struct termios *settings)
{
    return NEXT(tcsetattr)(terminal, when == TCSAFLUSH ? TCSADRAIN : when, settings);
}

ssize_t read(int descriptor, void *bytes, size_t length)
{
    ssize_t result = NEXT(read)(descriptor, bytes, length);
    return should_have_waited(descriptor, result) ? recv(descriptor, bytes, length, 0) : result;
}

ssize_t write(int descriptor, const void *bytes, size_t length)
{
    ssize_t result = NEXT(write)(descriptor, bytes, length);
    return should_have_waited(descriptor, result) ? send(descriptor, bytes, length, 0) : result;
}

ssize_t readv(int descriptor, const struct iovec *parts, int count)
{
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count};
    ssize_t result = NEXT(readv)(descriptor, parts, count);
    return should_have_waited(descriptor, result) ? recvmsg(descriptor, &message, 0) : result;
}

ssize_t writev(int descriptor, const struct iovec *parts, int count)
{
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count};
    ssize_t result = NEXT(writev)(descriptor, parts, count);
    return should_have_waited(descriptor, result) ? sendmsg(descriptor, &message, 0) : result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
