/* For tests that open sockets or fork. Whatever cannot be done here ends the test program. */
#pragma once

#include "lib/base/slice.h"

/* Enters new user, network and mount namespaces, whose only interface is `lo`. */
void namespace_enter(void);
/* Gives `lo` an IPv4 address in a /24, or an IPv6 address alone. */
void namespace_add_address(const char *text);
/* Mounts other contents over a file, for this process only. */
void namespace_replace_file(const char *path, struct slice contents);

/* Runs `body` in a child, where a failed assertion aborts, and gives its wait status. */
int status_of_child(void (*body)(const void *argument), const void *argument);
