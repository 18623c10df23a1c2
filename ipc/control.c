#include "ipc/control.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/reader.h"

enum {
    CROWD_PAUSE = 10, /* milliseconds */
    CROWD_TIMEOUT = 5 * 1000,
};

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

/*
 * The kernel counts the descriptors in flight over all of a user's processes, and refuses more than
 * the sender may have open. Another instance that is starting can use that up for a moment.
 */
static bool send_with_retries(int socket, const struct msghdr *header)
{
    for (int waited = 0; TEMP_FAILURE_RETRY(sendmsg(socket, header, MSG_NOSIGNAL)) < 0;
         waited += CROWD_PAUSE) {
        if (errno != ETOOMANYREFS || waited >= CROWD_TIMEOUT)
            return false;
        (void)poll(NULL, 0, CROWD_PAUSE);
    }
    return true;
}

bool control_send_about(int socket, uint32_t generation, enum control_type type, uint32_t number,
                        const char *text, int descriptor)
{
    struct buffer packet = {0};
    buffer_put_u8(&packet, (uint8_t)type);
    buffer_put_u32(&packet, generation);
    buffer_put_u32(&packet, number);
    buffer_put_string(&packet, slice_take(slice_of(text), CONTROL_TEXT_LIMIT - 1));

    struct iovec part = {packet.data, buffer_length(&packet)};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    union rights rights = {0};
    if (descriptor >= 0) {
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        rights.header.cmsg_len = CMSG_LEN(sizeof descriptor);
        memcpy(CMSG_DATA(&rights.header), &descriptor, sizeof descriptor);
        header.msg_control = &rights;
        header.msg_controllen = sizeof rights;
    }
    bool sent = send_with_retries(socket, &header);
    buffer_free(&packet);
    return sent;
}

bool control_send(int socket, enum control_type type, uint32_t number, const char *text,
                  int descriptor)
{
    return control_send_about(socket, 0, type, number, text, descriptor);
}

void control_tell_about(uint32_t generation, enum control_type type, uint32_t number,
                        const char *text)
{
    /* With no supervisor there is no audit log, so nothing more may pass. */
    if (!control_send_about(CONTROL_DESCRIPTOR, generation, type, number, text, -1))
        _exit(EXIT_FAILURE);
}

void control_tell(enum control_type type, uint32_t number, const char *text)
{
    control_tell_about(0, type, number, text);
}

enum control_result control_receive(int socket, bool wait, struct control_message *message)
{
    char packet[CONTROL_TEXT_LIMIT + 16];
    struct iovec part = {packet, sizeof packet};
    union rights rights = {0};
    /* CMSG_LEN, not the padded size: the kernel then installs one descriptor at most. */
    struct msghdr header = {.msg_iov = &part,
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    int flags = MSG_CMSG_CLOEXEC | (wait ? 0 : MSG_DONTWAIT);
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &header, flags));
    message->descriptor = -1;
    if (length < 0)
        return errno == EAGAIN ? CONTROL_NOTHING : CONTROL_ENDED;
    if (header.msg_controllen > 0 && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(&message->descriptor, CMSG_DATA(&rights.header), sizeof message->descriptor);

    struct reader reader = reader_of(slice_bytes(packet, (size_t)length));
    message->type = reader_choice(&reader, CONTROL_TYPE_COUNT);
    message->generation = reader_u32(&reader);
    message->number = reader_u32(&reader);
    /* Being out of descriptors costs one connection or one refresh, and not the channel. */
    bool may_lose = message->type == CONTROL_DIALLED || message->type == CONTROL_SECRET;
    int faults = may_lose ? MSG_TRUNC : MSG_TRUNC | MSG_CTRUNC;
    if (slice_to_string(reader_string(&reader), message->text, sizeof message->text) &&
        reader_done(&reader) && !(header.msg_flags & faults))
        return CONTROL_RECEIVED;
    descriptor_close(&message->descriptor);
    return CONTROL_ENDED;
}
