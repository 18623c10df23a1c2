/*
 * A gate says that whatever comes in by one network interface is from a certain sandbox, under a
 * certain policy. The supervisor fixes them before serving starts, so any thread may read them.
 */
#pragma once

#include "ipc/control.h"
#include "lib/base/list.h"

struct gate {
    struct link link;
    struct slice sandbox;
    struct slice policy; /* empty for the default one, whatever its name */
    /* The policy as it was at start, if it has tcp:// hosts: clients remember their addresses. */
    struct policy *addresses;
    char text[];
};

/* Takes a CONTROL_GATE. */
MUST_CHECK bool gates_add(struct list *gates, const struct control_message *message,
                          struct error *error);
bool gates_have(const struct list *gates, struct slice sandbox, struct slice policy);
