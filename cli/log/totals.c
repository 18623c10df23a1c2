#include "cli/log/totals.h"

#include <stdlib.h>

#include "cli/output.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "lib/url/destination.h"

enum {
    /* Refused hosts cost an agent nothing, so they cannot use up the room of allowed ones. */
    REFUSED_HOST_LIMIT = 10000,
    ALL_HOST_LIMIT = 20000,
    KEYS_LIMIT = 512, /* bytes of names for one host */
    KEYS_WIDTH = 18,
    LEAST_HOST_WIDTH = 20,
};

enum count {
    REQUESTS,
    REFUSALS,
    UNFINISHED,
    BYTES_UP,
    BYTES_DOWN,
    COUNT_KINDS
};

static const struct {
    const char *heading;
    const char *key;
    size_t width;
} columns[COUNT_KINDS] = {
    [REQUESTS] = {"REQUESTS", "requests", 10}, [REFUSALS] = {"REFUSED", "refusals", 9},
    [UNFINISHED] = {"OPEN", "open", 6},        [BYTES_UP] = {"UP", "bytes_up", 6},
    [BYTES_DOWN] = {"DOWN", "bytes_down", 6},
};

struct host_total {
    uint64_t counts[COUNT_KINDS];
    struct token_usage tokens;
    struct buffer keys; /* names, separated by commas */
    bool has_more_keys;
    struct slice host;
    char text[];
};

static struct host_total *find_total(struct totals *totals, const struct entry *entry)
{
    struct slice host = entry->host;
    struct host_total *total = table_get(&totals->by_host, host);
    if (total)
        return total;
    if (host.length > HOST_LIMIT ||
        totals->count >= (entry->denied ? REFUSED_HOST_LIMIT : ALL_HOST_LIMIT)) {
        totals->others = totals->others ? totals->others : allocate(sizeof *total);
        return totals->others;
    }

    total = allocate(sizeof *total + host.length + 1);
    (void)slice_to_string(host, total->text, host.length + 1);
    total->host = slice_bytes(total->text, host.length);
    table_put(&totals->by_host, total->host, total);
    if (!totals->hosts)
        totals->hosts = resize_array(NULL, ALL_HOST_LIMIT, sizeof(struct host_total *));
    totals->hosts[totals->count++] = total;
    return total;
}

static void add_key(struct host_total *total, struct slice name)
{
    struct slice known = buffer_slice(&total->keys);
    for (struct slice other; slice_next(&known, ',', &other);) {
        if (slice_equal(name, other))
            return;
    }
    if (buffer_length(&total->keys) + name.length >= KEYS_LIMIT) {
        total->has_more_keys = true;
        return;
    }
    if (buffer_length(&total->keys))
        buffer_put_u8(&total->keys, ',');
    buffer_append(&total->keys, name);
}

void totals_add(struct totals *totals, const struct entry *entry)
{
    if (entry->kind == ENTRY_EVENT)
        return;
    struct host_total *total = find_total(totals, entry);
    const uint64_t more[COUNT_KINDS] = {1, entry->denied, entry->kind == ENTRY_OPEN,
                                        entry->bytes_up, entry->bytes_down};
    for (size_t i = 0; i < COUNT_KINDS; i++) {
        if (__builtin_add_overflow(total->counts[i], more[i], &total->counts[i]))
            total->counts[i] = UINT64_MAX;
    }
    total->tokens = token_usage_sum(total->tokens, entry->tokens);
    for (struct slice names = entry->secrets, name; slice_next(&names, ',', &name);) {
        if (name.length)
            add_key(total, name);
    }
}

static int compare(const void *left, const void *right)
{
    const struct host_total *a = *(struct host_total *const *)left;
    const struct host_total *b = *(struct host_total *const *)right;
    if (a->counts[REQUESTS] != b->counts[REQUESTS])
        return a->counts[REQUESTS] > b->counts[REQUESTS] ? -1 : 1;
    return strcmp(a->text, b->text);
}

static void sort(struct totals *totals)
{
    if (totals->count)
        qsort(totals->hosts, totals->count, sizeof(struct host_total *), compare);
}

static size_t choose_host_width(const struct totals *totals, const struct screen *screen)
{
    size_t longest = 0;
    size_t rest = 2 + KEYS_WIDTH;
    for (size_t i = 0; i < totals->count; i++)
        longest = size_max(longest, totals->hosts[i]->host.length);
    for (size_t i = 0; i < COUNT_KINDS; i++)
        rest += columns[i].width;
    return size_max(size_min(longest, screen->width - size_min(screen->width, rest)),
                    LEAST_HOST_WIDTH);
}

static void put_heading(struct screen *screen, size_t end)
{
    cell_add_word(screen, SLICE("HOST"));
    cell_put(screen, 0, COLOUR_BOLD);
    for (size_t i = 0; i < COUNT_KINDS; i++) {
        cell_add_word(screen, slice_of(columns[i].heading));
        cell_put_right(screen, end += columns[i].width, COLOUR_BOLD);
    }
    cell_add_word(screen, SLICE("KEYS"));
    cell_put(screen, end + 2, COLOUR_BOLD);
    screen_end_line(screen);
}

/* The cell holds the host. On a terminal, one that is too wide has a line to itself. */
static void put_total(struct screen *screen, size_t end, const struct host_total *total)
{
    cell_put(screen, 0, COLOUR_NONE);
    if (screen->column > end && screen->width != UNLIMITED)
        screen_end_line(screen);
    for (size_t i = 0; i < COUNT_KINDS; i++) {
        if (i == BYTES_UP || i == BYTES_DOWN)
            cell_add_size(screen, total->counts[i]);
        else
            buffer_put_decimal(&screen->cell, total->counts[i]);
        cell_put_right(screen, end += columns[i].width,
                       !total->counts[i] ? COLOUR_DIM
                       : i == REFUSALS   ? COLOUR_RED
                       : i == UNFINISHED ? COLOUR_YELLOW
                                         : COLOUR_NONE);
    }
    cell_add_word(screen, buffer_slice(&total->keys));
    if (total->has_more_keys)
        cell_add_word(screen, SLICE(",..."));
    cell_put(screen, end + 2, COLOUR_MAGENTA);
    screen_put_tokens(screen, 2, total->tokens);
    screen_end_line(screen);
}

void totals_write_table(struct totals *totals, struct screen *screen)
{
    size_t width = choose_host_width(totals, screen);
    sort(totals);
    put_heading(screen, width);
    for (size_t i = 0; i < totals->count; i++) {
        const struct host_total *total = totals->hosts[i];
        if (total->host.length)
            cell_add_host(screen, total->host, screen->width);
        else
            cell_add_text(screen, SLICE("(no host)"));
        put_total(screen, width, total);
    }
    if (totals->others) {
        cell_add_text(screen, SLICE("(other hosts)"));
        put_total(screen, width, totals->others);
    }
}

static void write_object(const struct host_total *total, bool others, struct buffer *output)
{
    buffer_append(output, SLICE("{\"host\":"));
    if (total->host.length)
        encode_json_string(output, total->host);
    else
        buffer_append(output, SLICE("null"));
    for (size_t i = 0; i < COUNT_KINDS; i++) {
        buffer_printf(output, ",\"%s\":", columns[i].key);
        buffer_put_decimal(output, total->counts[i]);
    }
    token_usage_write_json(total->tokens, output);
    json_put_names(output, "secrets", buffer_slice(&total->keys), ',');
    buffer_printf(output, "%s%s}\n", total->has_more_keys ? ",\"more_secrets\":true" : "",
                  others ? ",\"other_hosts\":true" : "");
}

void totals_write_json(struct totals *totals, struct buffer *output)
{
    sort(totals);
    for (size_t i = 0; i < totals->count; i++)
        write_object(totals->hosts[i], false, output);
    if (totals->others)
        write_object(totals->others, true, output);
}

static void free_total(struct host_total *total)
{
    if (total)
        buffer_free(&total->keys);
    free(total);
}

void totals_free(struct totals *totals)
{
    for (size_t i = 0; i < totals->count; i++)
        free_total(totals->hosts[i]);
    free_total(totals->others);
    free(totals->hosts);
    table_free(&totals->by_host);
    *totals = (struct totals){0};
}
