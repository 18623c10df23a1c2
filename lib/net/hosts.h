/* The hosts file, read once: a confined child process cannot open it again. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/table.h"
#include "lib/net/address_set.h"

/* {0} has no names. */
struct hosts {
    struct table by_name;
    struct arena arena;
};

/* Adds the names in hosts(5) text. As in the C library, a line that makes no sense is skipped. */
void hosts_parse(struct hosts *hosts, struct slice text);
/* Adds those of /etc/hosts, if there is one. */
MUST_CHECK bool hosts_read_system(struct hosts *hosts, struct error *error);
void hosts_free(struct hosts *hosts);

/* Adds the addresses of a canonical name. False if the file does not have it. */
bool hosts_find(const struct hosts *hosts, struct slice name, struct address_set *addresses);

/* Takes the next word off a line of this file or of resolv.conf. Empty at the line's end. */
struct slice hosts_next_word(struct slice *line);
