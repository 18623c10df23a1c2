/* Which entries `keyhole log` shows: those that pass every kind of flag given. {0} passes all. */
#pragma once

#include "cli/arguments.h"
#include "cli/log/entry.h"

enum {
    FILTER_CHOICE_LIMIT = 64
};

struct filter_choices {
    struct slice items[FILTER_CHOICE_LIMIT];
    size_t count;
};

struct filter {
    bool denied;
    bool has_since;
    int64_t since;
    struct filter_choices sandboxes;
    struct filter_choices hosts;
};

/* False if the current flag is not a filter's. */
bool filter_take(struct filter *filter, struct arguments *arguments);
bool filter_has_sandbox(const struct filter *filter, struct slice sandbox);
bool filter_passes(const struct filter *filter, const struct entry *entry);
