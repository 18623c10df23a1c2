#include "cli/run/notifier.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"

#define TITLE "keyhole"
#define TEXT "A request is waiting. To answer, run: keyhole approve"

#define BELL "\a"
#define OSC_9 "\033]9;" TITLE ": " TEXT "\033\\"
#define OSC_99 "\033]99;;" TITLE ": " TEXT "\033\\"
#define OSC_777 "\033]777;notify;" TITLE ";" TEXT "\033\\"

/* Not from PATH, which may hold folders that a sandbox has written. */
#define DESKTOP_PROGRAM "/usr/bin/notify-send"

enum {
    INTERVAL = 30 * 1000, /* milliseconds; well within the default ask_timeout */
};

/* By how a variable starts. Other terminals might print a sequence that they do not know. */
static const struct {
    const char *variable;
    const char *start;
    const char *sequence;
} terminals[] = {
    {"TERM", "xterm-kitty", BELL OSC_99},
    {"TERM", "xterm-ghostty", BELL OSC_777},
    {"TERM", "foot", BELL OSC_777},
    {"TERM_PROGRAM", "WezTerm", BELL OSC_777},
    {"TERM_PROGRAM", "iTerm.app", BELL OSC_9},
    {"LC_TERMINAL", "iTerm2", BELL OSC_9},
};

struct notifier {
    struct loop *loop;
    struct approvals *approvals;
    struct approvals_watch watch;
    struct timer pause;
    bool is_pausing;
    bool has_news; /* a request came during the pause */
    pid_t desktop; /* 0 unless that program is running */
    struct watch desktop_exited;
};

/* Null if none is known. tmux and screen pass on only the bell. */
static const char *find_sequence(void)
{
    for (size_t i = 0; !getenv("TMUX") && !getenv("STY") && i < COUNT_OF(terminals); i++) {
        if (slice_starts_with(slice_of(getenv(terminals[i].variable)),
                              slice_of(terminals[i].start)))
            return terminals[i].sequence;
    }
    return NULL;
}

/* In one write, so that the command's output cannot come in between. It never waits. */
static bool write_to_terminal(const char *text)
{
    SCOPED_DESCRIPTOR terminal = open("/dev/tty", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    return terminal >= 0 && write(terminal, text, strlen(text)) > 0;
}

static void end_desktop_program(struct watch *watch)
{
    struct notifier *notifier = CONTAINER_OF(watch, struct notifier, desktop_exited);
    if (!notifier->desktop)
        return;
    watch_close(watch);
    (void)process_end_group(notifier->desktop);
    notifier->desktop = 0;
}

static void tell_desktop(struct notifier *notifier)
{
    static const char *const names[] = {"DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"};
    SCOPED(words_free) struct words environment = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value)
            words_set(&environment, slice_of(names[i]), slice_of(value));
    }
    if (!environment.count || access(DESKTOP_PROGRAM, X_OK) < 0)
        return;

    end_desktop_program(&notifier->desktop_exited);
    struct process_plan plan = {
        .program = DESKTOP_PROGRAM,
        .arguments = (const char *const[]){DESKTOP_PROGRAM, TITLE, TEXT, NULL},
        .environment = (const char *const *)environment.items,
        .descriptors = {-1, -1, -1},
        .descriptor_count = 3,
    };
    struct error ignored;
    pid_t pid = 0;
    int exited = process_start(&plan, &pid, &ignored);
    if (exited < 0)
        return;
    notifier->desktop = pid;
    watch_init(&notifier->desktop_exited, notifier->loop, exited, WATCH_READ, end_desktop_program);
    watch_start(&notifier->desktop_exited);
}

static void notify(struct notifier *notifier)
{
    const char *sequence = find_sequence();
    if (!write_to_terminal(sequence ? sequence : BELL) || !sequence)
        tell_desktop(notifier);
    notifier->is_pausing = true;
    timer_set(&notifier->pause, INTERVAL);
}

static void on_pause_ended(struct timer *timer)
{
    struct notifier *notifier = CONTAINER_OF(timer, struct notifier, pause);
    notifier->is_pausing = false;
    if (notifier->has_news && approvals_next(notifier->approvals, NULL))
        notify(notifier);
    notifier->has_news = false;
}

static void on_queue_changed(struct approvals_watch *watch, const struct approval *arrived)
{
    struct notifier *notifier = CONTAINER_OF(watch, struct notifier, watch);
    if (arrived && notifier->is_pausing)
        notifier->has_news = true;
    else if (arrived)
        notify(notifier);
}

struct notifier *notifier_start(struct loop *loop, struct approvals *approvals)
{
    struct notifier *notifier = allocate(sizeof *notifier);
    *notifier = (struct notifier){loop, approvals, .watch.changed = on_queue_changed};
    timer_init(&notifier->pause, loop, on_pause_ended);
    approvals_watch(approvals, &notifier->watch);
    return notifier;
}

void notifier_stop(struct notifier *notifier)
{
    if (!notifier)
        return;
    list_remove(&notifier->watch.link);
    timer_cancel(&notifier->pause);
    end_desktop_program(&notifier->desktop_exited);
    free(notifier);
}
