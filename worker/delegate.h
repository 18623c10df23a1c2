/*
 * The login keeper of a process that must not have `upstream.proxy_login`. It asks the broker to
 * make each CONNECT, over a SOCK_SEQPACKET channel, and gets the connected socket back.
 *
 * A CONTROL_DIAL takes up one of the slots until its CONTROL_DIALLED comes, which it always does.
 * That bounds the broker's work, and keeps the channel from filling up.
 */
#pragma once

#include "connector/dialer.h"

#define DELEGATE_SLOTS 128

/* Where the token helper finds its channel. */
#define DELEGATE_TOKEN_DESCRIPTOR 5

struct delegate {
    struct login_keeper keeper;
    struct loop *loop;
    bool is_attached;
    struct watch channel;
    struct {
        bool is_taken;
        struct list wait; /* empty if the dial has been given up */
    } slots[DELEGATE_SLOTS];
};

/* The delegate outlives the dialer's dials. Until it has a channel, they fail as broker-down. */
void delegate_init(struct delegate *delegate, struct loop *loop, struct dialer *dialer);
/* Takes the descriptor, in place of any earlier one. */
void delegate_attach(struct delegate *delegate, int channel);
void delegate_detach(struct delegate *delegate);

/* The number of a CONTROL_DIALLED. */
static inline uint32_t delegate_answer_number(uint32_t slot, enum refusal refusal)
{
    return slot * REFUSAL_COUNT + refusal;
}
