#include "sandbox/runner/channel.h"

#include <unistd.h>

#include "ipc/listener.h"
#include "lib/base/file.h"
#include "lib/base/packet.h"
#include "lib/base/reader.h"

static bool send_note(int channel, struct note note, struct slice text)
{
    SCOPED(buffer_free) struct buffer bytes = {0};
    buffer_put_u8(&bytes, (uint8_t)note.kind);
    buffer_put_u16(&bytes, (uint16_t)note.value);
    buffer_put_string(&bytes, text);
    return packet_send(channel, buffer_slice(&bytes), note.descriptor);
}

bool channel_send(int channel, enum note_kind kind, int value, int descriptor)
{
    return send_note(channel, (struct note){kind, value, descriptor}, (struct slice){0});
}

void channel_send_failure(int channel, const struct error *error)
{
    send_note(channel, (struct note){NOTE_FAILED, 0, -1}, slice_of(error->message));
}

/* What each kind of note carries. One that is not listed has neither a value nor a descriptor. */
static const struct {
    int value_limit;
    bool has_descriptor;
} forms[NOTE_KIND_COUNT] = {
    [NOTE_SOCKET] = {LISTENER_KIND_COUNT - 1, true},
    [NOTE_EXEC_FAILED] = {UINT8_MAX, false},
    [NOTE_STOPPED] = {UINT8_MAX, false},
    [NOTE_EXITED] = {UINT8_MAX, false},
    [NOTE_EXITED_LAST] = {UINT8_MAX, false},
    [NOTE_CGROUP] = {0, true},
    [NOTE_KERNEL_SETTINGS] = {0, true},
    [NOTE_HOST_PID_MAX] = {0, true},
    [NOTE_PROCESS_LIMIT] = {UINT16_MAX, false},
    [NOTE_STANDARD_ERROR] = {0, true},
    [NOTE_START] = {UINT16_MAX, true},
    [NOTE_SIGNAL] = {UINT8_MAX, false},
    [NOTE_EXEC] = {0, true},
    [NOTE_TERMINAL] = {0, true},
    [NOTE_TERMINAL_SIGNAL] = {UINT8_MAX, false},
    [NOTE_STREAM] = {STDERR_FILENO, true},
    [NOTE_PUBLISH] = {UINT16_MAX, true},
    [NOTE_WORKSPACE_READY] = {0, true},
};

static bool decode(struct slice bytes, struct note *note, struct error *error)
{
    struct reader reader = reader_of(bytes);
    note->kind = reader_choice(&reader, NOTE_KIND_COUNT);
    note->value = reader_u16(&reader);
    struct slice text = reader_string(&reader);
    if (!reader_done(&reader) || note->value > forms[note->kind].value_limit ||
        (note->descriptor >= 0) != forms[note->kind].has_descriptor)
        return error_set(error, "a malformed message on the sandbox's channel");
    return note->kind != NOTE_FAILED || error_set(error, "%.*s", SLICE_PRINT(text));
}

bool channel_receive(int channel, struct note *note, struct error *error)
{
    char space[sizeof error->message + 16];
    struct packet packet;
    enum packet_result result = packet_receive(channel, true, space, sizeof space, &packet);
    *note = (struct note){.descriptor = packet.descriptor};
    if (result != PACKET_RECEIVED) {
        error->message[0] = 0;
        return false;
    }
    bool ok = packet.lost_descriptor ? error_set(error, "too many open files; raise `ulimit -n`")
                                     : decode(packet.bytes, note, error);
    if (!ok)
        descriptor_close(&note->descriptor);
    return ok;
}

bool channel_expect(int channel, enum note_kind kind, struct note *note, struct error *error)
{
    if (!channel_receive(channel, note, error))
        return false;
    if (note->kind == kind)
        return true;
    descriptor_close(&note->descriptor);
    return error_set(error, "an unexpected message on the sandbox's channel");
}
