/* The gaps that the log reports in itself, for views that hide those lines. {0} has none. */
#pragma once

#include "cli/log/filter.h"

struct gaps {
    uint64_t unlisted; /* refusals */
    bool has_discarded;
    int64_t discarded_until;
};

/* Takes note of an entry if it stands for records that the filter might have passed. */
void gaps_add(struct gaps *gaps, const struct filter *filter, const struct entry *entry);
/* Warns of them, and forgets them. */
void gaps_report(struct gaps *gaps);
