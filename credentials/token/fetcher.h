/*
 * The token helper's child, which alone touches the network. It is forked before any credential is
 * read and is then told only the request, so it never holds a private key or the store's key.
 */
#pragma once

#include <sys/types.h>

#include "credentials/token/grant.h"
#include "credentials/token/reply.h"
#include "policy/policy.h"

struct token_fetcher {
    pid_t pid;
    int socket;
};

/* The policy and the grant are for post_confined(). */
MUST_CHECK bool token_fetcher_start(struct token_fetcher *fetcher, const struct policy *policy,
                                    enum token_grant grant, struct error *error);
/* Once only. Blocks, and fills `tokens` as token_reply_read() does. */
MUST_CHECK bool token_fetcher_send(struct token_fetcher *fetcher,
                                   const struct grant_request *request, struct tokens *tokens,
                                   struct error *error);
/* For any that was started. */
void token_fetcher_finish(struct token_fetcher *fetcher);

/*
 * In the child, which it confines for good. The resolver, the address guard and the roots are the
 * policy's. A redirect is a failure. Fills `tokens` as token_reply_read() does.
 */
MUST_CHECK bool post_confined(const struct policy *policy, enum token_grant grant,
                              const struct grant_request *request, struct tokens *tokens,
                              struct error *error);
