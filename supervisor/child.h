/*
 * A child process, seen from the supervisor: an executable that is started with nothing but its
 * control socket. Its standard error is a pipe, so that it never touches the user's terminal.
 */
#pragma once

#include <sys/types.h>

#include "ipc/control.h"
#include "lib/net/loop.h"

struct child;

struct child_events {
    void (*on_message)(struct child *child, const struct control_message *message);
    void (*on_line)(struct child *child, const char *line);
    /* The child may be started again from here. `status` is as from waitpid(). */
    void (*on_exit)(struct child *child, int status);
};

/* Set the first three. It lives in its owner. */
struct child {
    enum child_kind kind;
    struct loop *loop;
    const struct child_events *events;

    pid_t pid;         /* 0 while it is not running */
    bool is_ready;     /* kept by its owner */
    bool must_keep_up; /* likewise; it is killed as soon as a message does not fit */
    struct watch control;
    struct watch errors;
    struct watch exited;
    struct buffer line;
    struct buffer inbox; /* of control_message */
    struct timer delivery;
};

MUST_CHECK bool child_start(struct child *child, struct error *error);

/* A child that does not take its messages is killed, so the caller need not check. */
void child_send(struct child *child, enum control_type type, uint32_t number, const char *text,
                int descriptor);
void child_send_about(struct child *child, uint32_t generation, enum control_type type,
                      uint32_t number, const char *text, int descriptor);

MUST_CHECK bool child_make_pair(int type, int pair[2], struct error *error);
/* Gives each an end of a new socket pair of this kind, in a message of this type. */
MUST_CHECK bool children_share_pair(struct child *one, struct child *other, uint32_t generation,
                                    enum control_type type, uint32_t number, const char *text,
                                    int kind, struct error *error);

/* CHILD_KIND_COUNT if all are ready. */
enum child_kind children_find_unready(struct child *const children[CHILD_KIND_COUNT]);

/* Does nothing to a child that is not running. `on_exit` follows. */
void child_kill(struct child *child);
