/* What we follow of resolv.conf(5): its name servers and its search list. */
#pragma once

#include "lib/base/error.h"
#include "lib/url/destination.h"

#define RESOLV_CONF_PATH "/etc/resolv.conf"
#define RESOLV_CONF_FILE_LIMIT ((size_t)64 * 1024)
#define RESOLV_CONF_SERVER_LIMIT 8
#define RESOLV_CONF_DOMAIN_LIMIT 8

struct resolv_conf {
    struct endpoint servers[RESOLV_CONF_SERVER_LIMIT];
    size_t server_count; /* at least 1: localhost if the text names none */
    char domains[RESOLV_CONF_DOMAIN_LIMIT][HOST_LIMIT + 1]; /* canonical */
    size_t domain_count;
};

/* As in the C library, what makes no sense or is over a limit is skipped. */
void resolv_conf_parse(struct slice text, struct resolv_conf *conf);
bool resolv_conf_equal(const struct resolv_conf *a, const struct resolv_conf *b);

/* The text of /etc/resolv.conf. As in the C library, a file that cannot be read counts as empty. */
void resolv_conf_read_system(struct buffer *text);
