/*
 * An unbound placeholder stands for a masked value that is none of the policy's secrets. It has the
 * form keyhole-unbound-NAME-DIGEST. The sandbox writes them into files, and the proxy refuses them.
 */
#pragma once

#include "lib/base/buffer.h"

#define UNBOUND_PREFIX "keyhole-unbound-"
#define UNBOUND_NAME_LIMIT 64
#define UNBOUND_DIGEST_SIZE 8

/* `name` may be any text: it is cut and respelt to make the name of an environment variable. */
void unbound_write(struct buffer *output, struct slice name,
                   const uint8_t digest[UNBOUND_DIGEST_SIZE]);

/* The length of the placeholder that `text` starts with, or 0. */
size_t unbound_length(struct slice text);

/* The name in the first placeholder in `text`, or empty. It has only letters, digits and _. */
struct slice unbound_find_name(struct slice text);

/*
 * Adds one line that tells the operator how to bind NAME to a host, with no capital and no full
 * stop. The client chose the name and the host, so both are made safe to paste.
 */
void unbound_write_advice(struct buffer *output, struct slice name, struct slice host,
                          uint16_t port, bool is_cleartext);
