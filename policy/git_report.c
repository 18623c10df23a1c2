#include "policy/git_report.h"

#include "lib/base/memory.h"

enum {
    BAND_REPORT = 1,
    BAND_MESSAGES = 2,
    BAND_PIECE = 32 * 1024,
    LINE_COUNT_LIMIT = 16384, /* of a report, since all are read again for each ref */
    REASON_LIMIT = 300,
    REF_LIMIT = 65000,        /* leaves room for the reason in one pkt-line */
    FULL_REASONS = 64 * 1024, /* past this much of a report, the reason is one word */
};

void git_report_write_refusal(struct slice body, struct slice reason, struct buffer *output)
{
    SCOPED(buffer_free) struct buffer lines = {0};
    struct git_commands reader = {0};
    buffer_append(&lines, SLICE("000eunpack ok\n"));
    for (struct git_command command;
         git_commands_next(&reader, body, false, &command) == GIT_LINE;) {
        struct slice ref = slice_take(command.name, REF_LIMIT);
        reason = buffer_length(&lines) < FULL_REASONS ? slice_take(reason, REASON_LIMIT)
                                                      : SLICE("refused");
        if (command.kind != GIT_OPTION)
            buffer_printf(&lines, "%04zxng %.*s %.*s\n",
                          strlen("0000ng  \n") + ref.length + reason.length, SLICE_PRINT(ref),
                          SLICE_PRINT(reason));
    }
    buffer_append(&lines, SLICE("0000"));
    if (!reader.wants_side_band) {
        buffer_append(output, buffer_slice(&lines));
        return;
    }
    for (struct slice rest = buffer_slice(&lines); rest.length;
         rest = slice_drop(rest, BAND_PIECE)) {
        struct slice piece = slice_take(rest, BAND_PIECE);
        buffer_printf(output, "%04zx%c", strlen("0000") + 1 + piece.length, BAND_REPORT);
        buffer_append(output, piece);
    }
    buffer_append(output, SLICE("0000"));
}

/* Whether the report's own flush has come. */
static enum git_step check_lines(struct git_report *report)
{
    struct slice rest = slice_drop(buffer_slice(&report->lines), report->checked);
    struct slice line;
    enum git_step step;
    while ((step = git_read_line(&rest, &line)) == GIT_LINE) {
        if (++report->line_count > LINE_COUNT_LIMIT)
            return GIT_BAD;
        report->checked = buffer_length(&report->lines) - rest.length;
    }
    return step;
}

/* No line of a report starts with a band's number, so the reply itself shows if it has bands. */
enum git_step git_report_read(struct git_report *report, struct slice data)
{
    buffer_append(&report->unread, data);
    enum git_step step = GIT_SHORT;
    while (step == GIT_SHORT) {
        struct slice rest = buffer_slice(&report->unread);
        struct slice line;
        step = git_read_line(&rest, &line);
        if (step == GIT_SHORT || step == GIT_BAD)
            return step;
        struct slice whole =
            slice_take(buffer_slice(&report->unread), buffer_length(&report->unread) - rest.length);
        int band = line.length ? line.data[0] : 0;
        if (band != BAND_MESSAGES)
            buffer_append(&report->lines, band == BAND_REPORT ? slice_drop(line, 1) : whole);
        buffer_consume(&report->unread, whole.length);
        step = check_lines(report);
    }
    return step;
}

bool git_report_accepts(const struct git_report *report, struct slice ref)
{
    bool is_unpacked = false;
    bool is_accepted = false;
    struct slice rest = buffer_slice(&report->lines);
    for (struct slice line, word; git_read_line(&rest, &line) == GIT_LINE;) {
        line.length -= slice_ends_with(line, SLICE("\n"));
        is_unpacked |= slice_is(line, "unpack ok");
        slice_cut(line, ' ', &word, &line);
        if (slice_is(word, "ng") && slice_equal(slice_before(line, ' '), ref))
            return false;
        is_accepted |= slice_is(word, "ok") && slice_equal(line, ref);
    }
    return is_unpacked && is_accepted;
}

void git_report_free(struct git_report *report)
{
    buffer_free(&report->unread);
    buffer_free(&report->lines);
}
