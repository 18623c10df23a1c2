#include "lib/base/packet.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool packet_send(int socket, struct slice bytes, int descriptor)
{
    struct iovec part = {(char *)bytes.data, bytes.length};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    union rights rights = {0};
    if (descriptor >= 0) {
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        rights.header.cmsg_len = CMSG_LEN(sizeof descriptor);
        memcpy(CMSG_DATA(&rights.header), &descriptor, sizeof descriptor);
        message.msg_control = &rights;
        message.msg_controllen = sizeof rights;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes to `space`. */
enum packet_result packet_receive(int socket, bool wait, char *space, size_t size,
                                  struct packet *packet)
{
    struct iovec part = {space, size};
    union rights rights = {0};
    /* CMSG_LEN, not the padded size: the kernel then installs one descriptor at most. */
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    *packet = (struct packet){.descriptor = -1};

    /* A peer that left packets unread causes one ECONNRESET, ahead of those that it had sent. */
    ssize_t length = 0;
    do
        length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC | (wait ? 0 : MSG_DONTWAIT));
    while (length < 0 && (errno == EINTR || errno == ECONNRESET));
    if (length < 0)
        return errno == EAGAIN ? PACKET_NOTHING : PACKET_ENDED;

    if (message.msg_controllen > 0 && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(&packet->descriptor, CMSG_DATA(&rights.header), sizeof packet->descriptor);
    if (length == 0 || message.msg_flags & MSG_TRUNC) {
        descriptor_close(&packet->descriptor);
        return PACKET_ENDED;
    }
    packet->bytes = slice_bytes(space, (size_t)length);
    packet->lost_descriptor = message.msg_flags & MSG_CTRUNC;
    return PACKET_RECEIVED;
}
