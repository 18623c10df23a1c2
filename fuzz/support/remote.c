#include "fuzz/support/remote.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "tests/unit/support/namespace.h"

/* Before the fuzzer starts a thread, after which the kernel would refuse. */
__attribute__((constructor)) static void isolate(void)
{
    namespace_enter();
}

static void do_nothing(struct watch *watch)
{
    (void)watch;
}

struct remote remote_open(void)
{
    static struct loop *loop;
    static struct watch always_ready;
    if (!loop) {
        struct error error;
        if (!(loop = loop_new(&error)))
            fatal("%s", error.message);
        watch_init(&always_ready, loop, eventfd(0, EFD_CLOEXEC), WATCH_WRITE, do_nothing);
        watch_start(&always_ready);
    }
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0);
    return (struct remote){.loop = loop, .near = pair[0], .far = pair[1]};
}

void remote_turn(struct remote *remote)
{
    loop_run_tasks(remote->loop);
    loop_turn(remote->loop);
}

void remote_send(struct remote *remote, struct slice bytes)
{
    while (bytes.length) {
        ssize_t count = send(remote->far, bytes.data, bytes.length, MSG_NOSIGNAL);
        if (count < 0 && errno != EAGAIN)
            return;
        bytes = slice_drop(bytes, count < 0 ? 0 : (size_t)count);
        remote_turn(remote);
    }
}

void remote_read(struct remote *remote)
{
    static char room[256 * 1024];
    for (;;) {
        remote_turn(remote);
        ssize_t count = recv(remote->far, room, sizeof room, 0);
        if (count <= 0)
            return;
        buffer_append(&remote->received, slice_bytes(room, (size_t)count));
    }
}

void remote_hang_up(struct remote *remote)
{
    descriptor_close(&remote->far);
    remote_turn(remote);
}

void remote_free(struct remote *remote)
{
    remote_hang_up(remote);
    buffer_free(&remote->received);
}
