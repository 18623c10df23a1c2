#include "ipc/control.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/reader.h"

enum {
    RETRY_PAUSE = 10, /* milliseconds */
    RETRY_TIMEOUT = 5 * 1000,
};

/* Sets of children. */
enum {
    CONNECTOR = 1 << CHILD_CONNECTOR,
    CA = 1 << CHILD_CA,
    BROKER = 1 << CHILD_BROKER,
    PROXY = 1 << CHILD_PROXY,
    ALL = CONNECTOR | CA | BROKER | PROXY,
    POSTGRES = 1 << CHILD_POSTGRES,
    SSH = 1 << CHILD_SSH,
    SESSION = POSTGRES | SSH,
};

static const struct {
    unsigned to;
    unsigned from;
    enum {
        NEVER,
        MAYBE,
        ALWAYS,
    } has_descriptor;
} messages[CONTROL_TYPE_COUNT] = {
    [CONTROL_SANDBOX] = {.to = BROKER | PROXY | SESSION},
    [CONTROL_TENANTS] = {.to = BROKER | PROXY | SESSION},
    [CONTROL_MEMORY] = {.to = BROKER | PROXY | SESSION},
    [CONTROL_GATEWAY] = {.to = PROXY, .has_descriptor = MAYBE},
    [CONTROL_GATE] = {.to = BROKER | PROXY | SESSION, .has_descriptor = MAYBE},
    [CONTROL_WORKER] = {.to = BROKER | PROXY | SESSION, .has_descriptor = ALWAYS},
    [CONTROL_APPROVAL_REQUESTS] = {.to = BROKER | PROXY | SESSION, .has_descriptor = ALWAYS},
    [CONTROL_APPROVED_HOSTS] = {.to = CONNECTOR, .has_descriptor = ALWAYS},
    [CONTROL_STATS] = {.to = PROXY, .has_descriptor = ALWAYS},
    [CONTROL_LISTENER] = {.to = PROXY, .has_descriptor = ALWAYS},
    [CONTROL_CLIENTS] = {.to = PROXY},
    [CONTROL_BALANCERS] = {.to = PROXY},
    [CONTROL_CREATED_REFS] = {.to = BROKER | PROXY | SESSION, .has_descriptor = ALWAYS},
    [CONTROL_LOGIN_OUTPUT] = {.to = BROKER, .has_descriptor = ALWAYS},
    [CONTROL_START] = {.to = ALL | SESSION},

    [CONTROL_POLICY] = {.to = CONNECTOR | BROKER | PROXY | SESSION, .has_descriptor = ALWAYS},
    [CONTROL_COUNTS] = {.to = BROKER | PROXY, .has_descriptor = ALWAYS},
    [CONTROL_AUTHORITY_KEY] = {.to = CA, .has_descriptor = ALWAYS},
    [CONTROL_AUTHORITY_CERTIFICATE] = {.to = CA, .has_descriptor = ALWAYS},
    [CONTROL_KEEP] = {.to = CONNECTOR | BROKER | PROXY | SESSION},
    [CONTROL_VERIFIER] = {.to = BROKER | PROXY | SESSION, .has_descriptor = ALWAYS},
    [CONTROL_COMMIT] = {.to = CONNECTOR | BROKER | PROXY | SESSION},
    [CONTROL_PORT_IDENTITY] = {.to = PROXY | SSH, .has_descriptor = ALWAYS},

    [CONTROL_WIRE] = {.to = BROKER | PROXY, .has_descriptor = ALWAYS},
    [CONTROL_PROXY_CONNECTS] = {.to = CONNECTOR | PROXY, .has_descriptor = ALWAYS},
    [CONTROL_BROKER_CONNECTS] = {.to = CONNECTOR | BROKER, .has_descriptor = ALWAYS},
    [CONTROL_TOKEN_CONNECTS] = {.to = CONNECTOR, .has_descriptor = ALWAYS},
    [CONTROL_PROXY_LOGIN] = {.to = CONNECTOR | BROKER, .has_descriptor = ALWAYS},
    [CONTROL_CERTIFICATES] = {.to = CA | PROXY, .has_descriptor = ALWAYS},

    [CONTROL_SYNC] = {.to = ALL},
    [CONTROL_AUTHORITY_SWITCH] = {.to = CA | PROXY},
    [CONTROL_SECRET] = {.to = BROKER | SESSION, .has_descriptor = MAYBE},
    [CONTROL_SECRET_UNCHANGED] = {.to = BROKER},
    [CONTROL_SERVE] = {.to = PROXY},
    [CONTROL_AUDIT_STATE] = {.to = BROKER | PROXY | SESSION},
    [CONTROL_RESOLV_CONF] = {.to = CONNECTOR, .has_descriptor = ALWAYS},
    [CONTROL_WITHDRAW] = {.to = PROXY},
    [CONTROL_DRAIN] = {.to = ALL | SESSION},

    [CONTROL_READY] = {.from = ALL | SESSION},
    [CONTROL_FAILED] = {.from = ALL | SESSION},
    [CONTROL_SYNCED] = {.from = ALL},
    [CONTROL_VERIFIER_TAKEN] = {.from = BROKER | PROXY},
    [CONTROL_BREACH] = {.from = ALL},
    [CONTROL_RELEASED] = {.from = BROKER},
    [CONTROL_REFRESH] = {.from = BROKER},
    [CONTROL_SECRET_TAKEN] = {.from = BROKER},
    [CONTROL_REF_CHANGED] = {.from = BROKER | PROXY | SSH},

    [CONTROL_LAUNCHER] = {.to = PROXY, .has_descriptor = ALWAYS},
    [CONTROL_SESSION] = {.to = SESSION, .has_descriptor = ALWAYS},
    [CONTROL_SESSION_CONNECTS] = {.to = CONNECTOR | SESSION, .has_descriptor = ALWAYS},
    [CONTROL_SESSION_CERTIFICATES] = {.to = CA | POSTGRES, .has_descriptor = ALWAYS},
    [CONTROL_SECRET_WANTED] = {.from = SESSION},
    [CONTROL_CANCEL_KEY] = {.from = POSTGRES},
    [CONTROL_CANCEL] = {.to = POSTGRES, .from = POSTGRES | PROXY},
};

const char *child_kind_name(enum child_kind kind)
{
    static const char *const names[] = {"connector", "ca", "broker", "proxy", "postgres", "ssh"};
    return names[kind];
}

static bool has_right_descriptor(const struct control_message *message)
{
    return messages[message->type].has_descriptor != (message->descriptor < 0 ? ALWAYS : NEVER);
}

bool control_is_for(enum control_type type, enum child_kind kind)
{
    return messages[type].to >> kind & 1;
}

bool control_may_go_to(const struct control_message *message, enum child_kind kind)
{
    return control_is_for(message->type, kind) && has_right_descriptor(message);
}

bool control_may_come_from(const struct control_message *message, enum child_kind kind)
{
    return messages[message->type].from >> kind & 1 && has_right_descriptor(message);
}

/*
 * The kernel counts the descriptors in flight over all of a user's processes, and refuses more than
 * the sender may have open. Another instance that is starting can use that up for a moment.
 */
static bool send_with_retries(int socket, struct slice bytes, int descriptor)
{
    for (int waited = 0; !packet_send(socket, bytes, descriptor); waited += RETRY_PAUSE) {
        if (errno != ETOOMANYREFS || waited >= RETRY_TIMEOUT)
            return false;
        (void)poll(NULL, 0, RETRY_PAUSE);
    }
    return true;
}

bool control_send(int socket, uint32_t generation, enum control_type type, uint32_t number,
                  const char *text, int descriptor)
{
    struct buffer bytes = {0};
    buffer_put_u8(&bytes, (uint8_t)type);
    buffer_put_u32(&bytes, generation);
    buffer_put_u32(&bytes, number);
    buffer_put_string(&bytes, slice_take(slice_of(text), CONTROL_TEXT_LIMIT - 1));
    bool sent = send_with_retries(socket, buffer_slice(&bytes), descriptor);
    buffer_free(&bytes);
    return sent;
}

void control_tell_about(uint32_t generation, enum control_type type, uint32_t number,
                        const char *text)
{
    /* With no supervisor there is no audit log, so nothing more may pass. */
    if (!control_send(CONTROL_DESCRIPTOR, generation, type, number, text, -1))
        _exit(EXIT_FAILURE);
}

void control_tell(enum control_type type, uint32_t number, const char *text)
{
    control_tell_about(0, type, number, text);
}

enum packet_result control_receive(int socket, bool wait, struct control_message *message)
{
    char space[CONTROL_TEXT_LIMIT + 16];
    struct packet packet;
    enum packet_result result = packet_receive(socket, wait, space, sizeof space, &packet);
    message->descriptor = packet.descriptor;
    if (result != PACKET_RECEIVED)
        return result;

    struct reader reader = reader_of(packet.bytes);
    message->type = reader_choice(&reader, CONTROL_TYPE_COUNT);
    message->generation = reader_u32(&reader);
    message->number = reader_u32(&reader);
    /* Being out of descriptors costs one refresh of a secret, and not the process. */
    if (slice_to_string(reader_string(&reader), message->text, sizeof message->text) &&
        reader_done(&reader) && (!packet.lost_descriptor || message->type == CONTROL_SECRET))
        return PACKET_RECEIVED;
    descriptor_close(&message->descriptor);
    return PACKET_ENDED;
}
