/*
 * Any split of a reply gives the same report. For input that is a push instead, our refusal is a
 * whole report that accepts none of its refs.
 */
#include "policy/git_report.h"
#include "fuzz/fuzz.h"
#include "lib/base/memory.h"

static void check_refusal(struct slice body)
{
    struct git_commands reader = {0};
    struct git_command command;
    enum git_step step = GIT_LINE;
    while (step == GIT_LINE)
        step = git_commands_next(&reader, body, true, &command);
    if (step != GIT_END)
        return;
    SCOPED(buffer_free) struct buffer refusal = {0};
    SCOPED(git_report_free) struct git_report report = {0};
    git_report_write_refusal(body, SLICE("no"), &refusal);
    PROPERTY(git_report_read(&report, buffer_slice(&refusal)) == GIT_END);
    reader = (struct git_commands){0};
    while (git_commands_next(&reader, body, true, &command) == GIT_LINE)
        PROPERTY(!git_report_accepts(&report, command.name));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice reply = fuzz_input(data, size);
    SCOPED(git_report_free) struct git_report whole = {0};
    SCOPED(git_report_free) struct git_report dripped = {0};
    enum git_step step = GIT_SHORT;
    for (size_t i = 0; i < size && step == GIT_SHORT; i++)
        step = git_report_read(&dripped, slice_bytes(data + i, 1));
    PROPERTY(step == git_report_read(&whole, reply));
    PROPERTY(slice_equal(buffer_slice(&whole.lines), buffer_slice(&dripped.lines)));
    check_refusal(reply);
    return 0;
}
