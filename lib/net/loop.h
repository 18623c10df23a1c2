/*
 * One thread's event loop: libevent for readiness, timers and signals, and a queue of tasks.
 *
 * A turn runs the callbacks of all ready descriptors and timers, and then the tasks. Writing and
 * freeing are tasks, which gives one write per socket per turn, and means that nothing is freed
 * inside its own callback.
 *
 * Tasks, timers and watches live inside their owner, which a callback finds with CONTAINER_OF. The
 * owner cancels them before it goes; cancelling one that is idle or all zeros does nothing.
 */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>
#include <stdint.h>

#include "lib/base/list.h"
#include "lib/base/memory.h"

struct loop;

struct task {
    struct link link;
    void (*run)(struct task *task);
};

struct timer {
    struct event event;
    void (*expire)(struct timer *timer);
    uint64_t deadline; /* 0 while not set */
    uint64_t armed_for;
};

enum watch_kind {
    WATCH_READ = EV_READ,
    WATCH_WRITE = EV_WRITE,
    WATCH_SIGNAL = EV_SIGNAL, /* of one loop per process; the descriptor is the signal's number */
};

/* Level-triggered, and on until it is stopped. */
struct watch {
    struct event event;
    struct loop *loop;
    void (*ready)(struct watch *watch);
    bool started;
};

MUST_CHECK struct loop *loop_new(struct error *error);
void loop_free(struct loop *loop);

/* Waits for something to happen, unless tasks are waiting already, and runs one turn. */
void loop_turn(struct loop *loop);
/* Runs the task at the very end of every turn from now on. It must schedule no task. */
void loop_end_turns_with(struct loop *loop, struct task *task);
/*
 * From now on, a long turn also runs the tasks after every `count` callbacks of descriptors, so
 * that output does not pile up behind thousands of reads. No task may then call loop_turn().
 */
void loop_limit_batches(struct loop *loop, size_t count);
/* Runs tasks until there are none. For tearing down; never from inside a turn. */
void loop_run_tasks(struct loop *loop);
/* Runs turns until loop_stop(). */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);

/* The only call that another thread may make: runs `function` on the loop's thread. */
void loop_post(struct loop *loop, void (*function)(void *argument), void *argument);

#define LOOP_SCRATCH_SIZE (256 * 1024)
/* Memory that a callback may use until it returns. It is never wiped, so it is for ciphertext. */
char *loop_scratch(struct loop *loop);

/* Monotonic milliseconds. */
uint64_t clock_now(void);

/* Runs the task at the end of this turn, once, however often it is scheduled until then. */
void task_schedule(struct loop *loop, struct task *task);
void task_cancel(struct task *task);

void timer_init(struct timer *timer, struct loop *loop, void (*expire)(struct timer *timer));
/* Replaces the deadline. Moving it later costs a reading of the clock and no more. */
void timer_set(struct timer *timer, uint64_t milliseconds);
void timer_cancel(struct timer *timer);

void watch_init(struct watch *watch, struct loop *loop, int descriptor, enum watch_kind kind,
                void (*ready)(struct watch *watch));
void watch_start(struct watch *watch);
/* Call this before closing the descriptor. */
void watch_stop(struct watch *watch);
/* Stops it and closes its descriptor. Does nothing unless it is started. */
void watch_close(struct watch *watch);
int watch_descriptor(const struct watch *watch);
