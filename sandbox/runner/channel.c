#include "sandbox/runner/channel.h"

#include <errno.h>
#include <stdalign.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "lib/base/reader.h"

struct control {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(int))];
};

static bool send_note(int channel, struct note note, struct slice text)
{
    struct buffer bytes = {0};
    buffer_put_u8(&bytes, (uint8_t)note.kind);
    buffer_put_u16(&bytes, (uint16_t)note.value);
    buffer_put_string(&bytes, text);

    struct iovec part = {bytes.data, buffer_length(&bytes)};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    struct control control = {0};
    if (note.descriptor >= 0) {
        message.msg_control = control.bytes;
        message.msg_controllen = sizeof control.bytes;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        header->cmsg_len = CMSG_LEN(sizeof(int));
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), &note.descriptor, sizeof(int));
    }
    ssize_t count = 0;
    do
        count = sendmsg(channel, &message, MSG_NOSIGNAL);
    while (count < 0 && errno == EINTR);
    buffer_free(&bytes);
    return count > 0;
}

bool channel_send(int channel, enum note_kind kind, int value, int descriptor)
{
    return send_note(channel, (struct note){kind, value, descriptor}, (struct slice){0});
}

void channel_send_failure(int channel, const struct error *error)
{
    send_note(channel, (struct note){NOTE_FAILED, 0, -1}, slice_of(error->message));
}

static bool decode(struct slice bytes, struct note *note, struct error *error)
{
    struct reader reader = reader_of(bytes);
    note->kind = reader_choice(&reader, NOTE_KIND_COUNT);
    note->value = reader_u16(&reader);
    struct slice text = reader_string(&reader);
    if (!reader_done(&reader))
        return error_set(error, "a malformed message on the sandbox's channel");
    return note->kind != NOTE_FAILED || error_set(error, "%.*s", SLICE_PRINT(text));
}

bool channel_receive(int channel, struct note *note, struct error *error)
{
    char bytes[sizeof error->message + 16];
    struct control control = {0};
    struct iovec part = {bytes, sizeof bytes};
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = control.bytes,
        .msg_controllen = sizeof control.bytes,
    };
    *note = (struct note){.descriptor = -1};

    /* A peer that left notes unread causes one ECONNRESET, ahead of the notes that it had sent. */
    ssize_t count = 0;
    do
        count = recvmsg(channel, &message, MSG_CMSG_CLOEXEC);
    while (count < 0 && (errno == EINTR || errno == ECONNRESET));
    if (count <= 0) {
        error->message[0] = '\0';
        return false;
    }

    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        memcpy(&note->descriptor, CMSG_DATA(header), sizeof(int));
    bool ok = message.msg_flags & MSG_CTRUNC
                  ? error_set(error, "too many open files; raise `ulimit -n`")
                  : decode(slice_bytes(bytes, (size_t)count), note, error);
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
