/*
 * What keyhole-ssh says to keyhole-signer over a stream socket: the ssh-agent protocol
 * (draft-ietf-sshm-ssh-agent), with one extension. The signer speaks the same to the user's agent.
 * It goes after one signature, or after a request that it refuses.
 */
#pragma once

#include "lib/base/buffer.h"

enum agent_message {
    AGENT_FAILURE = 5,
    AGENT_SUCCESS = 6,
    AGENT_LIST_KEYS = 11,
    AGENT_KEYS = 12,
    AGENT_SIGN = 13,
    AGENT_SIGNATURE = 14,
    AGENT_EXTENSION = 27,
};

/* Its argument is a digest, and AGENT_SUCCESS is followed by the signature as git stores it. */
#define SIGNER_GIT_EXTENSION "git-signature@keyhole.invalid"
#define SIGNER_DIGEST_SIZE 64 /* SHA-512 */

/* These block. A message is its type and its contents; the length is added or taken off. */
MUST_CHECK bool agent_send(int socket, struct slice message);
MUST_CHECK bool agent_receive(int socket, struct buffer *message);

/* Adds the signature of the commit or tag that has this digest. */
MUST_CHECK bool signer_sign_for_git(int socket, const uint8_t digest[SIGNER_DIGEST_SIZE],
                                    struct buffer *signature);
