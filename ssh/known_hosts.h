/* Looks a server up in text of OpenSSH's known_hosts format: see sshd(8). No I/O. */
#pragma once

#include "lib/url/destination.h"

/* A later one beats an earlier one. */
enum host_key_status {
    HOST_KEY_UNKNOWN, /* no line has a key of this type for the host */
    HOST_KEY_CHANGED, /* one has another key of this type */
    HOST_KEY_KNOWN,
    HOST_KEY_REVOKED,
};

/* `key` is in base64. Lines with @cert-authority are passed over. */
enum host_key_status known_hosts_check(struct slice text, const struct destination *destination,
                                       struct slice type, struct slice key);
