#include "lib/net/loop.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/unit/support/unit.h"

enum {
    OWNER_COUNT = 10,
};

/* Its callback asks for it to be freed, as a stream's does. */
struct owner {
    struct loop *loop;
    struct watch watch;
    struct task release;
};

static size_t waiting;
static size_t most_waiting;
static size_t released;

static void on_release(struct task *task)
{
    struct owner *owner = CONTAINER_OF(task, struct owner, release);
    watch_stop(&owner->watch);
    close(watch_descriptor(&owner->watch));
    free(owner);
    waiting--;
    released++;
}

static void on_ready(struct watch *watch)
{
    struct owner *owner = CONTAINER_OF(watch, struct owner, watch);
    task_schedule(owner->loop, &owner->release);
    most_waiting = size_max(most_waiting, ++waiting);
}

static void tasks_wait_for_no_more_callbacks_than_the_limit(UNUSED void **state)
{
    static const size_t cases[][2] = {{0, OWNER_COUNT}, {1, 1}, {4, 4}, {64, OWNER_COUNT}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct loop *loop = loop_new(&error);
        loop_limit_batches(loop, cases[i][0]);
        for (size_t j = 0; j < OWNER_COUNT; j++) {
            struct owner *owner = allocate(sizeof *owner);
            *owner = (struct owner){.loop = loop, .release.run = on_release};
            watch_init(&owner->watch, loop, eventfd(1, EFD_CLOEXEC), WATCH_READ, on_ready);
            watch_start(&owner->watch);
        }
        most_waiting = released = 0;
        loop_turn(loop);
        assert_int_equal(most_waiting, cases[i][1]);
        assert_int_equal(released, OWNER_COUNT);
        loop_free(loop);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_wait_for_no_more_callbacks_than_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
