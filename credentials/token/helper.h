/*
 * The short-lived helper that trades a long-lived credential for a token, so that the broker
 * only ever holds the token. The supervisor starts it as
 *
 *     keyhole-token SECRET_INDEX STATE_FOLDER [REJECTED]
 *
 * It reads the credential from the secret's file or the store, or from standard input if a command
 * supplies it. It prints the token's lifetime in seconds, a newline and the token. On failure it
 * exits with 1, and standard error has one line that holds no secret. If the endpoint asked for a
 * pause, a line with only its seconds comes first. REJECTED is the fingerprint of a token that an
 * origin has answered with 401.
 */
#pragma once

enum {
    TOKEN_POLICY_DESCRIPTOR = 3,    /* for policy_file_read() */
    TOKEN_STORE_KEY_DESCRIPTOR = 4, /* if the policy uses the store */
    TOKEN_CONNECT_DESCRIPTOR = 5,   /* a channel to the connector */
};

int token_main(int argc, char **argv);
