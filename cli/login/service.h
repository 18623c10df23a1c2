/* What `keyhole login` can log in to, and how each client is run for that. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/words.h"

struct login_service {
    struct buffer preset; /* that uses the login: NAME or mcp=URL */
    struct buffer name;   /* in the store */
    struct buffer policy; /* of the sandbox in which the client logs in */
    struct words command; /* empty if none of its clients is installed */
    const char *keys[2];  /* that its preset prefers to the login; or nulls */
    const char *clients;  /* for a message */
    const char *port;     /* where the browser comes back to the client; or null */
};

/* Free it whatever the result. The error for a preset with no login says what to do instead. */
MUST_CHECK bool login_service_find(const char *preset, bool uses_device_code,
                                   struct login_service *service, struct error *error);
void login_service_free(struct login_service *service);
