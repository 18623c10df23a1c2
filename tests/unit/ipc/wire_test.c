#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ipc/wire.h"
#include "tests/unit/support/recorder.h"
#include "tests/unit/support/unit.h"

/* A broker's wire, and the socket from which a test plays the proxy. */
struct bench {
    struct loop *loop;
    struct wire *wire;
    int proxy;
    struct recorder exchanges[16];
    size_t opened;
    const char *breach;
};

static struct http_end *accept_exchange(void *context, const struct opening *opening)
{
    struct bench *bench = context;
    return slice_is(opening->policy, "unknown") ? NULL : &bench->exchanges[bench->opened++].end;
}

static void on_ended(void *context, const char *breach)
{
    struct bench *bench = context;
    bench->breach = breach;
    wire_free(bench->wire);
    bench->wire = NULL;
}

static void bench_open(struct bench *bench)
{
    struct error error;
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    *bench = (struct bench){.loop = loop_new(&error), .proxy = pair[1]};
    for (size_t i = 0; i < COUNT_OF(bench->exchanges); i++)
        bench->exchanges[i] = recorder_new();
    bench->wire =
        wire_new(bench->loop, pair[0], (struct wire_owner){bench, accept_exchange, on_ended});
}

static void bench_close(struct bench *bench)
{
    wire_free(bench->wire);
    loop_free(bench->loop);
    close(bench->proxy);
    buffer_free(&bench->exchanges[0].body);
    buffer_free(&bench->exchanges[1].body);
}

/* Returns once the wire has acted on the frame. */
static void deliver(struct bench *bench, struct frame frame)
{
    if (!bench->wire)
        return;
    struct buffer bytes = {0};
    frame_encode(&frame, &bytes);

    assert_int_equal(write(bench->proxy, bytes.data, buffer_length(&bytes)), buffer_length(&bytes));
    buffer_free(&bytes);
    int unread = 0;
    do
        loop_turn(bench->loop);
    while (bench->wire && ioctl(bench->proxy, SIOCOUTQ, &unread) == 0 && unread > 0);
}

static struct frame open_frame(uint64_t number)
{
    return (struct frame){FRAME_OPEN, number, .opening.policy = SLICE("test")};
}

static struct frame post(uint64_t number, uint64_t length)
{
    return (struct frame){FRAME_HEAD, number,
                          .head = {SLICE("POST"), SLICE("example.com"), SLICE("/"),
                                   .has_body = true, .length = length}};
}

static struct frame data(uint64_t number, const char *text)
{
    return (struct frame){FRAME_DATA, number, .bytes = slice_of(text)};
}

static struct frame finish(uint64_t number)
{
    return (struct frame){FRAME_FINISH, number, .head.fields = {0}};
}

static void interleaved_exchanges_stay_apart(void **state UNUSED)
{
    struct bench bench;
    bench_open(&bench);
    struct frame frames[] = {open_frame(1), open_frame(2), post(2, 2),    post(1, 3), data(1, "a"),
                             data(2, "xy"), finish(2),     data(1, "bc"), finish(1)};
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        deliver(&bench, frames[i]);
    assert_slice(buffer_slice(&bench.exchanges[0].body), "abc");
    assert_slice(buffer_slice(&bench.exchanges[1].body), "xy");
    assert_true(bench.exchanges[0].finished && bench.exchanges[1].finished);
    assert_null(bench.breach);
    bench_close(&bench);
}

static void a_breach_ends_the_wire_and_nothing_of_it_is_passed_on(void **state UNUSED)
{
    const struct {
        const char *breach;
        size_t count;
        struct frame frames[4];
    } cases[] = {
        {"data outside the declared body", 3, {open_frame(1), post(1, 3), data(1, "GET /")}},
        {"data outside the declared body", 2, {open_frame(1), data(1, "a")}},
        {"a finish before the end of the declared body", 3, {open_frame(1), post(1, 3), finish(1)}},
        {"a second head", 3, {open_frame(1), post(1, 3), post(1, 3)}},
        {"credit for more than was sent", 2, {open_frame(1), {FRAME_CREDIT, 1, .credit = 1}}},
        {"an exchange that may not be opened", 2, {open_frame(1), open_frame(1)}},
        {"a reason that only the broker can find",
         2,
         {open_frame(1), {FRAME_CLOSE, 1, .failure.refusal = REFUSAL_DENIED}}},
        {"a report that only the broker can make",
         2,
         {open_frame(1), {.type = FRAME_SENT, .exchange = 1}}},
        {"an unexpected frame", 1, {post(1, 3)}},
        {"a malformed frame", 1, {{.type = FRAME_TYPE_COUNT}}},
        {"an exchange for an unknown sandbox or policy",
         1,
         {{FRAME_OPEN, 1, .opening.policy = SLICE("unknown")}}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bench bench;
        bench_open(&bench);
        for (size_t j = 0; j < cases[i].count; j++)
            deliver(&bench, cases[i].frames[j]);
        assert_slice(slice_of(bench.breach), cases[i].breach);
        assert_int_equal(buffer_length(&bench.exchanges[0].body), 0);
        assert_true(bench.exchanges[0].heads <= 1 && !bench.exchanges[0].finished);
        assert_int_equal(bench.exchanges[0].closed, bench.opened);
        bench_close(&bench);
    }
}

static void a_head_that_is_not_http_ends_only_its_exchange(void **state UNUSED)
{
    struct http_field fields[] = {
        http_field_make(SLICE("X"), SLICE("a\r\n\r\nGET /other HTTP/1.1")),
        http_field_make(SLICE("Transfer-Encoding"), SLICE("chunked")),
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        struct bench bench;
        bench_open(&bench);
        struct frame head = post(1, 1);
        head.head.fields = (struct http_fields){&fields[i], 1};
        deliver(&bench, open_frame(1));
        deliver(&bench, head);
        deliver(&bench, data(1, "a"));
        assert_int_equal(bench.exchanges[0].heads, 0);
        assert_int_equal(bench.exchanges[0].refusal, REFUSAL_MALFORMED);
        assert_non_null(bench.wire);
        bench_close(&bench);
    }
}

static void a_sender_that_ignores_its_credit_is_cut_off(void **state UNUSED)
{
    static const char piece[32 * 1024];
    struct bench bench;
    bench_open(&bench);
    deliver(&bench, open_frame(1));
    deliver(&bench, post(1, HTTP_LENGTH_UNKNOWN));
    http_set_full(&bench.exchanges[0].end, true);
    for (size_t sent = 0; sent <= WIRE_WINDOW + HTTP_BURST_LIMIT; sent += sizeof piece)
        deliver(&bench, (struct frame){FRAME_DATA, 1, .bytes = {piece, sizeof piece}});
    assert_slice(slice_of(bench.breach), "more data than it had credit for");
    bench_close(&bench);
}

static void a_source_is_paused_until_credit_comes(void **state UNUSED)
{
    static const char window[WIRE_WINDOW];
    struct bench bench;
    bench_open(&bench);
    deliver(&bench, open_frame(1));
    deliver(&bench, open_frame(2));
    http_send_data(&bench.exchanges[0].end, slice_bytes(window, sizeof window));
    assert_true(bench.exchanges[0].end.paused);
    assert_false(bench.exchanges[1].end.paused);
    deliver(&bench, (struct frame){FRAME_CREDIT, 1, .credit = WIRE_WINDOW / 2});
    assert_false(bench.exchanges[0].end.paused);
    bench_close(&bench);
}

static void sources_with_credit_wait_while_the_wire_is_backlogged(void **state UNUSED)
{
    static char bytes[WIRE_WINDOW * 3 / 4];
    struct bench bench;
    bench_open(&bench);
    for (size_t i = 0; i < COUNT_OF(bench.exchanges); i++) {
        deliver(&bench, open_frame(i + 1));
        http_send_data(&bench.exchanges[i].end, slice_bytes(bytes, sizeof bytes));
    }
    const struct http_end *last = &bench.exchanges[COUNT_OF(bench.exchanges) - 1].end;
    assert_true(!bench.exchanges[0].end.paused && last->paused);
    while (last->paused) {
        while (read(bench.proxy, bytes, sizeof bytes) > 0)
            continue;
        loop_turn(bench.loop);
    }
    bench_close(&bench);
}

static void write_and_turn(struct bench *bench, struct slice bytes)
{
    assert_int_equal(write(bench->proxy, bytes.data, bytes.length), bytes.length);
    loop_turn(bench->loop);
}

static void data_is_passed_on_as_it_comes_wherever_its_frame_is_cut(void **state UNUSED)
{
    struct buffer bytes = {0};
    struct frame frames[] = {data(1, "abcdef"), data(2, "uvw")};
    size_t first_size = frame_encode(&frames[0], &bytes);
    frame_encode(&frames[1], &bytes);
    for (size_t cut = 1; cut < buffer_length(&bytes); cut++) {
        struct bench bench;
        bench_open(&bench);
        for (uint64_t number = 1; number <= 2; number++) {
            deliver(&bench, open_frame(number));
            deliver(&bench, post(number, HTTP_LENGTH_UNKNOWN));
        }
        write_and_turn(&bench, slice_take(buffer_slice(&bytes), cut));
        size_t missing = size_min(6, first_size - size_min(cut, first_size));
        assert_int_equal(buffer_length(&bench.exchanges[0].body), 6 - missing);
        write_and_turn(&bench, slice_drop(buffer_slice(&bytes), cut));
        deliver(&bench, data(1, "g"));
        assert_slice(buffer_slice(&bench.exchanges[0].body), "abcdefg");
        assert_slice(buffer_slice(&bench.exchanges[1].body), "uvw");
        bench_close(&bench);
    }
    buffer_free(&bytes);
}

static void no_part_is_taken_of_data_whose_two_lengths_differ(void **state UNUSED)
{
    struct bench bench;
    bench_open(&bench);
    deliver(&bench, open_frame(1));
    deliver(&bench, post(1, HTTP_LENGTH_UNKNOWN));
    struct buffer bytes = {0};
    struct frame frame = data(1, "abcdef");
    frame_encode(&frame, &bytes);
    bytes.data[3]++;
    write_and_turn(&bench, buffer_slice(&bytes));
    write_and_turn(&bench, SLICE("g"));
    assert_int_equal(buffer_length(&bench.exchanges[0].body), 0);
    assert_slice(slice_of(bench.breach), "a malformed frame");
    buffer_free(&bytes);
    bench_close(&bench);
}

/* Together they overfill the socket, so that some are sent at once, some in part, and some later.
 */
static void large_and_small_pieces_leave_in_order(void **state UNUSED)
{
    static const size_t sizes[] = {5, 70001, 3, 300007, 9000, 1, 250000, 8192};
    static struct http_field fields[HTTP_FIELD_LIMIT];
    struct bench bench;
    bench_open(&bench);
    deliver(&bench, open_frame(1));
    struct buffer body = {0};
    struct buffer received = {0};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t start = buffer_length(&body);
        for (size_t j = 0; j < sizes[i]; j++)
            buffer_put_u8(&body, (uint8_t)((start + j) % 251));
        http_send_data(&bench.exchanges[0].end, slice_drop(buffer_slice(&body), start));
    }
    for (struct slice rest = buffer_slice(&body); rest.length;) {
        struct frame frame;
        if (frame_decode(buffer_slice(&received), fields, &frame) == FRAME_COMPLETE) {
            assert_true(frame.type == FRAME_DATA && slice_starts_with(rest, frame.bytes));
            rest = slice_drop(rest, frame.bytes.length);
            buffer_consume(&received, frame.size);
            continue;
        }
        ssize_t count = read(bench.proxy, buffer_reserve(&received, 50000), 50000);
        if (count > 0)
            buffer_commit(&received, (size_t)count);
        else
            loop_turn(bench.loop);
    }
    buffer_free(&body);
    buffer_free(&received);
    bench_close(&bench);
}

static void a_frame_is_incomplete_until_its_last_byte(void **state UNUSED)
{
    static struct http_field fields[HTTP_FIELD_LIMIT];
    struct http_field field = http_field_make(SLICE("Cookie"), SLICE("a=1"));
    field.kind = FIELD_OTHER;
    struct frame sent = post(7, 5);
    sent.head.fields = (struct http_fields){&field, 1};
    struct buffer bytes = {0};
    size_t size = frame_encode(&sent, &bytes);

    struct frame got;
    for (size_t length = 0; length < size; length++)
        assert_int_equal(frame_decode(slice_take(buffer_slice(&bytes), length), fields, &got),
                         FRAME_INCOMPLETE);
    assert_int_equal(frame_decode(buffer_slice(&bytes), fields, &got), FRAME_COMPLETE);
    assert_true(got.size == size && got.exchange == 7 && got.head.length == 5);
    assert_slice(got.head.authority, "example.com");
    assert_int_equal(got.head.fields.items[0].kind, FIELD_COOKIE);
    assert_int_equal(frame_decode(SLICE("\x7f\0\0\0"), fields, &got), FRAME_INVALID);
    buffer_free(&bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interleaved_exchanges_stay_apart),
        cmocka_unit_test(a_breach_ends_the_wire_and_nothing_of_it_is_passed_on),
        cmocka_unit_test(a_head_that_is_not_http_ends_only_its_exchange),
        cmocka_unit_test(a_sender_that_ignores_its_credit_is_cut_off),
        cmocka_unit_test(a_source_is_paused_until_credit_comes),
        cmocka_unit_test(sources_with_credit_wait_while_the_wire_is_backlogged),
        cmocka_unit_test(data_is_passed_on_as_it_comes_wherever_its_frame_is_cut),
        cmocka_unit_test(no_part_is_taken_of_data_whose_two_lengths_differ),
        cmocka_unit_test(large_and_small_pieces_leave_in_order),
        cmocka_unit_test(a_frame_is_incomplete_until_its_last_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
