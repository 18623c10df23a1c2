/* The table of `keyhole log`, a row at a time. Its columns depend on the screen's width alone. */
#pragma once

#include "cli/log/cells.h"
#include "cli/log/entry.h"

/* Set `screen`. */
struct rows {
    struct screen *screen;
    size_t headed_width; /* of the screen when the heading was written */
    int64_t second;      /* of the last row */
    char time[32];       /* the same, as text */
};

void rows_write(struct rows *rows, const struct entry *entry);
