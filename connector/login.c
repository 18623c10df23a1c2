#include "connector/login.h"

#include "ipc/connect.h"
#include "lib/base/file.h"
#include "lib/base/packet.h"

static void answer_all(struct login_source *source, struct slice login, enum refusal refusal)
{
    source->is_asking = false;
    for (struct link *link = NULL; (link = list_shift(&source->waits));) {
        struct login_wait *wait = CONTAINER_OF(link, struct login_wait, link);
        wait->ready(wait, login, refusal);
    }
}

static void on_answer(struct watch *channel)
{
    struct login_source *source = CONTAINER_OF(channel, struct login_source, channel);
    struct buffer space = {0}; /* so that it is wiped */
    struct packet packet;
    enum packet_result result =
        packet_receive(watch_descriptor(channel), false, buffer_reserve(&space, LOGIN_ANSWER_LIMIT),
                       LOGIN_ANSWER_LIMIT, &packet);
    descriptor_close(&packet.descriptor);
    buffer_commit(&space, packet.bytes.length);
    if (result == PACKET_ENDED)
        login_source_detach(source);
    else if (result == PACKET_RECEIVED && packet.bytes.data[0] == LOGIN_FOLLOWS)
        answer_all(source, slice_drop(packet.bytes, 1), REFUSAL_NONE);
    else if (result == PACKET_RECEIVED)
        answer_all(source, (struct slice){0}, REFUSAL_SECRET_UNAVAILABLE);
    buffer_free(&space);
}

void login_source_attach(struct login_source *source, struct loop *loop, int channel)
{
    login_source_detach(source);
    watch_init(&source->channel, loop, channel, WATCH_READ, on_answer);
    watch_start(&source->channel);
}

void login_source_detach(struct login_source *source)
{
    watch_close(&source->channel);
    answer_all(source, (struct slice){0}, REFUSAL_BROKER_DOWN);
}

void login_source_ask(struct login_source *source, struct login_wait *wait)
{
    list_append(&source->waits, &wait->link);
    if (source->is_asking)
        return;
    source->is_asking =
        source->channel.started && packet_send(watch_descriptor(&source->channel), SLICE("?"), -1);
    if (!source->is_asking)
        login_source_detach(source);
}
