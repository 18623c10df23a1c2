/*
 * Marks the ports on which keyhole itself listens, so that no instance's connector dials one.
 *
 * A mark is an abstract Unix socket that is named after the address and the port. Like the port, it
 * belongs to one network namespace, shows to every user there, and goes when its process does.
 */
#pragma once

#include "lib/url/address.h"

/* A descriptor to keep for as long as the port listens; or -1, with errno set. */
MUST_CHECK int reserved_port_mark(const struct endpoint *endpoint);
/* As socket_listen(), after making that mark. On failure there is neither, and errno says why. */
MUST_CHECK int reserved_port_listen(const struct endpoint *endpoint, int *mark,
                                    struct error *error);

/* A descriptor that can look for marks, and can reach nothing; or -1. */
MUST_CHECK int reserved_port_open_probe(struct error *error);
/* For an endpoint of this machine. Also true if there is no telling. */
bool reserved_port_is_marked(int probe, const struct endpoint *endpoint);
