#include <errno.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "cli/advice/proposal.h"
#include "cli/commands.h"
#include "cli/log/filter.h"
#include "cli/log/moment.h"
#include "cli/log/rows.h"
#include "cli/log/source.h"
#include "cli/log/totals.h"
#include "cli/log/unfinished.h"
#include "ipc/audit_record.h"
#include "lib/base/file.h"
#include "lib/base/refusal.h"
#include "supervisor/audit_file.h"

enum {
    WARNING_LIMIT = 10,
    WRITE_SIZE = 64 * 1024,
};

static const char help[] =
    "usage: keyhole log [OPTION]... [FILE | -]\n"
    "\n"
    "Shows the audit log, oldest first: FILE, standard input, or else the default log.\n"
    "\n"
    "  --audit FILE         the same as FILE\n"
    "  -f, --follow         go on to show records as they are written\n"
    "  --denied             only what was refused\n"
    "  --since WHEN         only from then on: 10m, 2h, 7d, 14:30, 2026-01-02T14:30Z\n"
    "  --sandbox NAME       only this sandbox; may be repeated\n"
    "  --host HOST          only this host, or those below *.DOMAIN; may be repeated\n"
    "  --summary            for each host: requests, refusals, bytes, tokens and keys used\n"
    "  --suggest            print rules that would allow what was refused for want of one\n"
    "  --json               print one JSON object a line\n"
    "\n"
    "examples:\n"
    "  keyhole log --follow --since 10m\n"
    "  keyhole log --denied --host '*.github.com'\n"
    "  keyhole log --summary --since 1d\n"
    "  zcat old.jsonl.gz | keyhole log --json -\n";

/* The gaps that the log reports in itself, for views that hide those lines. */
struct gaps {
    uint64_t unlisted; /* refusals */
    bool has_discarded;
    int64_t discarded_until;
};

struct viewer {
    struct source_options input;
    struct filter filter;
    bool json;
    bool summary;
    bool suggest;

    struct source *source;
    struct buffer since; /* the filter's, as the log spells it; or empty */
    struct buffer scratch;
    struct unfinished unfinished;
    bool live; /* following, and past what was in the log already */
    uint64_t bad_lines;
    struct gaps gaps;

    struct buffer output;
    bool unread; /* the reader of the output has left */
    struct screen screen;
    struct rows rows;
    struct totals totals;
    struct proposal *proposal; /* with --suggest */
};

/* Any other refusal is one that the operator chose, or that no allowing rule lifts. */
static void propose(struct proposal *proposal, const struct entry *entry)
{
    /* Where the proxy had no rule for a request with a key, the key does not go to that host. */
    if (!entry->denied || entry->port > UINT16_MAX || entry->quiet ||
        (entry->carried.length && !entry->suggestion.length))
        return;
    struct observation observation = {
        .method = entry->method,
        .scheme = entry->scheme,
        .host = entry->host,
        .port = (uint16_t)entry->port,
        .path = entry->path,
        .has_body = entry->has_body,
        .is_websocket = entry->websocket,
        .operations = entry->operations,
        .secrets = entry->carried,
    };
    if (slice_is(entry->reason, refusal_code(REFUSAL_NOT_ALLOWED)) || entry->carried.length)
        proposal_add(proposal, &observation);
    else if (slice_is(entry->reason, refusal_code(REFUSAL_DENIED)) && !entry->rule.length)
        proposal_add_operations(proposal, &observation);
}

static void show_proposal(struct viewer *viewer)
{
    proposal_write(viewer->proposal, &viewer->output);
    if (!buffer_length(&viewer->output))
        report("no request to a known host was refused as not-allowed, so there are no rules");
}

static void add_unlisted(struct gaps *gaps, uint64_t count)
{
    if (__builtin_add_overflow(gaps->unlisted, count, &gaps->unlisted))
        gaps->unlisted = UINT64_MAX;
}

/* Takes note of an entry if it stands for records that the filter might have passed. */
static void gaps_add(struct gaps *gaps, const struct filter *filter, const struct entry *entry)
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

static void gaps_report(struct gaps *gaps)
{
    if (gaps->has_discarded) {
        SCOPED(buffer_free) struct buffer time = {0};
        audit_write_time(&time, (uint64_t)gaps->discarded_until * 1000);
        report("the log has a gap: rotation discarded the records up to %s", buffer_string(&time));
    }
    if (gaps->unlisted)
        report("the log has a gap: %" PRIu64 " refusals were counted and not listed",
               gaps->unlisted);
    *gaps = (struct gaps){0};
}

static void show(struct viewer *viewer, const struct entry *entry)
{
    bool passes = filter_passes(&viewer->filter, entry);
    if (!passes || viewer->suggest || viewer->summary)
        gaps_add(&viewer->gaps, &viewer->filter, entry);
    if (!passes)
        return;
    if (viewer->suggest)
        propose(viewer->proposal, entry);
    else if (viewer->summary)
        totals_add(&viewer->totals, entry);
    else if (viewer->json)
        entry_write_json(entry, &viewer->output);
    else
        rows_write(&viewer->rows, entry);
}

static void show_ending(struct viewer *viewer)
{
    if (viewer->suggest)
        show_proposal(viewer);
    else if (viewer->summary && viewer->json)
        totals_write_json(&viewer->totals, &viewer->output);
    else if (viewer->summary)
        totals_write_table(&viewer->totals, &viewer->screen);
}

/* An early record is held back, since its final record will say all that it says. */
static void take_entry(struct viewer *viewer, struct entry *entry)
{
    struct entry early;
    if (entry->kind == ENTRY_OPEN && !viewer->live && unfinished_add(&viewer->unfinished, entry)) {
        while (unfinished_is_full(&viewer->unfinished) &&
               unfinished_take_oldest(&viewer->unfinished, &early))
            show(viewer, &early);
        return;
    }
    /* If the broker died, the final record is the proxy's, which cannot know these two. */
    if (entry->kind == ENTRY_FINAL && unfinished_take_for(&viewer->unfinished, entry, &early)) {
        if (!entry->secrets.length)
            entry->secrets = early.secrets;
        if (token_usage_total(entry->tokens) < token_usage_total(early.tokens))
            entry->tokens = early.tokens;
    }
    show(viewer, entry);
}

static bool flush(struct viewer *viewer, struct error *error)
{
    bool written = descriptor_write_all(STDOUT_FILENO, buffer_slice(&viewer->output), error);
    viewer->unread |= !written && errno == EPIPE;
    buffer_clear(&viewer->output);
    return written || viewer->unread || error_wrap(error, "standard output");
}

static bool flush_if_full(struct viewer *viewer, struct error *error)
{
    return buffer_length(&viewer->output) < WRITE_SIZE || flush(viewer, error);
}

static bool show_unfinished(struct viewer *viewer, struct error *error)
{
    for (struct entry early; unfinished_take_oldest(&viewer->unfinished, &early);) {
        show(viewer, &early);
        if (!flush_if_full(viewer, error))
            return false;
    }
    return true;
}

static bool take_line(struct viewer *viewer, enum source_result kind, struct slice line,
                      struct error *error)
{
    if (kind == SOURCE_LINE && buffer_length(&viewer->since) &&
        entry_is_before(line, buffer_slice(&viewer->since)))
        return true;
    struct entry entry;
    if (kind != SOURCE_LONG_LINE && entry_parse(line, &viewer->scratch, &entry)) {
        take_entry(viewer, &entry);
        return flush_if_full(viewer, error);
    }
    if (!line.length && kind == SOURCE_LINE)
        return true;
    if (++viewer->bad_lines > WARNING_LIMIT && !viewer->live)
        return true;
    bool flushed = flush(viewer, error);
    report("%s:%" PRIu64 ": passed over %s", source_name(viewer->source),
           source_line_number(viewer->source),
           kind == SOURCE_LONG_LINE   ? "a line that is too long"
           : kind == SOURCE_LAST_LINE ? "a torn last line"
                                      : "a line that is not an audit record");
    return flushed;
}

static void report_bad_lines(const struct viewer *viewer)
{
    if (viewer->bad_lines > WARNING_LIMIT && !viewer->live)
        report("passed over %" PRIu64 " lines in all", viewer->bad_lines);
}

static bool wait_for_more(struct viewer *viewer, struct error *error)
{
    if ((viewer->input.follow && !show_unfinished(viewer, error)) || !flush(viewer, error))
        return false;
    if (viewer->input.follow) {
        report_bad_lines(viewer);
        gaps_report(&viewer->gaps);
        viewer->live = true;
    }
    viewer->unread = viewer->unread || !source_wait(viewer->source);
    screen_measure(&viewer->screen);
    return true;
}

static bool finish(struct viewer *viewer, struct error *error)
{
    if (!show_unfinished(viewer, error))
        return false;
    show_ending(viewer);
    bool flushed = flush(viewer, error);
    report_bad_lines(viewer);
    gaps_report(&viewer->gaps);
    return flushed;
}

static bool view(struct viewer *viewer, struct error *error)
{
    while (!viewer->unread) {
        struct slice line = {0};
        enum source_result result = source_next(viewer->source, &line, error);
        if (result == SOURCE_END)
            return finish(viewer, error);
        if (result == SOURCE_FAILED) {
            struct error lesser;
            (void)flush(viewer, &lesser);
            return false;
        }
        if (!(result == SOURCE_IDLE ? wait_for_more(viewer, error)
                                    : take_line(viewer, result, line, error)))
            return false;
    }
    return true;
}

static void set_path(struct viewer *viewer, const char *path, const struct arguments *arguments)
{
    if (viewer->input.path)
        arguments_fail(arguments, "name one log, not '%s' and '%s'", viewer->input.path, path);
    viewer->input.path = path;
}

static void read_flags(struct viewer *viewer, struct arguments *arguments)
{
    while (arguments_next(arguments)) {
        const char *path = NULL;
        if (arguments_value(arguments, "--audit", &path))
            set_path(viewer, path, arguments);
        else if (!arguments_switch(arguments, "--follow", &viewer->input.follow) &&
                 !arguments_switch(arguments, "-f", &viewer->input.follow) &&
                 !arguments_switch(arguments, "--json", &viewer->json) &&
                 !arguments_switch(arguments, "--summary", &viewer->summary) &&
                 !arguments_switch(arguments, "--suggest", &viewer->suggest) &&
                 !filter_take(&viewer->filter, arguments))
            arguments_reject(arguments);
    }
}

static void read_arguments(struct viewer *viewer, struct arguments *arguments)
{
    read_flags(viewer, arguments);
    while (arguments->next < arguments->count) {
        set_path(viewer, arguments->items[arguments->next++], arguments);
        read_flags(viewer, arguments);
    }
    if (viewer->suggest && (viewer->summary || viewer->json || viewer->input.follow))
        arguments_fail(arguments, "--suggest cannot go with --summary, --json or --follow");
    if (viewer->summary && viewer->input.follow)
        arguments_fail(arguments, "--summary needs the log's end, so it cannot go with --follow");
}

int command_log(int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    struct viewer viewer = {.screen.output = &viewer.output, .rows.screen = &viewer.screen};
    tzset();
    read_arguments(&viewer, &arguments);
    screen_measure(&viewer.screen);
    if (viewer.filter.since > 0)
        audit_write_time(&viewer.since, (uint64_t)viewer.filter.since * 1000);
    if (viewer.suggest)
        viewer.proposal = proposal_new();

    struct error error;
    SCOPED_STRING default_path = NULL;
    if (!viewer.input.path) {
        viewer.input.path = default_path = audit_file_default_path(&error);
        viewer.input.rotated = true;
    }
    viewer.source = viewer.input.path ? source_open(viewer.input, &error) : NULL;
    bool fine = viewer.source && view(&viewer, &error);

    source_close(viewer.source);
    proposal_free(viewer.proposal);
    totals_free(&viewer.totals);
    unfinished_free(&viewer.unfinished);
    buffer_free(&viewer.screen.cell);
    buffer_free(&viewer.since);
    buffer_free(&viewer.scratch);
    buffer_free(&viewer.output);
    return command_finish(fine, &error);
}
