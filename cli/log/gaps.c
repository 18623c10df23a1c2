#include "cli/log/gaps.h"

#include <inttypes.h>

#include "cli/log/moment.h"
#include "ipc/audit_record.h"

static void add_unlisted(struct gaps *gaps, uint64_t count)
{
    if (__builtin_add_overflow(gaps->unlisted, count, &gaps->unlisted))
        gaps->unlisted = UINT64_MAX;
}

void gaps_add(struct gaps *gaps, const struct filter *filter, const struct entry *entry)
{
    if (entry->kind != ENTRY_EVENT || (filter->has_since && entry->time < filter->since))
        return;
    uint64_t lost = 0;
    int64_t until = 0;
    if (slice_is(entry->event, "flood") && filter_has_sandbox(filter, entry->sandbox)) {
        add_unlisted(gaps, entry->count);
    } else if (slice_is(entry->event, "records-lost") &&
               slice_to_number(entry->detail, UINT64_MAX, &lost)) {
        add_unlisted(gaps, lost); /* they may have been any tenant's */
    } else if (slice_is(entry->event, "discarded") && moment_parse(entry->until, &until) &&
               until >= 0 && (!filter->has_since || until >= filter->since)) {
        gaps->has_discarded = true;
        gaps->discarded_until = until;
    }
}

void gaps_report(struct gaps *gaps)
{
    if (gaps->has_discarded) {
        struct buffer time = {0};
        audit_write_time(&time, (uint64_t)gaps->discarded_until * 1000);
        report("the log has a gap: rotation discarded the records up to %s", buffer_string(&time));
        buffer_free(&time);
    }
    if (gaps->unlisted)
        report("the log has a gap: %" PRIu64 " refusals were counted and not listed",
               gaps->unlisted);
    *gaps = (struct gaps){0};
}
