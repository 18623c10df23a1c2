#include "lib/http/event_stream.h"

#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

/* The data of each whole event, in brackets. */
static void read_events(struct slice text, size_t piece_size, struct buffer *events)
{
    struct event_stream stream = {0};
    SCOPED(buffer_free) struct buffer data = {0};
    for (; text.length; text = slice_drop(text, piece_size)) {
        for (struct slice piece = slice_take(text, piece_size); piece.length;) {
            if (!event_stream_take(&stream, &piece))
                continue;
            event_read_data(buffer_slice(&stream.event), &data);
            buffer_printf(events, "[%s]", buffer_string(&data));
            buffer_clear(&stream.event);
        }
    }
    buffer_free(&stream.event);
}

static void events_are_the_same_however_the_stream_is_cut(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"data: a\n\ndata:b\n\n", "[a][b]"},
        {"data: a\r\ndata: b\r\n\r\ndata: c\r\n\r\n", "[a\nb][c]"},
        {"data: a\r\rdata: b\n\r", "[a][b]"},
        {"\xef\xbb\xbf"
         "data: a\n\n",
         "[a]"},
        {": note\nid: 1\nevent: x\ndata:  a: b\ndata\nData: c\ndatas: d\n\n", "[ a: b\n]"},
        {": ping\n\ndata: unfinished\n", "[]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t size = 1; size <= strlen(cases[i][0]); size++) {
            SCOPED(buffer_free) struct buffer events = {0};
            read_events(slice_of(cases[i][0]), size, &events);
            assert_slice(buffer_slice(&events), cases[i][1]);
        }
    }
}

static void an_event_is_kept_as_it_came_and_has_lines(UNUSED void **state)
{
    struct event_stream stream = {0};
    struct slice input = SLICE("id: 7\r\n:note\r\r\nnext");
    assert_true(event_stream_take(&stream, &input));
    assert_slice(input, "next");
    static const char *const lines[][3] = {
        {"id", "7", "id: 7\r\n"}, {"", "note", ":note\r"}, {"", "", "\r\n"}};
    struct slice event = buffer_slice(&stream.event);
    struct event_line line;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        assert_true(event_next_line(&event, &line));
        assert_slice(line.name, lines[i][0]);
        assert_slice(line.value, lines[i][1]);
        assert_slice(line.text, lines[i][2]);
    }
    assert_false(event_next_line(&event, &line));
    buffer_free(&stream.event);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_are_the_same_however_the_stream_is_cut),
        cmocka_unit_test(an_event_is_kept_as_it_came_and_has_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
