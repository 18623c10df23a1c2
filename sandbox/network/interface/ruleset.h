/* The text of an interface's nftables table, `inet keyhole-NAME`. No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "sandbox/network/interface/diversion.h"

/* Adds commands that replace the table. `name` has passed interface_check_name(). */
void ruleset_write(const char *name, const struct diversion *diversion, struct buffer *commands);

/* Adds commands that leave no such table, whether or not there was one. */
void ruleset_write_removal(const char *name, struct buffer *commands);
