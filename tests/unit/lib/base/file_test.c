#include "lib/base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

static struct error error;

static char *enter_new_folder(void)
{
    char *folder = copy_string("/tmp/keyhole-test-XXXXXX");
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    return folder;
}

/* Fails if anything, such as a temporary file, was left there. */
static void remove_folder(char *folder)
{
    assert_int_equal(chdir("/"), 0);
    assert_int_equal(rmdir(folder), 0);
    free(folder);
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_mode & 07777;
}

static void a_replaced_file_is_read_back_within_a_limit(UNUSED void **state)
{
    char *folder = enter_new_folder();
    struct buffer contents = {0};
    assert_true(file_replace("file", SLICE("old and long"), 0600, &error));
    assert_true(file_replace("file", SLICE("new"), 0640, &error));
    assert_int_equal(mode_of("file"), 0640);
    assert_true(file_read("file", 3, &contents, &error));
    assert_slice(buffer_slice(&contents), "new");
    assert_false(file_read("file", 2, &contents, &error));
    assert_string_equal(error.message, "file: larger than the limit of 2 bytes");

    unlink("file");
    assert_false(file_read("file", 3, &contents, &error));
    assert_int_equal(errno, ENOENT);
    buffer_free(&contents);
    remove_folder(folder);
}

static void folders_are_private_and_never_confused_with_files(UNUSED void **state)
{
    char *folder = enter_new_folder();
    assert_true(folder_make("a/b/", &error));
    assert_true(folder_make("a/b", &error));
    assert_int_equal(mode_of("a"), 0700);
    assert_false(file_replace("a/b", SLICE("x"), 0600, &error));
    assert_true(file_replace("file", SLICE("x"), 0600, &error));
    assert_false(folder_make("file", &error));
    assert_int_equal(errno, ENOTDIR);
    unlink("file");
    rmdir("a/b");
    rmdir("a");
    remove_folder(folder);
}

static void a_memory_file_is_sealed_and_can_be_read_again(UNUSED void **state)
{
    struct buffer contents = {0};
    int descriptor = memory_file("test", SLICE("ab"), &error);
    assert_true(descriptor_read_all(descriptor, 2, &contents, &error));
    assert_true(descriptor_read_all(descriptor, 2, &contents, &error));
    assert_slice(buffer_slice(&contents), "abab");
    assert_false(descriptor_write_all(descriptor, SLICE("x"), &error));
    descriptor_close(&descriptor);
    assert_int_equal(descriptor, -1);
    buffer_free(&contents);
}

static void a_pipe_is_read_to_its_end(UNUSED void **state)
{
    struct buffer contents = {0};
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_true(descriptor_write_all(ends[1], SLICE("ab"), &error));
    descriptor_close(&ends[1]);
    assert_true(descriptor_read_all(ends[0], 2, &contents, &error));
    assert_slice(buffer_slice(&contents), "ab");
    descriptor_close(&ends[0]);
    buffer_free(&contents);
}

static void a_path_that_does_not_fit_is_refused_and_not_cut(void **state UNUSED)
{
    char slashes[PATH_MAX] = {0};
    memset(slashes, '/', PATH_MAX - 1);
    assert_int_equal(access(PATH("%s", slashes), F_OK), 0);
    assert_int_equal(access(PATH("%s/", slashes), F_OK), -1);
    assert_int_equal(errno, ENAMETOOLONG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replaced_file_is_read_back_within_a_limit),
        cmocka_unit_test(folders_are_private_and_never_confused_with_files),
        cmocka_unit_test(a_memory_file_is_sealed_and_can_be_read_again),
        cmocka_unit_test(a_pipe_is_read_to_its_end),
        cmocka_unit_test(a_path_that_does_not_fit_is_refused_and_not_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
