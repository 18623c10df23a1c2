#include "ipc/control.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/support/namespace.h"
#include "tests/unit/support/unit.h"

enum {
    DESCRIPTORS = 32,
};

/* Gives the socket in whose queue they lie. */
static int put_descriptors_in_flight(int descriptor)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    for (size_t i = 0; i < (size_t)2 * DESCRIPTORS; i++)
        assert_true(control_send(pair[0], 0, CONTROL_SECRET, 0, NULL, descriptor));
    close(pair[0]);
    return pair[1];
}

static void a_descriptor_is_sent_once_the_users_others_have_arrived(UNUSED void **state)
{
    int descriptor = open("/dev/null", O_RDONLY);
    int crowded = put_descriptors_in_flight(descriptor);
    pid_t holder = fork();
    if (holder == 0) {
        usleep(200 * 1000);
        _exit(0);
    }
    close(crowded);

    int pair[2];
    struct control_message message;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS}), 0);
    assert_true(control_send(pair[0], 0, CONTROL_SECRET, 7, NULL, descriptor));
    assert_int_equal(control_receive(pair[1], false, &message), PACKET_RECEIVED);
    assert_true(message.number == 7 && message.descriptor >= 0);
    assert_int_equal(waitpid(holder, NULL, 0), holder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_descriptor_is_sent_once_the_users_others_have_arrived),
    };
    /* The limit does not apply to the machine's root. */
    namespace_enter();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
