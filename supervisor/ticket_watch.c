#include "supervisor/ticket_watch.h"

#include "lib/base/file.h"
#include "policy/ticket/verifier.h"
#include "supervisor/sessions.h"
#include "supervisor/ticket_files.h"

enum {
    LOOK_INTERVAL = 1000, /* both in milliseconds */
    TIMEOUT = 5000,
};

static bool put_in_force(struct ticket_watch *watch, const struct ticket_keys *keys,
                         struct slice revocations, struct error *error)
{
    SCOPED(buffer_free) struct buffer encoded = {0};
    verifier_encode(keys, revocations, &encoded);
    int file = memory_file("verifier", buffer_slice(&encoded), error);
    if (file < 0)
        return false;
    descriptor_close(&watch->file);
    watch->file = file;
    sessions_tell(watch->sessions, CONTROL_VERIFIER, 0, file);
    for (size_t i = 0; i < COUNT_OF(watch->processes); i++) {
        struct ticket_watch_process *process = &watch->processes[i];
        if (process->child->pid && process->unconfirmed++ == 0)
            timer_set(&process->deadline, TIMEOUT);
        child_send(process->child, CONTROL_VERIFIER, 1, NULL, file);
    }
    return true;
}

static bool read_keys(struct ticket_watch *watch, struct error *error)
{
    struct ticket_keys keys = {0};
    for (size_t i = 0; i < watch->options->ticket_key_count; i++) {
        if (!ticket_files_read_keys(watch->options->ticket_keys[i], &keys, error))
            return false;
    }
    if (keys.count == watch->keys.count &&
        memcmp(keys.each, watch->keys.each, sizeof keys.each) == 0)
        return true;
    if (!put_in_force(watch, &keys, buffer_slice(&watch->revocations), error))
        return false;
    watch->keys = keys;
    return true;
}

static bool take_list(struct ticket_watch *watch, struct slice text, struct error *error)
{
    if (text.length && slice_equal(text, buffer_slice(&watch->revocations)))
        return true;
    struct revocations parsed = {0};
    bool ok = revocations_parse(text, &parsed, error) ||
              error_wrap(error, "%s", watch->options->revocations);
    revocations_free(&parsed);
    if (!ok || !put_in_force(watch, &watch->keys, text, error))
        return false;
    buffer_clear(&watch->revocations);
    buffer_append(&watch->revocations, text);
    return true;
}

static bool read_list(struct ticket_watch *watch, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    bool ok = ticket_files_read_list(watch->options->revocations, &text, error) &&
              take_list(watch, buffer_slice(&text), error);
    watch->problem = ok ? (struct error){0} : *error;
    return ok;
}

static void on_next_look(struct timer *timer)
{
    struct ticket_watch *watch = CONTAINER_OF(timer, struct ticket_watch, next_look);
    struct error known = watch->problem;
    struct error error;
    timer_set(timer, LOOK_INTERVAL);
    if (!read_list(watch, &error) && strcmp(known.message, error.message) != 0)
        supervisor_notice(watch->options, "the last good revocations stay in force: %s",
                          error.message);
}

bool ticket_watch_read_all(struct ticket_watch *watch, struct error *error)
{
    if (!watch->options->revocations)
        return true;
    bool has_keys = read_keys(watch, error);
    return read_list(watch, error) && has_keys;
}

static void on_answer(struct timer *timer)
{
    struct ticket_watch *watch = CONTAINER_OF(timer, struct ticket_watch, answer);
    if (watch->processes[0].unconfirmed || watch->processes[1].unconfirmed)
        return;
    for (struct link *link = NULL; (link = list_shift(&watch->waits));) {
        struct reload_wait *wait = CONTAINER_OF(link, struct reload_wait, link);
        wait->caveats = &(struct words){0};
        wait->done(wait, NULL);
    }
}

bool ticket_watch_await_list(struct ticket_watch *watch, struct reload_wait *wait,
                             struct error *error)
{
    if (!watch->options->revocations)
        return error_set(error, "this instance takes no tickets");
    if (!read_list(watch, error))
        return false;
    list_append(&watch->waits, &wait->link);
    timer_set(&watch->answer, 0);
    return true;
}

static struct ticket_watch_process *process_of(struct ticket_watch *watch,
                                               const struct child *child)
{
    return &watch->processes[child == watch->processes[1].child];
}

static void stop_awaiting(struct ticket_watch *watch, struct ticket_watch_process *process)
{
    process->unconfirmed = 0;
    timer_cancel(&process->deadline);
    timer_set(&watch->answer, 0);
}

bool ticket_watch_take(struct ticket_watch *watch, const struct child *child,
                       const struct control_message *message)
{
    struct ticket_watch_process *process = process_of(watch, child);
    if (message->type != CONTROL_VERIFIER_TAKEN || process->unconfirmed == 0)
        return false;
    if (--process->unconfirmed == 0)
        stop_awaiting(watch, process);
    return true;
}

void ticket_watch_lose_process(struct ticket_watch *watch, const struct child *child)
{
    stop_awaiting(watch, process_of(watch, child));
}

static void on_deadline(struct timer *timer)
{
    child_kill(CONTAINER_OF(timer, struct ticket_watch_process, deadline)->child);
}

bool ticket_watch_open(struct ticket_watch *watch, struct loop *loop, struct error *error)
{
    watch->file = -1;
    timer_init(&watch->next_look, loop, on_next_look);
    timer_init(&watch->answer, loop, on_answer);
    for (size_t i = 0; i < COUNT_OF(watch->processes); i++)
        timer_init(&watch->processes[i].deadline, loop, on_deadline);
    if (watch->options->revocations)
        timer_set(&watch->next_look, LOOK_INTERVAL);
    return ticket_watch_read_all(watch, error);
}

void ticket_watch_close(struct ticket_watch *watch)
{
    on_answer(&watch->answer);
    timer_cancel(&watch->answer);
    timer_cancel(&watch->next_look);
    descriptor_close(&watch->file);
    buffer_free(&watch->revocations);
}
