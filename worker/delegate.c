#include "worker/delegate.h"

#include <stdlib.h>
#include <unistd.h>

#include "ipc/control.h"
#include "lib/base/file.h"

static struct login_wait *first_of(const struct list *waits)
{
    return waits->first ? CONTAINER_OF(waits->first, struct login_wait, link) : NULL;
}

static void fail_all(struct list *waits)
{
    while (waits->first)
        login_wait_settle(first_of(waits), -1, REFUSAL_BROKER_DOWN,
                          "only the broker can log in to upstream.proxy");
}

static void ask(struct delegate *delegate, uint32_t slot, struct login_wait *wait)
{
    char *authority = format_string("%s:%u", wait->destination->host, wait->destination->port);
    if (control_send(watch_descriptor(&delegate->channel), CONTROL_DIAL, slot, authority, -1)) {
        list_remove(&wait->link);
        list_append(&delegate->slots[slot].wait, &wait->link);
        delegate->slots[slot].is_taken = true;
    } else {
        login_wait_settle(wait, -1, REFUSAL_BROKER_DOWN,
                          "the broker could not be asked to log in to upstream.proxy");
    }
    free(authority);
}

static void attend(struct login_keeper *keeper)
{
    struct delegate *delegate = CONTAINER_OF(keeper, struct delegate, keeper);
    if (!delegate->is_attached)
        fail_all(&keeper->waits);
    for (uint32_t slot = 0; slot < DELEGATE_SLOTS; slot++) {
        while (keeper->waits.first && !delegate->slots[slot].is_taken)
            ask(delegate, slot, first_of(&keeper->waits));
    }
}

static void take_answer(struct delegate *delegate, struct control_message *answer)
{
    uint32_t slot = answer->number / REFUSAL_COUNT;
    enum refusal refusal = answer->number % REFUSAL_COUNT;
    REQUIRE(answer->type == CONTROL_DIALLED && slot < DELEGATE_SLOTS);
    delegate->slots[slot].is_taken = false;
    struct login_wait *wait = first_of(&delegate->slots[slot].wait);
    if (!wait)
        descriptor_close(&answer->descriptor);
    else if (!refusal && answer->descriptor < 0)
        login_wait_settle(wait, -1, REFUSAL_OVERLOADED,
                          "there is no socket left for the connection");
    else
        login_wait_settle(wait, answer->descriptor, refusal, answer->text);
}

static void on_channel(struct watch *watch)
{
    struct delegate *delegate = CONTAINER_OF(watch, struct delegate, channel);
    struct control_message answer;
    enum control_result result = control_receive(watch_descriptor(watch), false, &answer);
    if (result == CONTROL_RECEIVED)
        take_answer(delegate, &answer);
    else if (result == CONTROL_ENDED)
        delegate_detach(delegate);
    attend(&delegate->keeper);
}

void delegate_init(struct delegate *delegate, struct loop *loop, struct dialer *dialer)
{
    *delegate = (struct delegate){.keeper.attend = attend, .loop = loop};
    dialer_set_keeper(dialer, &delegate->keeper);
}

void delegate_attach(struct delegate *delegate, int channel)
{
    delegate_detach(delegate);
    delegate->is_attached = true;
    watch_init(&delegate->channel, delegate->loop, channel, WATCH_READ, on_channel);
    watch_start(&delegate->channel);
}

void delegate_detach(struct delegate *delegate)
{
    if (!delegate->is_attached)
        return;
    delegate->is_attached = false;
    watch_stop(&delegate->channel);
    close(watch_descriptor(&delegate->channel));
    for (size_t slot = 0; slot < DELEGATE_SLOTS; slot++) {
        delegate->slots[slot].is_taken = false;
        fail_all(&delegate->slots[slot].wait);
    }
    fail_all(&delegate->keeper.waits);
}
