/*
 * The token helper's child, which alone touches the network. It is forked before any credential is
 * read and is then told only the request, so it never holds a private key or the store's key.
 */
#pragma once

#include <sys/types.h>

#include "credentials/token/post.h"

struct courier {
    pid_t pid;
    int socket;
};

/* The policy and the grant are for post_confined(). */
MUST_CHECK bool courier_start(struct courier *courier, const struct policy *policy,
                              enum token_grant grant, struct error *error);
/* Once only. Blocks, and fills `tokens` as token_reply_read() does. */
MUST_CHECK bool courier_send(struct courier *courier, const struct grant_request *request,
                             struct tokens *tokens, struct error *error);
/* For any that was started. */
void courier_finish(struct courier *courier);
