#include "sandbox/guest/host.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/net/loop.h"
#include "sandbox/guest/link.h"
#include "sandbox/resources/limits.h"
#include "sandbox/runner/channel.h"
#include "sandbox/runner/command.h"
#include "sandbox/runner/runner.h"

enum {
    COMPLAINT_LIMIT = 512,
    PIPE_CAPACITY = 64 << 10,
    EMULATION_SLOWDOWN = 10,
    DRAIN_TIMEOUT = 2000, /* milliseconds */
};

/* Places among the link's waits. */
enum {
    REQUESTS,
    RUNNER_OUTPUT,
};

struct host {
    struct link_end end;
    const struct words *ports;
    mode_t umask;
    bool is_ready;
    bool is_draining;
    struct buffer output; /* the last COMPLAINT_LIMIT bytes that the runner wrote */
};

static int requests = -1;
static bool has_published;

static _Noreturn void become_runner(const struct launch *launch, int link, int output)
{
    struct error error = {"cannot prepare the runner's process"};
    /* qemu looks for its firmware in the working folder first, which the agent can write to. */
    if (command_set_streams(output) && chdir("/") == 0 && dup2(link, RUNNER_LINK) >= 0 &&
        limits_enter(&error)) {
        closefrom(STDERR_FILENO + 1);
        for (int number = 1; number < NSIG; number++)
            (void)signal(number, SIG_DFL);
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        runner_of(launch->isolation)->start(launch->settings.items, &error);
    }
    (void)dprintf(STDERR_FILENO, "%s\n", error.message);
    _exit(STATUS_SHIM_FAILED);
}

/*
 * Gives up the caller's streams for the pipe that the runner writes to. Returns our end of the
 * link, or -1.
 */
static int start_runner(const struct launch *launch, struct error *error)
{
    int ends[2];
    int output[2];
    bool ok = setsid() >= 0 && pipe2(output, O_CLOEXEC) == 0 &&
              fcntl(output[0], F_SETFL, O_NONBLOCK) == 0 && command_set_streams(output[0]) &&
              socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    pid_t runner = ok ? fork() : -1;
    if (runner == 0)
        become_runner(launch, ends[1], output[1]);
    if (runner < 0) {
        error_format_system(error, "cannot start the guest");
        return -1;
    }
    close(output[0]);
    close(output[1]);
    close(ends[1]);
    return ends[0];
}

static bool on_frame(struct mux *mux, const struct frame *frame)
{
    struct host *host = CONTAINER_OF(mux, struct host, end.mux);
    if (host->is_ready)
        return frame->kind == FRAME_DIAL && link_dial(&host->end, frame);
    for (size_t i = 0; i < host->ports->count; i++) {
        uint64_t port = 0;
        REQUIRE(slice_to_number(slice_of(host->ports->items[i]), UINT16_MAX, &port));
        mux_send(mux, (struct frame){FRAME_LISTEN, .value = (uint32_t)port});
    }
    host->is_ready = frame->kind == FRAME_READY;
    return host->is_ready;
}

static bool take_request(struct host *host, struct error *error)
{
    struct note note;
    if (!channel_receive(host->end.waits[REQUESTS].fd, &note, error))
        return false;
    if (note.kind == NOTE_EXEC) {
        link_open(&host->end, FRAME_SESSION, host->umask, note.descriptor);
    } else if (note.kind == NOTE_PUBLISH) {
        link_listen(&host->end, (uint16_t)note.value);
        close(note.descriptor);
    } else {
        host->is_draining = true;
    }
    return true;
}

/* A guest that has taken over its kernel can write to the console without end. */
static void read_output(struct host *host)
{
    char bytes[PIPE_CAPACITY];
    ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
    if (count == 0)
        host->end.waits[RUNNER_OUTPUT].fd = -1;
    if (count <= 0)
        return;
    size_t fresh = size_min((size_t)count, COMPLAINT_LIMIT);
    size_t old = buffer_length(&host->output);
    buffer_consume(&host->output, old - size_min(old, COMPLAINT_LIMIT - fresh));
    buffer_append(&host->output, slice_bytes(bytes + count - fresh, fresh));
}

static bool take_turn(struct host *host, int timeout, struct error *error)
{
    bool ok = link_turn(&host->end, timeout);
    if (!ok || host->end.waits[RUNNER_OUTPUT].revents)
        read_output(host);
    return ok && (!host->end.waits[REQUESTS].revents || take_request(host, error));
}

static void add_last_line(struct slice output, struct error *error)
{
    struct slice last = {0};
    for (struct slice line; slice_next(&output, '\n', &line);) {
        if (line.length && line.data[line.length - 1] == '\r')
            line.length--;
        last = line.length ? line : last;
    }
    if (last.length)
        error_format(error, "%s (%.*s)", error->message, SLICE_PRINT(last));
}

static void serve(const struct launch *launch, int link, int own, struct error *error)
{
    const struct runner *runner = runner_of(launch->isolation);
    struct host host = {link_end_of(mux_of(link, on_frame), false), &launch->ports,
                        .umask = umask(0)};
    unsigned seconds = runner->start_seconds * (launch->emulates ? EMULATION_SLOWDOWN : 1);
    uint64_t deadline = clock_now() + seconds * UINT64_C(1000);
    bool ok = true;
    host.end.waits[RUNNER_OUTPUT].fd = STDIN_FILENO;
    for (uint64_t now = 0; ok && !host.is_ready && (now = clock_now()) < deadline;)
        ok = take_turn(&host, (int)(deadline - now), error);
    host.end.waits[REQUESTS].fd = own;
    while (ok && host.is_ready) {
        ok = take_turn(&host, -1, error);
        if (host.is_draining && !link_awaits_data(&host.end))
            host.is_draining = !channel_send(own, NOTE_DRAIN, 0, -1);
    }

    if (ok)
        error_format(error, "the guest did not start in %u seconds", seconds);
    else
        error_format(error, host.is_ready ? "the guest has ended" : "the guest did not start");
    add_last_line(buffer_slice(&host.output), error);
    if (!host.is_ready && !launch->emulates)
        error_format(error, "%s; %s", error->message, runner->advice);
}

bool host_start(const struct launch *launch, struct error *error)
{
    int ends[2];
    pid_t host = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (host < 0)
        return error_system(error, "cannot start the guest");
    close(ends[host == 0]);
    if (host > 0) {
        requests = ends[1];
        return true;
    }
    int link = start_runner(launch, error);
    if (link >= 0)
        serve(launch, link, ends[0], error);
    channel_send_failure(COMMAND_CHANNEL, error);
    _exit(STATUS_SHIM_FAILED);
}

int host_descriptor(void)
{
    return requests;
}

int host_open_session(struct error *error)
{
    int ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0 ||
        !channel_send(requests, NOTE_EXEC, 0, ends[1])) {
        error_format_system(error, "cannot reach the guest");
        descriptor_close(&ends[0]);
    }
    descriptor_close(&ends[1]);
    return ends[0];
}

void host_publish(int port, int pipe)
{
    has_published |= channel_send(requests, NOTE_PUBLISH, port, pipe);
}

void host_drain(void)
{
    if (has_published && channel_send(requests, NOTE_DRAIN, 0, -1))
        (void)poll(&(struct pollfd){requests, POLLIN, 0}, 1, DRAIN_TIMEOUT);
}
