/*
 * The keys that sign and check tickets, as text. No I/O. A key is one line: a label, the format's
 * version, and 32 bytes in base64. No error quotes the text, which could be the wrong key's.
 */
#pragma once

#include <sodium.h>

#include "lib/base/buffer.h"

#define TICKET_KEY_LIMIT 8 /* a forged ticket costs one check for each */

struct ticket_key {
    uint8_t bytes[crypto_sign_PUBLICKEYBYTES];
};

/* Its owner wipes it. */
struct ticket_secret_key {
    uint8_t bytes[crypto_sign_SECRETKEYBYTES];
};

/* {0} is empty. */
struct ticket_keys {
    struct ticket_key each[TICKET_KEY_LIMIT];
    size_t count;
};

void ticket_key_write(const struct ticket_key *key, struct buffer *text);
/* Adds those that are new. The text has at least one, and may have blank lines and # comments. */
MUST_CHECK bool ticket_keys_parse(struct slice text, struct ticket_keys *keys, struct error *error);
bool ticket_keys_have(const struct ticket_keys *keys, const struct ticket_key *key);

void ticket_secret_key_write_new(struct buffer *text);
MUST_CHECK bool ticket_secret_key_parse(struct slice text, struct ticket_secret_key *secret,
                                        struct ticket_key *key);

/* Takes the next line that is neither blank nor a comment, trimmed, and counts all in `number`. */
bool ticket_next_line(struct slice *rest, struct slice *line, size_t *number);
