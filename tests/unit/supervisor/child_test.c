#include "supervisor/child.h"

#include "lib/base/process.h"
#include "tests/unit/support/fixture.h"

enum {
    FLOOD = 100 * 1000
};

static size_t delivered;

/* The child is a program that says nothing, and the test speaks for it. */
void fill_plan(struct process_plan *plan) __asm__("__wrap_executables_fill_plan");
void fill_plan(struct process_plan *plan)
{
    static const char *const arguments[] = {"sleep", "60", NULL};
    plan->program = "/bin/sleep";
    plan->arguments = arguments;
    plan->environment = &arguments[2];
}

static void add_message(struct child *child)
{
    struct control_message message = {.type = CONTROL_SECRET_WANTED, .descriptor = -1};
    buffer_append(&child->inbox, slice_bytes(&message, sizeof message));
}

/* As when a child sends another message while the supervisor waits for room to answer it. */
static void provoke_another(struct child *child, const struct control_message *message UNUSED)
{
    if (++delivered < FLOOD)
        add_message(child);
}

static void on_exit_of_child(struct child *child UNUSED, int status UNUSED)
{
}

static void a_child_that_never_stops_talking_leaves_the_loop_turning(void **state UNUSED)
{
    static const struct child_events events = {provoke_another, NULL, on_exit_of_child};
    struct error error;
    struct loop *loop = loop_new(&error);
    struct child child = {.kind = CHILD_BROKER, loop, &events};
    assert_true(loop && child_start(&child, &error));
    add_message(&child);
    timer_set(&child.delivery, 0);
    while (!delivered)
        loop_turn(loop);
    size_t in_first_turn = delivered;
    while (delivered < FLOOD)
        loop_turn(loop);

    child_kill(&child);
    while (child.pid)
        loop_turn(loop);
    loop_free(loop);
    assert_in_range(in_first_turn, 1, FLOOD / 10);
    assert_int_equal(delivered, FLOOD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_that_never_stops_talking_leaves_the_loop_turning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
