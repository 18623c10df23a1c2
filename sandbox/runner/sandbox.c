#include "sandbox/runner/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "sandbox/network/publish/published.h"
#include "sandbox/runner/bubblewrap.h"
#include "sandbox/runner/namespaces.h"

enum {
    COMPLAINT_LIMIT = 64 * 1024,
    PUBLISH_TIMEOUT = 1000, /* milliseconds; a guest that is still starting has no server to miss */
};

struct sandbox {
    pid_t process; /* bubblewrap, or not positive if there is none */
    int channel;
    int complaints; /* what bubblewrap wrote to standard error */
    const struct runner *runner;
    struct resources *resources;
    uint16_t early_ports[PUBLISHED_LIMIT]; /* published before the start */
    size_t early_port_count;
    struct listener *sockets;
    size_t socket_count;
    bool has_started;
    bool is_empty; /* but for the shim, which is on its way out */
};

/* A folder's descriptor leads out of the view, by way of "..". */
static bool check_standard_streams(struct error *error)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        struct stat status;
        if (fstat(stream, &status) < 0 || S_ISDIR(status.st_mode))
            return error_set(error, "descriptor %d must be a file, pipe or terminal", stream);
    }
    return true;
}

static bool join_overlays(const struct view *view, struct error *error)
{
    return setns(view->namespaces, CLONE_NEWUSER | CLONE_NEWNS) == 0 ||
           error_system(error, "cannot reach the overlays");
}

static _Noreturn void become_sandbox(const struct words *command, const struct view *view,
                                     const struct policy *policy, const struct resources *resources,
                                     int channel, int complaints)
{
    /* bubblewrap keeps this mask, and so outlasts the Ctrl-C that is meant for the command. */
    signals_block_all();

    struct error error = {0};
    struct note note;
    if (join_overlays(view, &error) && gateway_enter(policy, channel, &error) &&
        resources_prepare_sandbox(resources, view, &error) &&
        namespaces_protect_devices(view_has_target(view, KVM_DEVICE), &error) &&
        channel_send(channel, NOTE_GATEWAY_READY, 0, -1) &&
        channel_expect(channel, NOTE_BUILD, &note, &error))
        bubblewrap_execute(command, view, channel, complaints, &error);
    channel_send_failure(channel, &error);
    _exit(EXIT_FAILURE);
}

static bool spawn(struct sandbox *sandbox, const struct view *view, const struct policy *policy,
                  struct error *error)
{
    int ends[2];
    sandbox->complaints = memfd_create("complaints", MFD_CLOEXEC);
    if (sandbox->complaints < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot make the sandbox's channel");
    sandbox->channel = ends[0];

    SCOPED(words_free) struct words command = {0};
    bool ok = bubblewrap_make_command(view, &sandbox->resources->scratch,
                                      sandbox->runner->makes_namespaces, ends[1], &command, error);
    if (ok && (sandbox->process = fork()) < 0)
        ok = error_system(error, "cannot start the sandbox");
    if (ok && sandbox->process == 0) {
        close(ends[0]);
        become_sandbox(&command, view, policy, sandbox->resources, ends[1], sandbox->complaints);
    }
    close(ends[1]);
    return ok;
}

/* If the sandbox ended with no message, uses what bubblewrap printed. Always false. */
static bool explain_failure(struct sandbox *sandbox, struct error *error)
{
    if (error->message[0])
        return false;
    sandbox_end(sandbox);

    SCOPED(buffer_free) struct buffer text = {0};
    if (!descriptor_read_all(sandbox->complaints, COMPLAINT_LIMIT, &text, error))
        return false;
    struct slice complaint = slice_before(buffer_slice(&text), '\n');
    if (!complaint.length)
        return error_set(error, "the sandbox ended unexpectedly");
    bubblewrap_explain(complaint, error);
    return false;
}

bool sandbox_build(struct sandbox *sandbox, struct error *error)
{
    /* If the child has failed, its note says why. */
    if (!channel_send(sandbox->channel, NOTE_BUILD, 0, -1) && errno != EPIPE && errno != ECONNRESET)
        return error_system(error, "cannot reach the sandbox");
    struct note note;
    while (channel_receive(sandbox->channel, &note, error)) {
        if (note.kind == NOTE_GATEWAY_READY)
            return true;
        REQUIRE(note.kind == NOTE_SOCKET);
        sandbox->sockets =
            resize_array(sandbox->sockets, sandbox->socket_count + 1, sizeof *sandbox->sockets);
        sandbox->sockets[sandbox->socket_count++] =
            (struct listener){(enum listener_kind)note.value, note.descriptor};
    }
    return explain_failure(sandbox, error);
}

struct sandbox *sandbox_new(const struct view *view, const struct policy *policy,
                            const struct runner *runner, struct resources *resources,
                            struct error *error)
{
    struct sandbox *sandbox = allocate(sizeof *sandbox);
    *sandbox =
        (struct sandbox){.channel = -1, .complaints = -1, .runner = runner, .resources = resources};
    if (check_standard_streams(error) && spawn(sandbox, view, policy, error))
        return sandbox;
    sandbox_free(sandbox);
    return NULL;
}

const struct listener *sandbox_sockets(const struct sandbox *sandbox, size_t *count)
{
    *count = sandbox->socket_count;
    return sandbox->sockets;
}

bool sandbox_await_ready(struct sandbox *sandbox, struct error *error)
{
    struct note note;
    return channel_expect(sandbox->channel, NOTE_SHIM_READY, &note, error) ||
           explain_failure(sandbox, error);
}

static void send_port(const struct sandbox *sandbox, uint16_t port, int timeout)
{
    int ends[2] = {-1, -1};
    bool is_sent =
        pipe2(ends, O_CLOEXEC) == 0 && channel_send(sandbox->channel, NOTE_PUBLISH, port, ends[1]);
    descriptor_close(&ends[1]);
    if (is_sent)
        (void)poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, timeout);
    descriptor_close(&ends[0]);
}

bool sandbox_start(struct sandbox *sandbox, const struct launch *launch, struct error *error)
{
    SCOPED_DESCRIPTOR file = launch_write(launch, error);
    if (file < 0)
        return false;
    sandbox->has_started = true;
    scratch_watch(&sandbox->resources->scratch, sandbox->process);
    bool ok = (resources_send(sandbox->resources, sandbox->channel) &&
               channel_send(sandbox->channel, NOTE_STANDARD_ERROR, 0, STDERR_FILENO) &&
               channel_send(sandbox->channel, NOTE_START, 0, file)) ||
              error_system(error, "cannot reach the sandbox");
    for (size_t i = 0; ok && i < sandbox->early_port_count; i++)
        send_port(sandbox, sandbox->early_ports[i], 0);
    return ok;
}

void sandbox_publish(struct sandbox *sandbox, uint16_t port)
{
    if (!sandbox->runner->has_own_loopback)
        return;
    if (sandbox->has_started)
        send_port(sandbox, port, PUBLISH_TIMEOUT);
    else if (sandbox->early_port_count < COUNT_OF(sandbox->early_ports))
        sandbox->early_ports[sandbox->early_port_count++] = port;
}

int sandbox_descriptor(const struct sandbox *sandbox)
{
    return sandbox->channel;
}

bool sandbox_next_event(struct sandbox *sandbox, struct note *event, struct error *error)
{
    if (!channel_receive(sandbox->channel, event, error))
        return explain_failure(sandbox, error);
    descriptor_close(&event->descriptor);
    sandbox->is_empty = event->kind == NOTE_EXITED_LAST;
    if (sandbox->is_empty)
        event->kind = NOTE_EXITED;
    return true;
}

void sandbox_pass_signal(struct sandbox *sandbox, int number)
{
    channel_send(sandbox->channel, NOTE_SIGNAL, number, -1);
}

bool sandbox_exec(struct sandbox *sandbox, int channel, struct error *error)
{
    if (!sandbox->has_started)
        return error_set(error, "the sandbox is still starting");
    return channel_send(sandbox->channel, NOTE_EXEC, 0, channel) ||
           error_system(error, "cannot reach the sandbox");
}

/* The shim exits at the end of the channel, and bubblewrap once the pid namespace is empty. */
void sandbox_end(struct sandbox *sandbox)
{
    if (sandbox->process <= 0)
        return;
    shutdown(sandbox->channel, SHUT_RDWR);
    process_reap(sandbox->process);
    sandbox->process = 0;
}

void sandbox_empty(struct sandbox *sandbox)
{
    if (!sandbox->is_empty)
        sandbox_end(sandbox);
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    sandbox_end(sandbox);
    for (size_t i = 0; i < sandbox->socket_count; i++)
        descriptor_close(&sandbox->sockets[i].descriptor);
    descriptor_close(&sandbox->channel);
    descriptor_close(&sandbox->complaints);
    free(sandbox->sockets);
    free(sandbox);
}
