/*
 * A library for programs under gVisor, preloaded only where the guest's kernel needs it. Debian
 * 12's runsc refuses a flag with which that release's ls(1) and stat(1) look at every file, and the
 * way in which most programs change a terminal's mode. gvisor.c has the built library as an array.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
 */
int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status)
{
    return (int)syscall(SYS_statx, folder, path, flags & ~AT_NO_AUTOMOUNT, mask, status);
}

int tcsetattr(int terminal, int when, const struct termios *settings)
{
    __typeof__(tcsetattr) *next = dlsym(RTLD_NEXT, "tcsetattr");
    return next(terminal, when == TCSAFLUSH ? TCSADRAIN : when, settings);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
