#include "sandbox/workspace/content.h"

#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "tests/unit/support/unit.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
ssize_t __real_pwrite64(int file, const void *data, size_t length, off_t at);
ssize_t __wrap_pwrite64(int file, const void *data, size_t length, off_t at);

/* Stands for a program that appends a line as soon as it sees ours. */
ssize_t __wrap_pwrite64(int file, const void *data, size_t length, off_t at)
{
    ssize_t count = __real_pwrite64(file, data, length, at);
    assert_int_equal(__real_pwrite64(file, "theirs\n", 7, lseek(file, 0, SEEK_END)), 7);
    return count;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void a_line_that_is_appended_to_the_new_bytes_stays(UNUSED void **state)
{
    static const char *const olds[] = {"", "old\n", "longer than the new text and the line\n"};
    for (size_t i = 0; i < COUNT_OF(olds); i++) {
        struct error error;
        SCOPED(content_close) struct content new = NO_CONTENT;
        SCOPED(buffer_free) struct buffer text = {0};
        SCOPED_DESCRIPTOR file = memfd_create("file", MFD_CLOEXEC);
        assert_true(descriptor_write_all(file, slice_of(olds[i]), &error));
        assert_true(content_set_text(&new, SLICE("ours\n"), &error));
        assert_true(content_copy_over(&new, file, &error));
        assert_true(descriptor_read_all(file, 100, &text, &error));
        assert_slice(buffer_slice(&text), "ours\ntheirs\n");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_that_is_appended_to_the_new_bytes_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
