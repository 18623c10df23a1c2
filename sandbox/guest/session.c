#include "sandbox/guest/session.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/guest/mux.h"
#include "sandbox/resources/cgroup_files.h"
#include "sandbox/runner/channel.h"
#include "sandbox/runner/command.h"
#include "sandbox/runner/exec.h"

struct session {
    struct mux mux;
    const struct runner *runner;
    int channel; /* to the monitor; -1 after its last note */
    bool has_started;
    bool has_terminal;
    bool has_errors; /* apart from the output */
    uint64_t earlier_kills;
    struct error error;
};

/* Some releases of gVisor send the signal even in raw mode, unless the key is briefly another. */
static void type_plainly(int terminal, struct termios *settings, int key)
{
    cc_t byte = settings->c_cc[key];
    settings->c_cc[key] = _POSIX_VDISABLE;
    if (tcsetattr(terminal, TCSANOW, settings) < 0)
        return;
    /* The reader may change the mode as soon as it has the byte. */
    bool is_written = write(terminal, &byte, 1) == 1;
    if (!is_written || tcgetattr(terminal, settings) == 0) {
        settings->c_cc[key] = byte;
        tcsetattr(terminal, TCSANOW, settings);
    }
}

/* Deals with a key that stands for a signal, and is true of any other. */
static bool is_ordinary_key(struct mux *mux, char byte)
{
    static const int keys[][2] = {{VINTR, SIGINT}, {VQUIT, SIGQUIT}, {VSUSP, SIGTSTP}};
    int terminal = mux_find(mux, STREAM_MAIN)->target;
    struct termios settings;
    if (!byte || (uint8_t)byte >= ' ' || tcgetattr(terminal, &settings) < 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (settings.c_cc[keys[i][0]] != (cc_t)byte)
            continue;
        if (settings.c_lflag & ISIG)
            channel_send(CONTAINER_OF(mux, struct session, mux)->channel, NOTE_TERMINAL_SIGNAL,
                         keys[i][1], -1);
        else
            type_plainly(terminal, &settings, keys[i][0]);
        return false;
    }
    return true;
}

static bool open_terminal(struct session *session, struct slice bytes)
{
    struct note note;
    channel_send(session->channel, NOTE_OPEN_TERMINAL, 0, -1);
    if (!channel_expect(session->channel, NOTE_TERMINAL, &note, &session->error))
        return false;
    struct termios settings;
    if (bytes.length == sizeof settings)
        tcsetattr(note.descriptor, TCSANOW, memcpy(&settings, bytes.data, sizeof settings));
    REQUIRE(fcntl(note.descriptor, F_SETFL, O_NONBLOCK) == 0);
    mux_add(&session->mux, STREAM_MAIN, note.descriptor, note.descriptor);
    session->has_terminal = true;
    if (session->runner->lacks_terminal_signals)
        session->mux.keeps = is_ordinary_key;
    return true;
}

static void resize(struct session *session, struct slice bytes)
{
    struct winsize size;
    const struct mux_stream *terminal = mux_find(&session->mux, STREAM_MAIN);
    if (terminal && bytes.length == sizeof size)
        (void)ioctl(terminal->source, TIOCSWINSZ, memcpy(&size, bytes.data, sizeof size));
    if (session->has_started && session->runner->lacks_terminal_signals)
        channel_send(session->channel, NOTE_TERMINAL_SIGNAL, SIGWINCH, -1);
}

/* Returns our end, or -1. */
static int give_pipe(struct session *session, int number)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_format_system(&session->error, "cannot make a pipe");
        return -1;
    }
    SCOPED_DESCRIPTOR theirs = ends[number != STDIN_FILENO];
    channel_send(session->channel, NOTE_STREAM, number, theirs);
    if (number == STDOUT_FILENO && !session->has_errors)
        channel_send(session->channel, NOTE_STREAM, STDERR_FILENO, theirs);
    REQUIRE(fcntl(ends[number == STDIN_FILENO], F_SETFL, O_NONBLOCK) == 0);
    return ends[number == STDIN_FILENO];
}

static bool give_pipes(struct session *session)
{
    if (session->has_errors) {
        int errors = give_pipe(session, STDERR_FILENO);
        if (errors < 0)
            return false;
        mux_add(&session->mux, STREAM_ERRORS, errors, -1);
    }
    if (session->has_terminal)
        return true;
    int input = give_pipe(session, STDIN_FILENO);
    int output = give_pipe(session, STDOUT_FILENO);
    mux_add(&session->mux, STREAM_MAIN, output, input);
    return input >= 0 && output >= 0;
}

/* gVisor has no such count. There the host's cgroup keeps it. */
static uint64_t count_memory_kills(void)
{
    return cgroup_read_count("/proc", "vmstat", "oom_kill");
}

static bool start(struct session *session, struct slice launch, uint32_t ignored_signals)
{
    SCOPED_DESCRIPTOR file = memory_file("launch", launch, &session->error);
    if (file < 0 || !give_pipes(session))
        return false;
    session->earlier_kills = count_memory_kills();
    channel_send(session->channel, NOTE_START, (int)ignored_signals, file);
    session->has_started = true;
    mux_send(&session->mux, (struct frame){.kind = FRAME_STARTED});
    return true;
}

static void fail(struct session *session)
{
    if (!session->error.message[0])
        error_format(&session->error, "the command's parent in the guest was killed");
    mux_send(&session->mux,
             (struct frame){FRAME_FAILED, .bytes = slice_of(session->error.message)});
    descriptor_close(&session->channel);
}

static bool on_frame(struct mux *mux, const struct frame *frame)
{
    struct session *session = CONTAINER_OF(mux, struct session, mux);
    session->has_errors |= frame->kind == FRAME_ERRORS;
    if (frame->kind == FRAME_SIZE)
        resize(session, frame->bytes);
    else if (frame->kind == FRAME_SIGNAL)
        channel_send(session->channel, NOTE_SIGNAL, (int)frame->value, -1);
    else if ((frame->kind == FRAME_TERMINAL && !open_terminal(session, frame->bytes)) ||
             (frame->kind == FRAME_START && !start(session, frame->bytes, frame->value)))
        fail(session);
    return true;
}

static void on_note(struct session *session)
{
    struct note note;
    if (!channel_receive(session->channel, &note, &session->error)) {
        fail(session);
        return;
    }
    enum frame_kind kind = note.kind == NOTE_EXEC_FAILED ? FRAME_EXEC_FAILED
                           : note.kind == NOTE_STOPPED   ? FRAME_STOPPED
                                                         : FRAME_EXITED;
    /* The guest may end at once, with files that other processes still have open. */
    if (kind == FRAME_EXITED && session->runner->delays_writes)
        sync();
    mux_drain(&session->mux);
    size_t kills = size_min(count_memory_kills() - session->earlier_kills, UINT8_MAX);
    mux_send(&session->mux, (struct frame){FRAME_KILLS, .value = (uint32_t)kills});
    mux_send(&session->mux, (struct frame){kind, .value = (uint32_t)note.value});
    if (kind == FRAME_EXITED)
        descriptor_close(&session->channel);
}

void session_become(const struct runner *runner, int stream)
{
    int ends[2];
    struct error error;
    (void)signal(SIGCHLD, SIG_DFL);
    if (!command_keep_channel(stream, &error) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        _exit(STATUS_SHIM_FAILED);
    struct launch first = {0};
    const char *preload = getenv("LD_PRELOAD");
    if (preload)
        words_set(&first.environment, SLICE("LD_PRELOAD"), slice_of(preload));
    exec_start(ends[1], &first);
    close(ends[1]);

    struct session session = {mux_of(COMMAND_CHANNEL, on_frame), runner, .channel = ends[0]};
    struct pollfd wait = {.fd = session.channel, .events = POLLIN};
    for (; mux_turn(&session.mux, &wait, 1, -1); wait.fd = session.channel) {
        if (wait.revents && session.channel >= 0)
            on_note(&session);
    }
    _exit(0);
}
