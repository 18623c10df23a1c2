#include "cli/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"

enum {
    LINE_LIMIT = 1024,
    SEND_PATIENCE = 5, /* seconds */
};

static bool read_message(struct child *child)
{
    struct control_message message;
    enum control_result result =
        control_receive(watch_descriptor(&child->control), false, &message);
    descriptor_close(&message.descriptor);
    if (result == CONTROL_ENDED)
        watch_stop(&child->control);
    if (result == CONTROL_RECEIVED)
        child->events->on_message(child, &message);
    return result == CONTROL_RECEIVED;
}

static void end_line(struct child *child)
{
    if (buffer_length(&child->line))
        child->events->on_line(child, buffer_string(&child->line));
    buffer_free(&child->line);
}

static bool read_errors(struct child *child)
{
    char text[4096];
    ssize_t count = read(watch_descriptor(&child->errors), text, sizeof text);
    if (count == 0)
        watch_stop(&child->errors);
    for (ssize_t i = 0; i < count; i++) {
        if (text[i] == '\n')
            end_line(child);
        else if (buffer_length(&child->line) < LINE_LIMIT)
            buffer_put_u8(&child->line, (uint8_t)text[i]);
    }
    return count > 0;
}

static void on_control(struct watch *watch)
{
    read_message(CONTAINER_OF(watch, struct child, control));
}

static void on_errors(struct watch *watch)
{
    read_errors(CONTAINER_OF(watch, struct child, errors));
}

static void close_watch(struct watch *watch)
{
    watch_stop(watch);
    close(watch_descriptor(watch));
}

static void on_exited(struct watch *watch)
{
    struct child *child = CONTAINER_OF(watch, struct child, exited);
    int status = 0;
    REQUIRE(TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0)) == child->pid);
    child->pid = 0;
    /* Its last words say why. */
    while (read_message(child) || read_errors(child))
        continue;
    end_line(child);
    close_watch(&child->control);
    close_watch(&child->errors);
    close_watch(&child->exited);
    child->events->on_exit(child, status);
}

/* main() keeps 0 to 2 open, so `control` and `errors` lie above them. */
static int spawn(struct child *child, int control, int errors)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    REQUIRE(!posix_spawn_file_actions_init(&files) && !posix_spawnattr_init(&attributes));
    REQUIRE(!posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) &&
            !posix_spawn_file_actions_adddup2(&files, errors, STDOUT_FILENO) &&
            !posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO) &&
            !posix_spawn_file_actions_adddup2(&files, control, CONTROL_DESCRIPTOR) &&
            !posix_spawn_file_actions_addclosefrom_np(&files, CONTROL_DESCRIPTOR + 1) &&
            !posix_spawn_file_actions_addchdir_np(&files, "/"));
    REQUIRE(!posix_spawnattr_setsigmask(&attributes, &none) &&
            !posix_spawnattr_setsigdefault(&attributes, &all) &&
            !posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
                                                       POSIX_SPAWN_SETSIGDEF));

    const char *openssl = getenv("OPENSSL_CONF");
    char *environment[] = {openssl ? format_string("OPENSSL_CONF=%s", openssl) : NULL, NULL};
    char *arguments[] = {format_string("keyhole-%s", child->name),
                         format_string("internal-%s", child->name), NULL};
    int cause =
        posix_spawn(&child->pid, "/proc/self/exe", &files, &attributes, arguments, environment);

    free(arguments[0]);
    free(arguments[1]);
    free(environment[0]);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return cause;
}

/* A descriptor that becomes readable when the new process has ended; or -1, with errno set. */
static int spawn_watched(struct child *child, int control, int errors)
{
    int cause = spawn(child, control, errors);
    int exited = cause ? -1 : (int)syscall(SYS_pidfd_open, child->pid, 0);
    if (!cause && exited < 0) {
        cause = errno;
        kill(child->pid, SIGKILL);
        waitpid(child->pid, NULL, 0);
    }
    if (cause)
        child->pid = 0;
    errno = cause;
    return exited;
}

bool child_start(struct child *child, struct error *error)
{
    int control[2] = {-1, -1};
    int errors[2] = {-1, -1};
    struct timeval patience = {.tv_sec = SEND_PATIENCE};
    bool ok = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) == 0 &&
              setsockopt(control[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
              pipe2(errors, O_CLOEXEC | O_NONBLOCK) == 0;
    int exited = ok ? spawn_watched(child, control[1], errors[1]) : -1;
    descriptor_close(&control[1]);
    descriptor_close(&errors[1]);
    if (exited < 0) {
        descriptor_close(&control[0]);
        descriptor_close(&errors[0]);
        return error_system(error, "cannot start the %s", child->name);
    }

    watch_init(&child->control, child->loop, control[0], WATCH_READ, on_control);
    watch_init(&child->errors, child->loop, errors[0], WATCH_READ, on_errors);
    watch_init(&child->exited, child->loop, exited, WATCH_READ, on_exited);
    watch_start(&child->control);
    watch_start(&child->errors);
    watch_start(&child->exited);
    return true;
}

void child_send(struct child *child, enum control_type type, uint32_t number, const char *text,
                int descriptor)
{
    if (child->pid &&
        !control_send(watch_descriptor(&child->control), type, number, text, descriptor))
        child_kill(child);
}

void child_kill(struct child *child)
{
    if (child->pid)
        kill(child->pid, SIGKILL);
}
