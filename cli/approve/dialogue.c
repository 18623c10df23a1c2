#include "cli/approve/dialogue.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/approve/queue.h"
#include "cli/approve/terminal.h"

enum {
    TICK = 1000,     /* milliseconds */
    PROMPT_ROWS = 5, /* at most, with warnings */
};

/* Callbacks only end a turn of the loop. All else happens between turns, in dialogue_run(). */
struct dialogue {
    struct instances *instances;
    struct watch keyboard;
    struct timer tick;
    struct buffer typed;
    json_t *passed;            /* by ID, those not to show: true if skipped, false if dealt with */
    struct held_request shown; /* or none */
    bool has_gaps;             /* the operator has not been shown all of it */
    /* A request went from the screen unanswered, and the next line may be meant for that one. */
    bool needs_confirming;
    bool said_idle;
    bool has_quit;
};

static const char keys[] =
    "y  send this request, once\n"
    "r  send it, and until its instance ends each one from this sandbox with the\n"
    "   same method, URL, operations and secrets, whatever else is in it\n"
    "n  refuse it\n"
    "v  view all of it\n"
    "s  leave it waiting, and go to the next\n"
    "q  quit, and leave all waiting\n";

static bool is_showing(const struct dialogue *dialogue)
{
    return dialogue->shown.approval.id[0] != '\0';
}

static void say(enum display_style style, const char *text)
{
    struct display display = terminal_display();
    struct buffer output = {0};
    display_styled(&display, style, text, &output);
    buffer_put_u8(&output, '\n');
    terminal_write(&output);
}

/* The requests that are waiting and have not been answered here. */
static size_t count_waiting(const struct dialogue *dialogue)
{
    size_t count = 0;
    size_t waiting = 0;
    struct queue_entry *entries = queue_entries(dialogue->instances, &count);
    for (size_t i = 0; i < count; i++)
        waiting += !json_is_false(json_object_get(dialogue->passed, entries[i].id));
    free(entries);
    return waiting;
}

static void put_status(const struct dialogue *dialogue, struct buffer *output)
{
    display_duration(output, request_milliseconds_left(&dialogue->shown));
    buffer_printf(output, " left, %zu more waiting", size_max(count_waiting(dialogue), 1) - 1);
}

/* In place: new lines would let an agent scroll the request away, by sending more. */
static void refresh_status(struct dialogue *dialogue)
{
    if (!terminal_moves_cursor())
        return;
    struct buffer output = {0};
    buffer_append(&output, SLICE("\0337\033[A\r"));
    put_status(dialogue, &output);
    buffer_append(&output, SLICE("\033[K\0338"));
    terminal_write(&output);
    timer_set(&dialogue->tick, TICK);
}

/* Only what is typed after all else is on the screen can be an answer. */
static void prompt(struct dialogue *dialogue)
{
    if (dialogue->has_gaps)
        say(STYLE_WARNING, "You have not seen all of this request; v shows it.");
    say(STYLE_STRONG, "y once, r for this run, n no, v view all, s skip, q quit, ? help");
    terminal_discard(&dialogue->typed);
    struct buffer output = {0};
    put_status(dialogue, &output);
    buffer_append(&output, SLICE("\nanswer> "));
    terminal_write(&output);
}

static size_t count_rows(struct slice text)
{
    size_t count = 0;
    for (struct slice row; slice_next(&text, '\n', &row);)
        count++;
    return count;
}

static void draw(struct dialogue *dialogue, bool in_full, const char *warning)
{
    struct display display = terminal_display();
    struct buffer output = {0};
    buffer_put_u8(&output, '\n');
    dialogue->has_gaps = display_request(&display, &dialogue->shown, in_full, &output);
    if (count_rows(buffer_slice(&output)) + PROMPT_ROWS > display.rows) {
        /* Its top has scrolled away. */
        buffer_printf(&output, "That was request %s:\n", dialogue->shown.approval.id);
        display_reminder(&display, &dialogue->shown, &output);
    }
    terminal_write(&output);
    if (warning)
        say(STYLE_WARNING, warning);
    prompt(dialogue);
}

static void dismiss(struct dialogue *dialogue, bool is_skipped)
{
    (void)json_object_set_new(dialogue->passed, dialogue->shown.approval.id,
                              json_boolean(is_skipped));
    request_free(&dialogue->shown);
    timer_cancel(&dialogue->tick);
    dialogue->said_idle = false;
}

static void answer(struct dialogue *dialogue, enum approval_answer choice, bool needs_confirming)
{
    const char *id = dialogue->shown.approval.id;
    if (needs_confirming && choice != APPROVAL_NO) {
        draw(dialogue, false,
             "The request changed since you last typed. Answer again for this one.");
        return;
    }
    struct error error;
    bool ok = queue_answer(queue_holder(dialogue->instances, id), id, choice, &error);
    if (ok)
        (void)printf("Request %s: %s.\n", id, queue_describe_answer(choice));
    else
        report("%s: %s", id, error.message);
    dismiss(dialogue, !ok);
}

static bool is_word(struct slice line, const char *word)
{
    return slice_equal_fold(line, slice_of(word)) ||
           slice_equal_fold(line, slice_take(slice_of(word), 1));
}

static void take_line(struct dialogue *dialogue, struct slice line)
{
    bool needs_confirming = dialogue->needs_confirming;
    dialogue->needs_confirming = false;
    if (is_word(line, "quit")) {
        dialogue->has_quit = true;
    } else if (!is_showing(dialogue)) {
        json_object_clear(dialogue->passed);
        dialogue->said_idle = false;
    } else if (is_word(line, "yes")) {
        answer(dialogue, APPROVAL_ONCE, needs_confirming);
    } else if (is_word(line, "run")) {
        answer(dialogue, APPROVAL_RUN, needs_confirming);
    } else if (is_word(line, "no")) {
        answer(dialogue, APPROVAL_NO, needs_confirming);
    } else if (is_word(line, "view")) {
        draw(dialogue, true, NULL);
    } else if (is_word(line, "skip")) {
        dismiss(dialogue, true);
    } else {
        /* This may be the Enter of an answer whose letter was discarded. */
        dialogue->needs_confirming = needs_confirming;
        (void)fputs(keys, stdout);
        prompt(dialogue);
    }
}

static void notice_departures(struct dialogue *dialogue)
{
    const char *id = dialogue->shown.approval.id;
    if (is_showing(dialogue) && !queue_holder(dialogue->instances, id)) {
        bool has_expired = request_milliseconds_left(&dialogue->shown) < TICK;
        SCOPED_STRING text =
            format_string("\nRequest %s %s.", id,
                          has_expired ? "has expired" : "was withdrawn, or answered elsewhere");
        say(STYLE_WARNING, text);
        dismiss(dialogue, false);
        dialogue->needs_confirming = true;
    }
    void *next = NULL;
    json_t *value = NULL;
    json_object_foreach_safe(dialogue->passed, next, id, value)
    {
        if (!queue_holder(dialogue->instances, id))
            (void)json_object_del(dialogue->passed, id);
    }
}

/* False if there is none to try. */
static bool show_next(struct dialogue *dialogue)
{
    size_t count = 0;
    struct queue_entry *entries = queue_entries(dialogue->instances, &count);
    size_t i = 0;
    while (i < count && (entries[i].instance->state != INSTANCE_IDLE ||
                         json_object_get(dialogue->passed, entries[i].id)))
        i++;
    if (i < count) {
        SCOPED_STRING id = copy_string(entries[i].id);
        if (queue_fetch(entries[i].instance, id, &dialogue->shown))
            draw(dialogue, false, NULL);
        else
            (void)json_object_set_new(dialogue->passed, id, json_true());
    }
    free(entries);
    return i < count;
}

static void say_idle(struct dialogue *dialogue)
{
    if (dialogue->said_idle)
        return;
    dialogue->said_idle = true;
    say(STYLE_FAINT, count_waiting(dialogue)
                         ? "Waiting for requests. Enter shows the skipped ones again; q quits."
                         : "Waiting for requests; q quits.");
}

/* True if something happened, after which there may be more to do before the loop turns. */
static bool advance(struct dialogue *dialogue)
{
    notice_departures(dialogue);
    if (!is_showing(dialogue) && show_next(dialogue))
        return true;
    enum terminal_reading reading = terminal_read(&dialogue->typed);
    if (reading == TERMINAL_LINE) {
        take_line(dialogue, slice_trim(buffer_slice(&dialogue->typed)));
        buffer_clear(&dialogue->typed);
    } else if (reading == TERMINAL_CLOSED) {
        (void)putchar('\n');
        dialogue->has_quit = true;
    } else if (is_showing(dialogue)) {
        refresh_status(dialogue);
    } else {
        say_idle(dialogue);
    }
    return reading != TERMINAL_NOTHING;
}

bool dialogue_run(struct instances *instances, struct error *error)
{
    struct dialogue dialogue = {.instances = instances, .passed = json_object()};
    /* It stops itself, or unread input would spin the loop while a reply is awaited. */
    watch_init(&dialogue.keyboard, instances->loop, STDIN_FILENO, WATCH_READ, watch_stop);
    timer_init(&dialogue.tick, instances->loop, timer_cancel);
    bool ok = true;
    while (!dialogue.has_quit && (ok = instances_follow(instances, error))) {
        if (!advance(&dialogue)) {
            watch_start(&dialogue.keyboard);
            loop_turn(instances->loop);
        }
    }
    /* Or the shell would get it. */
    terminal_discard(&dialogue.typed);
    watch_stop(&dialogue.keyboard);
    timer_cancel(&dialogue.tick);
    request_free(&dialogue.shown);
    buffer_free(&dialogue.typed);
    json_decref(dialogue.passed);
    return ok;
}
