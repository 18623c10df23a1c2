#include "supervisor/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "supervisor/executables.h"

enum {
    LINE_LIMIT = 1024,
    SEND_TIMEOUT = 5 * 1000,                     /* milliseconds */
    MESSAGES_PER_TURN = 4 * POLICY_SECRET_LIMIT, /* more than loading one policy provokes */
    INBOX_LIMIT = 16 * 1024, /* messages; a reload provokes one for each policy */
};

/* Adds one message to the inbox. */
static bool receive(struct child *child)
{
    struct control_message message = {0};
    enum packet_result result = control_receive(watch_descriptor(&child->control), false, &message);
    bool is_permitted = result == PACKET_RECEIVED && control_may_come_from(&message, child->kind) &&
                        buffer_length(&child->inbox) < INBOX_LIMIT * sizeof message;
    descriptor_close(&message.descriptor);
    if (result == PACKET_ENDED)
        watch_stop(&child->control);
    if (is_permitted)
        buffer_append(&child->inbox, slice_bytes(&message, sizeof message));
    else if (result == PACKET_RECEIVED)
        child_kill(child);
    return result == PACKET_RECEIVED;
}

/* Answering a message can add to the inbox, so a child could keep it from ever being empty. */
static void deliver(struct timer *timer)
{
    struct child *child = CONTAINER_OF(timer, struct child, delivery);
    for (int count = 0; count < MESSAGES_PER_TURN && buffer_length(&child->inbox); count++) {
        struct control_message message;
        memcpy(&message, buffer_slice(&child->inbox).data, sizeof message);
        buffer_consume(&child->inbox, sizeof message);
        child->events->on_message(child, &message);
    }
    if (buffer_length(&child->inbox))
        timer_set(timer, 0);
    else
        buffer_free(&child->inbox);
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
    struct child *child = CONTAINER_OF(watch, struct child, control);
    for (int count = 0; count < MESSAGES_PER_TURN && receive(child); count++)
        continue;
    deliver(&child->delivery);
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
    int status = process_reap(child->pid);
    child->pid = 0;
    /* Its last words say why. */
    while (receive(child) || buffer_length(&child->inbox))
        deliver(&child->delivery);
    timer_cancel(&child->delivery);
    while (read_errors(child))
        continue;
    end_line(child);
    close_watch(&child->control);
    close_watch(&child->errors);
    close_watch(&child->exited);
    child->events->on_exit(child, status);
}

static int spawn(struct child *child, int control, int errors, struct error *error)
{
    char *name = format_string("keyhole-%s", child_kind_name(child->kind));
    struct process_plan plan = {
        .arguments = (const char *[]){name, NULL},
        .descriptors = {-1, errors, errors, [CONTROL_DESCRIPTOR] = control},
        .descriptor_count = CONTROL_DESCRIPTOR + 1,
    };
    executables_fill_plan(&plan);
    int exited = process_start(&plan, &child->pid, error);
    free(name);
    return exited;
}

bool child_start(struct child *child, struct error *error)
{
    int control[2] = {-1, -1};
    int errors[2] = {-1, -1};
    bool ok = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) == 0 &&
              fcntl(control[0], F_SETFL, O_NONBLOCK) == 0 &&
              pipe2(errors, O_CLOEXEC | O_NONBLOCK) == 0;
    if (!ok)
        error_format_system(error, "cannot start the %s", child_kind_name(child->kind));
    int exited = ok ? spawn(child, control[1], errors[1], error) : -1;
    descriptor_close(&control[1]);
    descriptor_close(&errors[1]);
    if (exited < 0) {
        descriptor_close(&control[0]);
        descriptor_close(&errors[0]);
        return false;
    }

    timer_init(&child->delivery, child->loop, deliver);
    watch_init(&child->control, child->loop, control[0], WATCH_READ, on_control);
    watch_init(&child->errors, child->loop, errors[0], WATCH_READ, on_errors);
    watch_init(&child->exited, child->loop, exited, WATCH_READ, on_exited);
    watch_start(&child->control);
    watch_start(&child->errors);
    watch_start(&child->exited);
    return true;
}

/*
 * The child may be waiting to send too, and so its messages are taken meanwhile. They are delivered
 * later, since the caller is in the middle of something.
 */
static bool await_room(struct child *child, uint64_t deadline)
{
    struct pollfd wait = {watch_descriptor(&child->control), POLLIN | POLLOUT, 0};
    uint64_t now = clock_now();
    if (now >= deadline)
        return false;
    if (poll(&wait, 1, (int)(deadline - now)) <= 0 || wait.revents & POLLOUT)
        return true;
    timer_set(&child->delivery, 0);
    return receive(child);
}

void child_send_about(struct child *child, uint32_t generation, enum control_type type,
                      uint32_t number, const char *text, int descriptor)
{
    uint64_t deadline = clock_now() + SEND_TIMEOUT;
    while (child->pid && !control_send(watch_descriptor(&child->control), generation, type, number,
                                       text, descriptor)) {
        if (errno != EAGAIN || child->must_keep_up || !await_room(child, deadline)) {
            child_kill(child);
            return;
        }
    }
}

void child_send(struct child *child, enum control_type type, uint32_t number, const char *text,
                int descriptor)
{
    child_send_about(child, 0, type, number, text, descriptor);
}

bool child_make_pair(int type, int pair[2], struct error *error)
{
    return socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0 ||
           error_system(error, "cannot make a socket pair");
}

bool children_share_pair(struct child *one, struct child *other, uint32_t generation,
                         enum control_type type, uint32_t number, const char *text, int kind,
                         struct error *error)
{
    int pair[2];
    if (!child_make_pair(kind, pair, error))
        return false;
    child_send_about(one, generation, type, number, text, pair[0]);
    child_send_about(other, generation, type, number, text, pair[1]);
    descriptor_close(&pair[0]);
    descriptor_close(&pair[1]);
    return true;
}

enum child_kind children_find_unready(struct child *const children[CHILD_KIND_COUNT])
{
    enum child_kind kind = 0;
    while (kind < CHILD_KIND_COUNT && children[kind]->is_ready)
        kind++;
    return kind;
}

void child_kill(struct child *child)
{
    if (child->pid)
        kill(child->pid, SIGKILL);
}
