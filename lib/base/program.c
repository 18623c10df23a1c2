#include "lib/base/program.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <unistd.h>

#include "lib/base/error.h"

enum {
    EXIT_CANNOT_START = 125, /* as for any failure of `run` itself */
};

/* Otherwise a secret's file or the audit log could become standard output. */
static void fill_standard_descriptors(void)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDWR) != descriptor)
            _exit(EXIT_CANNOT_START);
    }
}

static void do_nothing(int number)
{
    (void)number;
}

/*
 * A write past the limit on file size must fail as on a full disk, and not end the process. The
 * signal is caught because the programs that keyhole starts would inherit its being ignored.
 */
static void survive_file_size_limit(void)
{
    if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
        (void)signal(SIGXFSZ, SIG_IGN);
}

void program_init(void)
{
    fill_standard_descriptors();
    REQUIRE(signal(SIGPIPE, SIG_IGN) != SIG_ERR && signal(SIGCHLD, SIG_DFL) != SIG_ERR);
    survive_file_size_limit();
    REQUIRE(sodium_init() >= 0);
}
