#include "worker/trimmer.h"

#include <malloc.h>

enum {
    PERIOD = 400, /* milliseconds */
    /* A timer's own turns count too, and it may take more than one. */
    QUIET_TURNS = 8,
};

/* Its turn is all that is needed. */
static void end_period(struct timer *timer)
{
    (void)timer;
}

static void count_turn(struct task *task)
{
    struct trimmer *trimmer = CONTAINER_OF(task, struct trimmer, after_turn);
    trimmer->turns++;
    if (trimmer->period.deadline)
        return;
    /* The first turn of all is the one that woke the worker. */
    if (trimmer->turns > 1 && trimmer->turns <= QUIET_TURNS) {
        malloc_trim(0);
        trimmer->turns = 0;
        return;
    }
    trimmer->turns = 1;
    timer_set(&trimmer->period, PERIOD);
}

void trimmer_start(struct trimmer *trimmer, struct loop *loop)
{
    *trimmer = (struct trimmer){.after_turn.run = count_turn};
    timer_init(&trimmer->period, loop, end_period);
    loop_end_turns_with(loop, &trimmer->after_turn);
}
