/*
 * Decides which refusals the log lists, and counts the others. Each sandbox under each policy has a
 * ration of its own (ipc/audit_ration.h). Counts are written ever more rarely while a flood lasts,
 * so that they do not become a flood themselves.
 */
#pragma once

#include "ipc/audit_ration.h"
#include "ipc/audit_record.h"
#include "lib/base/cache.h"
#include "lib/net/loop.h"

/* Set the first three, and call floods_open(). It lives in the log. */
struct floods {
    struct loop *loop;
    struct buffer *lines;
    void (*on_counted)(struct floods *floods); /* a timer has added a line */

    struct cache accounts;
    struct file_share share;
};

void floods_open(struct floods *floods);
/* Adds the counts that are still unwritten. */
void floods_close(struct floods *floods);

/* Adds the record's line, or else counts it. `file` is as for ration_take(). */
void floods_write(struct floods *floods, const struct audit_record *record, uint64_t file);
/* Counts a refusal that gets no line, or a worker's report of those that it dropped. */
void floods_count(struct floods *floods, const struct audit_record *record);
