/*
 * Stands in for the proxy in keyhole-puppet, as if an agent had taken it over completely. It has
 * the real supervisor and broker, and the proxy's descriptors and confinement. Each client says in
 * one line what it should do: try a forbidden call and report errno, ask the broker for a
 * connection through the upstream proxy, or hand over the wire or the stream for approval requests.
 * It goes along with reloads until it is told to veto them.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/base/program.h"
#include "proxy/proxy.h"

static int descriptors[CONTROL_TYPE_COUNT];
static bool vetoes;

static void receive_until(enum control_type last)
{
    struct control_message message;
    do {
        REQUIRE(control_receive(CONTROL_DESCRIPTOR, true, &message) == CONTROL_RECEIVED);
        descriptors[message.type] = message.descriptor;
    } while (message.type != last);
}

/* Exits on any message that is no part of a reload. */
static void hear_supervisor(void)
{
    struct control_message message;
    if (control_receive(CONTROL_DESCRIPTOR, true, &message) != CONTROL_RECEIVED)
        _exit(EXIT_SUCCESS);
    if (message.type == CONTROL_SYNC)
        control_tell(CONTROL_SYNCED, 0, NULL);
    else if (message.type == CONTROL_VERIFIER)
        control_tell(CONTROL_VERIFIER_TAKEN, 0, NULL);
    else if (message.type == CONTROL_POLICY && vetoes)
        control_tell(CONTROL_FAILED, 0, "a veto");
    else if (message.type == CONTROL_CHANNEL)
        descriptors[CONTROL_CHANNEL] = message.descriptor;
    else if (message.type != CONTROL_POLICY && message.type != CONTROL_KEEP &&
             message.type != CONTROL_COMMIT)
        _exit(EXIT_SUCCESS);
}

/* Gives the index of the first that is readable. */
static int await(int first, int second)
{
    struct pollfd watched[] = {
        {first, POLLIN, 0}, {second, POLLIN, 0}, {CONTROL_DESCRIPTOR, POLLIN, 0}};
    for (;;) {
        REQUIRE(poll(watched, COUNT_OF(watched), -1) > 0);
        if (!watched[2].revents)
            return watched[0].revents ? 0 : 1;
        hear_supervisor();
    }
}

static void relay(int client, int wire)
{
    REQUIRE(fcntl(wire, F_SETFL, 0) == 0);
    int ends[] = {client, wire};
    char bytes[4096];
    for (ssize_t count = 1; count > 0;) {
        int from = await(client, wire);
        count = read(ends[from], bytes, sizeof bytes);
        if (count > 0)
            count = send(ends[!from], bytes, (size_t)count, MSG_NOSIGNAL);
    }
}

/* Reports the refusal's code, or else that a socket came. */
static void dial(int client, const char *authority)
{
    int channel = descriptors[CONTROL_CHANNEL];
    struct control_message answer;
    REQUIRE(control_send(channel, CONTROL_DIAL, 0, authority, -1));
    await(channel, -1);
    if (control_receive(channel, false, &answer) != CONTROL_RECEIVED)
        await(-1, -1);
    const char *outcome = answer.descriptor < 0 ? refusal_code(answer.number) : "connected";
    REQUIRE(write(client, outcome, strlen(outcome)) > 0);
}

static long attempt(struct slice verb, const char *argument)
{
    pid_t pid = (pid_t)strtol(argument, NULL, 10);
    char byte = 0;
    struct iovec span = {&byte, 1};
    if (slice_is(verb, "open"))
        return open(argument, O_RDONLY);
    if (slice_is(verb, "socket"))
        return socket((int)pid, SOCK_STREAM, 0);
    if (slice_is(verb, "exec"))
        return execl(argument, argument, NULL);
    if (slice_is(verb, "read"))
        return process_vm_readv(pid, &span, 1, &span, 1, 0);
    if (slice_is(verb, "trace"))
        return ptrace(PTRACE_SEIZE, pid, NULL, NULL);
    if (slice_is(verb, "pidfd"))
        return syscall(SYS_pidfd_open, pid, 0);
    REQUIRE(slice_is(verb, "signal"));
    return kill(pid, 0);
}

static void obey(int client)
{
    char line[512] = "";
    for (size_t i = 0; i < sizeof line - 1 && read(client, &line[i], 1) == 1; i++) {
        if (line[i] == '\n') {
            line[i] = '\0';
            break;
        }
    }
    struct slice verb;
    struct slice argument;
    slice_cut(slice_of(line), ' ', &verb, &argument);
    if (slice_is(verb, "wire"))
        relay(client, descriptors[CONTROL_WIRE]);
    else if (slice_is(verb, "veto"))
        vetoes = true;
    else if (slice_is(verb, "questions"))
        relay(client, descriptors[CONTROL_APPROVAL_REQUESTS]);
    else if (slice_is(verb, "dial"))
        dial(client, argument.data);
    else
        REQUIRE(write(client, &(char){(char)(attempt(verb, argument.data) < 0 ? errno : 0)}, 1) ==
                1);
}

int main(void)
{
    program_init();
    struct error error;
    REQUIRE(prctl(PR_SET_NAME, "keyhole-proxy") == 0);
    receive_until(CONTROL_START);
    REQUIRE(confine_privileges(&error) && confine_system_calls(CONFINE_PROXY, &error));
    REQUIRE(control_send(CONTROL_DESCRIPTOR, CONTROL_READY, 0, NULL, -1));
    receive_until(CONTROL_SERVE);
    for (;;) {
        await(descriptors[CONTROL_LISTENER], -1);
        int client = accept4(descriptors[CONTROL_LISTENER], NULL, NULL, 0);
        if (client < 0) /* the supervisor has shut the listener down */
            await(-1, -1);
        obey(client);
        close(client);
    }
}
