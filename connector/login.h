/*
 * Gets `upstream.proxy_login` for one policy, each time that it is needed. The broker loads and
 * rotates it with the other secrets, since it has to scrub it from replies. See ipc/connect.h.
 */
#pragma once

#include "lib/base/refusal.h"
#include "lib/base/slice.h"
#include "lib/net/loop.h"

/* It lives in its owner, who may remove the link to stop waiting. */
struct login_wait {
    struct link link;
    /* The login is name:password, and lasts for the call; or it is empty, with a refusal. */
    void (*ready)(struct login_wait *wait, struct slice login, enum refusal refusal);
};

/* {0} has no channel, and so refuses with broker-down. */
struct login_source {
    struct watch channel;
    bool is_asking;
    struct list waits;
};

/* Takes the descriptor, in place of any earlier one. */
void login_source_attach(struct login_source *source, struct loop *loop, int channel);
void login_source_detach(struct login_source *source);

/* Calls back once, perhaps before it returns. */
void login_source_ask(struct login_source *source, struct login_wait *wait);
