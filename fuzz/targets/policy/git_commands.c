/*
 * Input that comes byte by byte gives the same commands as when it is whole. If it is accepted,
 * every pkt-line or line before the pack that starts with an object id has been given as a command
 * or an option.
 */
#include "policy/git_commands.h"
#include "fuzz/fuzz.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"

static enum git_step read_all(struct slice body, size_t length, struct buffer *found, size_t *end)
{
    struct git_commands reader = {0};
    struct git_command command;
    for (;;) {
        enum git_step step =
            git_commands_next(&reader, slice_take(body, length), length > body.length, &command);
        *end = reader.offset;
        if (step == GIT_LINE) {
            buffer_put_u8(found, (uint8_t)command.kind);
            buffer_put_string(found, command.name);
        } else if (step != GIT_SHORT) {
            return step;
        } else {
            PROPERTY(length++ <= body.length);
        }
    }
}

static bool starts_with_id(struct slice line)
{
    for (size_t i = 0; i < 40; i++) {
        if (i == line.length || hex_digit_value(line.data[i]) < 0)
            return false;
    }
    return true;
}

/* As a lax server would read the first list. */
static size_t count_commands(struct slice rest)
{
    size_t count = 0;
    for (struct slice packet, line; git_read_line(&rest, &packet) == GIT_LINE;) {
        while (slice_next(&packet, '\n', &line))
            count += starts_with_id(line);
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice body = fuzz_input(data, size);
    SCOPED(buffer_free) struct buffer whole = {0};
    SCOPED(buffer_free) struct buffer dripped = {0};
    size_t end = 0;
    enum git_step step = read_all(body, 0, &dripped, &end);
    PROPERTY(step == read_all(body, size + 1, &whole, &end));
    PROPERTY(slice_equal(buffer_slice(&whole), buffer_slice(&dripped)));
    if (step != GIT_END)
        return 0;

    PROPERTY(end == size || slice_starts_with(slice_drop(body, end), SLICE("PACK")));
    struct git_commands reader = {0};
    for (struct git_command command; git_commands_next(&reader, body, true, &command) == GIT_LINE;)
        PROPERTY(command.kind == GIT_OPTION ||
                 (slice_starts_with(command.name, SLICE("refs/")) &&
                  slice_search(command.name, SLICE("..")) == command.name.length));
    PROPERTY(reader.count == count_commands(body));
    return 0;
}
