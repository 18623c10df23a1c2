#include "sandbox/guest/stand_in.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "sandbox/guest/host.h"
#include "sandbox/guest/mux.h"
#include "sandbox/runner/channel.h"
#include "sandbox/runner/command.h"
#include "sandbox/runner/terminal.h"

struct stand_in {
    struct mux mux;
    struct caller_terminal terminal;
    bool has_terminal;
    struct winsize size; /* as last sent */
    bool asked_to_stop;  /* by a signal to this process, since it last continued */
    int status;
    unsigned kills;
    struct error error;
    /* In the last two, what the command wrote before is still being passed on. */
    enum {
        STARTING,
        RUNNING,
        STOPPING,
        ENDING,
    } state;
};

static bool on_frame(struct mux *mux, const struct frame *frame)
{
    struct stand_in *self = CONTAINER_OF(mux, struct stand_in, mux);
    if (frame->value > UINT8_MAX || self->state == ENDING)
        return false;
    switch (frame->kind) {
    case FRAME_STARTED:
        self->state = RUNNING;
        return true;
    case FRAME_EXEC_FAILED:
        return channel_send(COMMAND_CHANNEL, NOTE_EXEC_FAILED, (int)frame->value, -1);
    case FRAME_KILLS:
        self->kills = frame->value;
        return true;
    case FRAME_STOPPED:
        /* With no terminal there may be no shell to continue us. */
        if (self->asked_to_stop || self->has_terminal)
            self->state = STOPPING;
        return true;
    case FRAME_EXITED:
        self->status = (int)frame->value;
        self->state = ENDING;
        return true;
    case FRAME_FAILED:
        return error_set(&self->error, "%.*s", SLICE_PRINT(frame->bytes));
    default:
        return false;
    }
}

static void pass_size(struct stand_in *self)
{
    struct winsize size;
    if (!self->has_terminal || ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0 ||
        memcmp(&size, &self->size, sizeof size) == 0)
        return;
    self->size = size;
    mux_send(&self->mux, (struct frame){FRAME_SIZE, .bytes = slice_bytes(&size, sizeof size)});
}

static void describe_streams(struct stand_in *self)
{
    struct termios settings;
    self->has_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    self->terminal = (struct caller_terminal){.master = -1, .is_relayed = self->has_terminal};
    if (self->has_terminal) {
        size_t length = caller_terminal_settings(&settings) ? sizeof settings : 0;
        mux_send(&self->mux,
                 (struct frame){FRAME_TERMINAL, .bytes = slice_bytes(&settings, length)});
        pass_size(self);
    }
    int keyboard = caller_terminal_open_keyboard();
    mux_add(&self->mux, STREAM_MAIN, keyboard >= 0 ? keyboard : dup(STDIN_FILENO),
            dup(STDOUT_FILENO));
    if (self->has_terminal ? !isatty(STDERR_FILENO) : !errors_go_with_output()) {
        mux_send(&self->mux, (struct frame){.kind = FRAME_ERRORS});
        mux_add(&self->mux, STREAM_ERRORS, -1, dup(STDERR_FILENO));
    }
}

/* What the caller ignores, as nohup does. SIGPIPE is the only signal that keyhole itself ignores.
 */
static uint32_t ignored_signals(void)
{
    uint32_t bits = 0;
    for (int number = 1; number <= SIGTERM; number++) {
        struct sigaction action;
        if (number != SIGPIPE && sigaction(number, NULL, &action) == 0 &&
            action.sa_handler == SIG_IGN)
            bits |= UINT32_C(1) << number;
    }
    return bits;
}

static bool send_launch(struct stand_in *self, const struct launch *launch)
{
    SCOPED(buffer_free) struct buffer bytes = {0};
    SCOPED_STRING folder = getcwd(NULL, 0);
    if (!folder)
        return error_system(&self->error, "cannot find the working folder");
    struct launch asked = {.command = launch->command, .environment = launch->environment};
    words_set(&asked.environment, SLICE("PWD"), slice_of(folder));
    launch_encode(&asked, &bytes);
    mux_send(&self->mux, (struct frame){FRAME_START, .value = ignored_signals(),
                                        .bytes = buffer_slice(&bytes)});
    return true;
}

static _Noreturn void leave(struct stand_in *self, int status)
{
    caller_terminal_restore(&self->terminal);
    if (self->kills)
        report("the guest ran out of memory (--memory), and its kernel killed %u of its processes",
               self->kills);
    _exit(status);
}

static void on_signal(struct stand_in *self, int signals)
{
    struct signalfd_siginfo received;
    if (read(signals, &received, sizeof received) != sizeof received)
        return;
    int number = (int)received.ssi_signo;
    bool is_job_control = number == SIGTSTP || number == SIGCONT;
    if (is_job_control)
        self->asked_to_stop = number == SIGTSTP;
    /* While we were stopped, the shell put its own settings back. */
    if (number == SIGCONT)
        self->terminal.is_raw = false;
    if (number == SIGCONT || number == SIGWINCH)
        pass_size(self);
    /* A terminal in the guest sends its own. */
    if (number == SIGWINCH && self->has_terminal)
        return;
    bool is_fatal = !is_job_control && number != SIGWINCH && !(ignored_signals() >> number & 1);
    if (is_fatal && (self->state == STARTING || self->state == ENDING))
        leave(self, STATUS_SIGNAL_BASE + number);
    mux_send(&self->mux, (struct frame){FRAME_SIGNAL, .value = (uint32_t)number});
}

static bool has_input(const struct stand_in *self)
{
    const struct mux_stream *stream = mux_find(&self->mux, STREAM_MAIN);
    return stream && stream->source >= 0;
}

static void take_turn(struct stand_in *self, int signals)
{
    bool had_input = has_input(self);
    bool was_raw = self->terminal.is_raw;
    bool takes_input = self->state == RUNNING && caller_terminal_claim(&self->terminal);
    if (had_input)
        mux_find(&self->mux, STREAM_MAIN)->is_paused = !takes_input;
    if (self->terminal.is_raw && !was_raw)
        pass_size(self);
    /* A process left in the background could otherwise keep us writing for ever. */
    self->mux.is_paused = self->state == STOPPING || self->state == ENDING;
    struct pollfd wait = {.fd = signals, .events = POLLIN};
    mux_turn(&self->mux, &wait, 1, takes_input ? -1 : KEYBOARD_CHECK);
    if (wait.revents)
        on_signal(self, signals);
    /* A raw terminal has no end of file, so ours has hung up. */
    if (self->has_terminal && had_input && !has_input(self))
        mux_send(&self->mux, (struct frame){FRAME_SIGNAL, .value = SIGHUP});
}

static void stop_like_command(struct stand_in *self)
{
    caller_terminal_restore(&self->terminal);
    signals_stop_self(SIGTSTP, false);
    /* The kernel does not stop a job that has no shell. The command must go on then too. */
    kill(getpid(), SIGCONT);
    self->state = RUNNING;
}

static bool run(struct stand_in *self, const struct launch *launch)
{
    int signals = catch_passed_signals();
    if (signals < 0)
        return error_system(&self->error, "cannot catch signals");
    int session = host_open_session(&self->error);
    if (session < 0)
        return false;
    self->mux = mux_of(session, on_frame);
    describe_streams(self);
    if (!send_launch(self, launch))
        return false;
    for (;;) {
        bool is_flushed = !mux_has_pending(&self->mux);
        if (is_flushed && (self->state == ENDING || self->mux.descriptor < 0))
            break;
        if (is_flushed && self->state == STOPPING)
            stop_like_command(self);
        take_turn(self, signals);
    }
    /* EIO is from a terminal that has hung up. */
    if (self->mux.write_errno && !(self->has_terminal && self->mux.write_errno == EIO))
        return error_set(&self->error, "cannot write the command's output: %s",
                         strerror(self->mux.write_errno));
    return self->state == ENDING;
}

void stand_in_become(const struct launch *launch)
{
    struct stand_in self = {.error = {"the guest has ended, or has killed the command's parent"}};
    if (run(&self, launch))
        leave(&self, self.status);
    caller_terminal_restore(&self.terminal);
    channel_send_failure(COMMAND_CHANNEL, &self.error);
    _exit(STATUS_SHIM_FAILED);
}
