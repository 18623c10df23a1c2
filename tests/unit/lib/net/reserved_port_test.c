#include "lib/net/reserved_port.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "tests/unit/support/namespace.h"
#include "tests/unit/support/unit.h"

static struct endpoint endpoint_of(const char *text)
{
    struct error error;
    struct endpoint endpoint;
    assert_true(endpoint_parse(slice_of(text), 0, &endpoint, &error));
    return endpoint;
}

static void a_mark_covers_what_reaches_its_port_while_it_lasts(void **state UNUSED)
{
    static const struct {
        const char *marked, *dialled;
        bool is_reserved;
    } cases[] = {
        {"127.0.0.1:81", "127.0.0.1:81", true},
        {"127.0.0.1:81", "0.0.0.0:81", true},
        {"127.0.0.1:81", "[::ffff:127.0.0.1]:81", true},
        {"[::1]:81", "[::]:81", true},
        {"0.0.0.0:81", "127.0.0.2:81", true},
        {"[::]:81", "10.0.0.1:81", true},
        {"127.0.0.1:81", "127.0.0.1:8", false},
        {"127.0.0.1:81", "127.0.0.2:81", false},
    };
    struct error error;
    SCOPED_DESCRIPTOR probe = reserved_port_open_probe(&error);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct endpoint marked = endpoint_of(cases[i].marked);
        struct endpoint dialled = endpoint_of(cases[i].dialled);
        int mark = reserved_port_mark(&marked);
        /* Looking must not use the mark up. */
        for (int look = 0; look < 3; look++)
            assert_int_equal(reserved_port_is_marked(probe, &dialled), cases[i].is_reserved);
        assert_int_equal(close(mark), 0);
        assert_false(reserved_port_is_marked(probe, &dialled));
        assert_true(reserved_port_is_marked(-1, &dialled));
    }
}

static void the_probe_cannot_be_connected(void **state UNUSED)
{
    struct error error;
    struct sockaddr_un name = {AF_UNIX, "\0service"};
    SCOPED_DESCRIPTOR service = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(service, (struct sockaddr *)&name, sizeof name), 0);
    assert_int_equal(listen(service, 1), 0);

    SCOPED_DESCRIPTOR probe = reserved_port_open_probe(&error);
    assert_int_equal(connect(probe, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)), -1);
    assert_int_equal(shutdown(probe, SHUT_RDWR), 0);
    assert_int_equal(connect(probe, (struct sockaddr *)&name, sizeof name), -1);
    assert_int_equal(errno, EISCONN);
    assert_int_equal(accept(service, NULL, NULL), -1);
}

int main(void)
{
    namespace_enter();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mark_covers_what_reaches_its_port_while_it_lasts),
        cmocka_unit_test(the_probe_cannot_be_connected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
