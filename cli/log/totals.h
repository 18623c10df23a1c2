/* `keyhole log --summary`: what went to each host, in bounded memory. {0} is empty. */
#pragma once

#include "cli/log/cells.h"
#include "cli/log/entry.h"
#include "lib/base/table.h"

struct totals {
    struct table by_host;
    struct host_total **hosts;
    size_t count;
    struct host_total *others; /* the hosts for which there was no room */
};

/* Passes over events. */
void totals_add(struct totals *totals, const struct entry *entry);

/* Each puts the busiest host first. */
void totals_write_table(struct totals *totals, struct screen *screen);
void totals_write_json(struct totals *totals, struct buffer *output);

void totals_free(struct totals *totals);
