#include "cli/exec/relay.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "sandbox/runner/command.h"
#include "sandbox/runner/terminal.h"

struct relay {
    int channel;
    int signals;
    struct streams *streams;
    struct caller_terminal terminal;
    struct job_result *result;
    struct error *error;
    bool asked_to_stop; /* by a signal to this process, since it last continued */
    bool has_failed;
    /* In the middle two, what the command wrote before is still being passed on. */
    enum {
        RELAY_RUNNING,
        RELAY_STOPPING,
        RELAY_ENDING,
        RELAY_ENDED,
    } state;
};

static void on_signal(struct relay *relay)
{
    struct signalfd_siginfo received;
    if (read(relay->signals, &received, sizeof received) != sizeof received)
        return;
    int number = (int)received.ssi_signo;
    bool is_job_control = number == SIGTSTP || number == SIGCONT;
    if (is_job_control)
        relay->asked_to_stop = number == SIGTSTP;
    /* While we were stopped, the shell put its own settings back. */
    if (number == SIGCONT) {
        relay->terminal.is_raw = false;
        caller_terminal_claim(&relay->terminal);
    }

    if (number == SIGWINCH) {
        caller_terminal_pass_size(&relay->terminal);
    } else if (relay->state != RELAY_ENDING) {
        channel_send(relay->channel, NOTE_SIGNAL, number, -1);
    } else if (!is_job_control) {
        relay->result->status = STATUS_SIGNAL_BASE + number;
        relay->state = RELAY_ENDED;
    }
}

static void on_note(struct relay *relay)
{
    struct note note;
    bool ok = channel_receive(relay->channel, &note, relay->error);
    descriptor_close(&note.descriptor);
    if (ok && note.kind == NOTE_EXEC_FAILED) {
        relay->result->exec_errno = note.value;
        return;
    }
    if (ok && note.kind == NOTE_STOPPED) {
        /* With no terminal there may be no shell to continue us. */
        if (!relay->asked_to_stop && relay->streams->master < 0)
            return;
        relay->state = RELAY_STOPPING;
    } else {
        if (ok && note.kind != NOTE_EXITED)
            ok = error_set(relay->error, "an unexpected message from the sandbox");
        relay->has_failed = !ok;
        relay->result->status = note.value;
        relay->state = RELAY_ENDING;
    }
    streams_limit(relay->streams, true);
}

static void stop_like_command(struct relay *relay)
{
    /* Ctrl-Z went to the command's terminal, and the shell waits for all of our job to stop. */
    bool is_for_job = !relay->asked_to_stop && tcgetpgrp(STDIN_FILENO) == getpgrp();
    caller_terminal_restore(&relay->terminal);
    signals_stop_self(SIGTSTP, is_for_job);

    /* The kernel does not stop a job that has no shell. The command must go on then too. */
    kill(getpid(), SIGCONT);
    relay->state = RELAY_RUNNING;
    streams_limit(relay->streams, false);
}

static void pass_input(struct relay *relay)
{
    struct streams *streams = relay->streams;
    streams_advance(streams, STDIN_FILENO);
    /* A raw terminal has no end of file, so ours has hung up. */
    if (streams->master >= 0 && streams->copies[STDIN_FILENO].inner < 0) {
        relay->terminal.master = -1;
        relay->terminal.is_relayed = false;
        streams_close(streams);
        channel_send(relay->channel, NOTE_SIGNAL, SIGHUP, -1);
    }
}

static void take_turn(struct relay *relay)
{
    bool is_running = relay->state == RELAY_RUNNING;
    bool takes_input = is_running && caller_terminal_claim(&relay->terminal);
    struct pollfd sources[] = {
        takes_input ? streams_interest(relay->streams, STDIN_FILENO) : (struct pollfd){.fd = -1},
        streams_interest(relay->streams, STDOUT_FILENO),
        streams_interest(relay->streams, STDERR_FILENO),
        {.fd = relay->signals, .events = POLLIN},
        {.fd = is_running ? relay->channel : -1, .events = POLLIN},
    };
    if (poll(sources, COUNT_OF(sources), takes_input ? -1 : KEYBOARD_CHECK) <= 0)
        return;
    for (int number = STDOUT_FILENO; number < STREAM_COUNT; number++) {
        if (sources[number].revents)
            streams_advance(relay->streams, number);
    }
    if (sources[STDIN_FILENO].revents && caller_terminal_claim(&relay->terminal))
        pass_input(relay);
    if (sources[STREAM_COUNT].revents)
        on_signal(relay);
    if (sources[STREAM_COUNT + 1].revents)
        on_note(relay);
}

bool relay_run(int channel, struct streams *streams, const struct launch *launch,
               struct job_result *result, struct error *error)
{
    SCOPED_DESCRIPTOR file = launch_write(launch, error);
    if (file < 0)
        return false;
    SCOPED_DESCRIPTOR signals = catch_passed_signals();
    if (signals < 0)
        return error_system(error, "cannot catch signals");
    struct relay relay = {channel, signals, streams, .result = result, .error = error};
    caller_terminal_begin(&relay.terminal, streams->master);
    /* If the monitor has gone, what it left on the channel says why. */
    if (!channel_send(channel, NOTE_START, 0, file) && errno != EPIPE && errno != ECONNRESET)
        return error_system(error, "cannot reach the sandbox");

    while (relay.state != RELAY_ENDED) {
        if (relay.state == RELAY_RUNNING || streams_have_output(streams))
            take_turn(&relay);
        else if (relay.state == RELAY_STOPPING)
            stop_like_command(&relay);
        else
            relay.state = RELAY_ENDED;
    }
    caller_terminal_restore(&relay.terminal);
    if (!relay.has_failed && streams->write_errno)
        return error_set(error, "cannot write the command's output: %s",
                         strerror(streams->write_errno));
    return !relay.has_failed;
}
