/* What passes between `keyhole run` and the shim. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ipc/listener.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/runner/channel.h"
#include "sandbox/runner/launch.h"
#include "tests/unit/support/unit.h"

static void make_channel(int ends[2])
{
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
}

static void launch_arrives_whole_and_close_on_exec(void **state UNUSED)
{
    struct error error;
    struct launch sent = {0};
    WORDS_ADD(&sent.command, "printf", "", "a\nb");
    WORDS_ADD(&sent.environment, "A=1");
    int file = launch_write(&sent, &error);
    int ends[2];
    make_channel(ends);
    assert_true(channel_send(ends[0], NOTE_START, 0, file));

    struct note note;
    struct launch received = {0};
    assert_true(channel_expect(ends[1], NOTE_START, &note, &error));
    assert_int_equal(fcntl(note.descriptor, F_GETFD), FD_CLOEXEC);
    assert_true(launch_read(note.descriptor, &received, &error));
    assert_int_equal(received.command.count, 3);
    assert_string_equal(received.command.items[1], "");
    assert_string_equal(received.command.items[2], "a\nb");
    assert_null(received.command.items[3]);
    assert_string_equal(received.environment.items[0], "A=1");
    launch_free(&received);
    launch_free(&sent);
}

static void truncated_launch_is_refused(void **state UNUSED)
{
    struct error error;
    struct launch launch = {0};
    int file = memory_file("launch", SLICE("\xff\xff\xff\xff\0\0\0\1x"), &error);
    assert_false(launch_read(file, &launch, &error));
    launch_free(&launch);
}

static void status_arrives_though_the_shim_left_a_signal_unread(void **state UNUSED)
{
    int ends[2];
    make_channel(ends);
    assert_true(channel_send(ends[0], NOTE_SIGNAL, 2, -1));
    assert_true(channel_send(ends[1], NOTE_EXITED, 130, -1));
    close(ends[1]);

    struct note note;
    struct error error = {"stale"};
    assert_true(channel_expect(ends[0], NOTE_EXITED, &note, &error));
    assert_int_equal(note.value, 130);
    assert_false(channel_receive(ends[0], &note, &error));
    assert_string_equal(error.message, "");
}

static void failure_brings_its_message(void **state UNUSED)
{
    int ends[2];
    make_channel(ends);
    channel_send_failure(ends[1], &(struct error){"no namespaces"});

    struct note note;
    struct error error;
    assert_false(channel_expect(ends[0], NOTE_SHIM_READY, &note, &error));
    assert_string_equal(error.message, "no namespaces");
}

static void a_note_must_fit_its_kind(void **state UNUSED)
{
    static const struct note notes[] = {
        {NOTE_SOCKET, LISTENER_KIND_COUNT, STDERR_FILENO},
        {NOTE_SOCKET, LISTENER_DNS_UDP, -1},
        {NOTE_EXITED, 256, -1},
        {NOTE_EXITED, 0, STDERR_FILENO},
        {NOTE_BUILD, 1, -1},
    };
    int ends[2];
    make_channel(ends);
    for (size_t i = 0; i < COUNT_OF(notes); i++) {
        struct note note;
        struct error error;
        assert_true(channel_send(ends[0], notes[i].kind, notes[i].value, notes[i].descriptor));
        assert_false(channel_receive(ends[1], &note, &error));
        assert_non_null(strstr(error.message, "malformed"));
        assert_int_equal(note.descriptor, -1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(launch_arrives_whole_and_close_on_exec),
        cmocka_unit_test(truncated_launch_is_refused),
        cmocka_unit_test(status_arrives_though_the_shim_left_a_signal_unread),
        cmocka_unit_test(failure_brings_its_message),
        cmocka_unit_test(a_note_must_fit_its_kind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
