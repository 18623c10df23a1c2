#include "ipc/signer.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/reader.h"

enum {
    MESSAGE_LIMIT = 256 * 1024, /* as in OpenSSH */
};

bool agent_send(int socket, struct slice message)
{
    struct error ignored;
    SCOPED(buffer_free) struct buffer framed = {0};
    buffer_put_string(&framed, message);
    return descriptor_write_all(socket, buffer_slice(&framed), &ignored);
}

static bool read_exactly(int socket, size_t length, struct buffer *bytes)
{
    buffer_clear(bytes);
    while (length) {
        (void)poll(&(struct pollfd){socket, POLLIN, 0}, 1, -1);
        ssize_t count = read(socket, buffer_reserve(bytes, length), length);
        if (count < 0 && (errno == EINTR || errno == EAGAIN))
            continue;
        if (count <= 0)
            return false;
        buffer_commit(bytes, (size_t)count);
        length -= (size_t)count;
    }
    return true;
}

bool agent_receive(int socket, struct buffer *message)
{
    if (!read_exactly(socket, sizeof(uint32_t), message))
        return false;
    struct reader reader = reader_of(buffer_slice(message));
    uint32_t length = reader_u32(&reader);
    return length <= MESSAGE_LIMIT && read_exactly(socket, length, message);
}

bool signer_sign_for_git(int socket, const uint8_t digest[SIGNER_DIGEST_SIZE],
                         struct buffer *signature)
{
    SCOPED(buffer_free) struct buffer message = {0};
    buffer_put_u8(&message, AGENT_EXTENSION);
    buffer_put_string(&message, SLICE(SIGNER_GIT_EXTENSION));
    buffer_put_string(&message, slice_bytes(digest, SIGNER_DIGEST_SIZE));
    if (!agent_send(socket, buffer_slice(&message)) || !agent_receive(socket, &message))
        return false;
    struct reader reader = reader_of(buffer_slice(&message));
    bool is_signed = reader_u8(&reader) == AGENT_SUCCESS;
    buffer_append(signature, reader_string(&reader));
    return is_signed && reader_done(&reader);
}
