#include "lib/net/loop.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

struct loop {
    struct event_base *base;
    struct list tasks;
    struct list last_tasks;
    size_t batch_limit; /* or 0 */
    size_t batch;       /* callbacks since the tasks last ran */
    bool stopping;
    char *scratch; /* or null */

    struct watch wake_up;
    pthread_mutex_t mail_lock;
    struct list mail;
};

struct posted_message {
    struct link link;
    void (*function)(void *argument);
    void *argument;
};

static struct posted_message *next_message(struct loop *loop)
{
    pthread_mutex_lock(&loop->mail_lock);
    struct link *link = list_shift(&loop->mail);
    pthread_mutex_unlock(&loop->mail_lock);
    return link ? CONTAINER_OF(link, struct posted_message, link) : NULL;
}

static void read_mail(struct watch *watch)
{
    struct loop *loop = CONTAINER_OF(watch, struct loop, wake_up);
    eventfd_t rings = 0;
    (void)eventfd_read(watch_descriptor(watch), &rings);
    for (struct posted_message *message = NULL; (message = next_message(loop)); free(message))
        message->function(message->argument);
}

void loop_post(struct loop *loop, void (*function)(void *argument), void *argument)
{
    struct posted_message *message = allocate(sizeof *message);
    message->function = function;
    message->argument = argument;
    pthread_mutex_lock(&loop->mail_lock);
    list_append(&loop->mail, &message->link);
    pthread_mutex_unlock(&loop->mail_lock);
    REQUIRE(eventfd_write(watch_descriptor(&loop->wake_up), 1) == 0);
}

static struct event_base *make_base(void)
{
    struct event_config *config = event_config_new();
    REQUIRE(config);
    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NOLOCK);
    event_config_require_features(config, EV_FEATURE_O1);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

struct loop *loop_new(struct error *error)
{
    int wake_up = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct event_base *base = wake_up >= 0 ? make_base() : NULL;
    if (!base) {
        error_format_system(error, "cannot make an event loop");
        if (wake_up >= 0)
            close(wake_up);
        return NULL;
    }
    struct loop *loop = allocate(sizeof *loop);
    loop->base = base;
    pthread_mutex_init(&loop->mail_lock, NULL);
    watch_init(&loop->wake_up, loop, wake_up, WATCH_READ, read_mail);
    watch_start(&loop->wake_up);
    return loop;
}

void loop_run_tasks(struct loop *loop)
{
    loop->batch = 0;
    for (struct link *link = NULL; (link = list_shift(&loop->tasks));) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        task->run(task);
    }
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    loop_run_tasks(loop);
    for (struct posted_message *message = NULL; (message = next_message(loop));)
        free(message);
    watch_stop(&loop->wake_up);
    close(watch_descriptor(&loop->wake_up));
    event_base_free(loop->base);
    pthread_mutex_destroy(&loop->mail_lock);
    free(loop->scratch);
    free(loop);
}

void loop_turn(struct loop *loop)
{
    /* Tasks from outside a turn may be all that the caller is waiting for. */
    if (!loop->tasks.first)
        REQUIRE(event_base_loop(loop->base, EVLOOP_ONCE) >= 0);
    loop_run_tasks(loop);
    LIST_EACH (link, &loop->last_tasks) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        task->run(task);
    }
}

void loop_end_turns_with(struct loop *loop, struct task *task)
{
    list_append(&loop->last_tasks, &task->link);
}

void loop_limit_batches(struct loop *loop, size_t count)
{
    loop->batch_limit = count;
}

void loop_run(struct loop *loop)
{
    while (!loop->stopping)
        loop_turn(loop);
    loop->stopping = false;
}

void loop_stop(struct loop *loop)
{
    loop->stopping = true;
}

char *loop_scratch(struct loop *loop)
{
    if (!loop->scratch)
        loop->scratch = allocate_raw(LOOP_SCRATCH_SIZE);
    return loop->scratch;
}

uint64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void task_schedule(struct loop *loop, struct task *task)
{
    if (!task->link.list)
        list_append(&loop->tasks, &task->link);
}

void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

static void arm(struct timer *timer, uint64_t now)
{
    uint64_t wait = timer->deadline - now;
    struct timeval interval = {(time_t)(wait / 1000), (suseconds_t)(wait % 1000 * 1000)};
    timer->armed_for = timer->deadline;
    REQUIRE(event_add(&timer->event, &interval) == 0);
}

static void on_timer(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    struct timer *timer = argument;
    uint64_t now = clock_now();
    if (now < timer->deadline) {
        arm(timer, now);
        return;
    }
    timer->deadline = 0;
    timer->expire(timer);
}

void timer_init(struct timer *timer, struct loop *loop, void (*expire)(struct timer *timer))
{
    *timer = (struct timer){.expire = expire};
    REQUIRE(event_assign(&timer->event, loop->base, -1, 0, on_timer, timer) == 0);
}

void timer_set(struct timer *timer, uint64_t milliseconds)
{
    uint64_t now = clock_now();
    bool armed = timer->deadline != 0;
    timer->deadline = now + milliseconds;
    if (!armed || timer->deadline < timer->armed_for)
        arm(timer, now);
}

void timer_cancel(struct timer *timer)
{
    if (timer->deadline)
        event_del(&timer->event);
    timer->deadline = 0;
}

static void on_ready(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    struct watch *watch = argument;
    struct loop *loop = watch->loop;
    watch->ready(watch);
    if (++loop->batch == loop->batch_limit)
        loop_run_tasks(loop);
}

void watch_init(struct watch *watch, struct loop *loop, int descriptor, enum watch_kind kind,
                void (*ready)(struct watch *watch))
{
    *watch = (struct watch){.loop = loop, .ready = ready};
    short what = (short)((int)kind | EV_PERSIST);
    REQUIRE(event_assign(&watch->event, loop->base, descriptor, what, on_ready, watch) == 0);
}

void watch_start(struct watch *watch)
{
    if (!watch->started)
        REQUIRE(event_add(&watch->event, NULL) == 0);
    watch->started = true;
}

void watch_stop(struct watch *watch)
{
    if (watch->started)
        event_del(&watch->event);
    watch->started = false;
}

void watch_close(struct watch *watch)
{
    if (!watch->started)
        return;
    watch_stop(watch);
    close(watch_descriptor(watch));
}

int watch_descriptor(const struct watch *watch)
{
    return event_get_fd(&watch->event);
}
