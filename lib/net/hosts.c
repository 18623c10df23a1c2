#include "lib/net/hosts.h"

#include <errno.h>

#include "lib/base/file.h"
#include "lib/url/destination.h"

enum {
    HOSTS_FILE_LIMIT = 64 * 1024 * 1024, /* block lists are long */
};

struct host_entry {
    struct address address;
    struct host_entry *next;
    struct host_entry *last; /* kept in a name's first entry */
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

struct slice hosts_next_word(struct slice *line)
{
    while (line->length && is_blank(line->data[0]))
        *line = slice_drop(*line, 1);
    size_t length = 0;
    while (length < line->length && !is_blank(line->data[length]))
        length++;
    struct slice word = slice_take(*line, length);
    *line = slice_drop(*line, length);
    return word;
}

static void add_name(struct hosts *hosts, struct slice word, const struct address *address)
{
    struct destination destination;
    if (slice_has(word, ':') || destination_parse(SCHEME_HTTPS, word, &destination) != REFUSAL_NONE)
        return;
    struct slice name = destination_host(&destination);
    struct host_entry *entry = arena_array(&hosts->arena, 1, sizeof *entry);
    entry->address = *address;
    struct host_entry *first = table_get(&hosts->by_name, name);
    if (first) {
        first->last->next = entry;
        first->last = entry;
    } else {
        entry->last = entry;
        table_put(&hosts->by_name, arena_copy(&hosts->arena, name), entry);
    }
}

void hosts_parse(struct hosts *hosts, struct slice text)
{
    for (struct slice line = {0}; slice_next(&text, '\n', &line);) {
        struct slice words = slice_take(line, slice_find(line, '#'));
        struct address address;
        if (!address_parse(hosts_next_word(&words), &address))
            continue;
        for (struct slice word = hosts_next_word(&words); word.length;
             word = hosts_next_word(&words))
            add_name(hosts, word, &address);
    }
}

bool hosts_read_system(struct hosts *hosts, struct error *error)
{
    struct buffer text = {0};
    bool ok = file_read("/etc/hosts", HOSTS_FILE_LIMIT, &text, error) || errno == ENOENT;
    if (ok)
        hosts_parse(hosts, buffer_slice(&text));
    buffer_free(&text);
    return ok;
}

void hosts_free(struct hosts *hosts)
{
    table_free(&hosts->by_name);
    arena_free(&hosts->arena);
}

bool hosts_find(const struct hosts *hosts, struct slice name, struct address_set *addresses)
{
    const struct host_entry *first = table_get(&hosts->by_name, name);
    for (const struct host_entry *entry = first; entry; entry = entry->next)
        address_set_add(addresses, &entry->address);
    return first != NULL;
}
