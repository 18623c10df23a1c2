#include "sandbox/guest/init.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "policy/isolation.h"
#include "sandbox/guest/link.h"
#include "sandbox/guest/session.h"
#include "sandbox/runner/command.h"
#include "sandbox/runner/runner.h"

static const struct runner *runner;

static void start_session(struct mux *mux, const struct frame *frame)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        mux_send(mux, (struct frame){FRAME_END, frame->stream, .value = 1});
        return;
    }
    umask((mode_t)frame->value);
    if (fork() == 0)
        session_become(runner, ends[1]);
    close(ends[1]);
    mux_add_socket(mux, frame->stream, ends[0]);
}

static bool on_frame(struct mux *mux, const struct frame *frame)
{
    struct link_end *end = CONTAINER_OF(mux, struct link_end, mux);
    if (frame->kind == FRAME_SESSION)
        start_session(mux, frame);
    else if (frame->kind == FRAME_LISTEN)
        link_listen(end, (uint16_t)frame->value);
    else
        return frame->kind == FRAME_DIAL && link_dial(end, frame);
    return true;
}

int guest_init_main(int argc, char **argv)
{
    enum isolation isolation = ISOLATION_NAMESPACE;
    if (getpid() != 1 || argc < 2 || !isolation_parse(slice_of(argv[1]), &isolation) ||
        isolation == ISOLATION_NAMESPACE) {
        report(GUEST_COMMAND " is a part of `keyhole run`, and no command of its own");
        return STATUS_SHIM_FAILED;
    }
    (void)prctl(PR_SET_NAME, "keyhole"); /* it may have been started through the dynamic loader */
    struct error error;
    runner = runner_of(isolation);
    int link = runner->enter(argv + 2, &error);
    if (link < 0) {
        report("%s", error.message);
        _exit(STATUS_SHIM_FAILED);
    }
    /* Commands have our uid, and could otherwise take the link through /proc or ptrace. */
    REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0);
    signals_block_all();
    /* The kernel then collects sessions and orphans. */
    (void)signal(SIGCHLD, SIG_IGN);

    struct link_end end = link_end_of(mux_of(link, on_frame), true);
    mux_send(&end.mux, (struct frame){.kind = FRAME_READY});
    while (link_turn(&end, -1))
        continue;
    _exit(0);
}
