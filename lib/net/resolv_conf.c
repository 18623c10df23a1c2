#include "lib/net/resolv_conf.h"

#include "lib/base/file.h"
#include "lib/net/hosts.h"

enum {
    PORT_DNS = 53,
};

static void add_server(struct resolv_conf *conf, struct slice word)
{
    struct endpoint server = {.port = PORT_DNS};
    if (conf->server_count < RESOLV_CONF_SERVER_LIMIT && address_parse(word, &server.address))
        conf->servers[conf->server_count++] = server;
}

/* Each `search` or `domain` line replaces those before it. */
static void set_domains(struct resolv_conf *conf, struct slice words)
{
    conf->domain_count = 0;
    for (struct slice word = hosts_next_word(&words);
         word.length && conf->domain_count < RESOLV_CONF_DOMAIN_LIMIT;
         word = hosts_next_word(&words)) {
        struct destination domain;
        if (!destination_parse(SCHEME_HTTPS, word, &domain) && !domain.port_was_written &&
            domain.address.family == ADDRESS_NONE)
            memcpy(conf->domains[conf->domain_count++], domain.host, domain.host_length + 1U);
    }
}

static void read_ndots(struct slice options, bool *is_zero)
{
    for (struct slice word; (word = hosts_next_word(&options)).length;) {
        if (slice_starts_with(word, SLICE("ndots:")))
            *is_zero = slice_is(word, "ndots:0");
    }
}

void resolv_conf_parse(struct slice text, struct resolv_conf *conf)
{
    *conf = (struct resolv_conf){0};
    bool is_bare_first = false;
    for (struct slice line = {0}; slice_next(&text, '\n', &line);) {
        line = slice_take(line, size_min(slice_find(line, '#'), slice_find(line, ';')));
        struct slice keyword = hosts_next_word(&line);
        if (slice_is(keyword, "nameserver"))
            add_server(conf, hosts_next_word(&line));
        else if (slice_is(keyword, "search"))
            set_domains(conf, line);
        else if (slice_is(keyword, "domain"))
            set_domains(conf, hosts_next_word(&line));
        else if (slice_is(keyword, "options"))
            read_ndots(line, &is_bare_first);
    }
    /* As on Docker's networks, where a name with no dot is a container's. */
    if (is_bare_first)
        conf->domain_count = 0;
    if (conf->server_count == 0)
        add_server(conf, SLICE("127.0.0.1"));
}

bool resolv_conf_equal(const struct resolv_conf *a, const struct resolv_conf *b)
{
    bool same = a->server_count == b->server_count && a->domain_count == b->domain_count;
    for (size_t i = 0; same && i < a->server_count; i++)
        same = address_equal(&a->servers[i].address, &b->servers[i].address);
    for (size_t i = 0; same && i < a->domain_count; i++)
        same = strcmp(a->domains[i], b->domains[i]) == 0;
    return same;
}

void resolv_conf_read_system(struct buffer *text)
{
    struct error error;
    if (!file_read(RESOLV_CONF_PATH, RESOLV_CONF_FILE_LIMIT, text, &error))
        buffer_clear(text);
}
