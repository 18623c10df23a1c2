#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/walk.h"
#include "sandbox/workspace/content.h"
#include "tests/unit/support/unit.h"

enum {
    DESCRIPTORS = 32,
    NOBODY = 65534,
};

static struct path place;
static int root;
static struct error error;

static int make_root(UNUSED void **state)
{
    place = path_format("/tmp/keyhole-tree-XXXXXX");
    root = tree_open_root(mkdtemp(place.text), &error);
    return root < 0 || fchmod(root, 0777) < 0;
}

static int remove_root(UNUSED void **state)
{
    close(root);
    SCOPED_DESCRIPTOR host = tree_open_root("/", &error);
    return !tree_remove(host, place.text);
}

static void put(const char *path)
{
    assert_true(tree_write(root, path, SLICE("text"), &error));
}

/* Makes /deep, with that many levels of `name` under it. */
static void nest(const char *name, unsigned levels)
{
    assert_int_equal(mkdirat(root, "deep", 0700), 0);
    int folder = openat(root, "deep", O_PATH);
    while (levels--) {
        assert_int_equal(mkdirat(folder, name, 0700), 0);
        int next = openat(folder, name, O_PATH);
        close(folder);
        folder = next;
    }
    close(folder);
}

static void a_listing_goes_level_by_level(UNUSED void **state)
{
    put("/a/b/c/file");
    put("/a/file");
    put("/d/e/file");
    SCOPED(words_free) struct words paths = {0};
    assert_true(tree_list_all(root, "/", &paths));
    assert_int_equal(paths.count, 9);
    assert_string_equal(paths.items[0], "/");
    assert_int_equal(strlen(paths.items[1]) + strlen(paths.items[2]), strlen("/a/d"));
    assert_string_equal(paths.items[8], "/a/b/c/file");
    assert_true(tree_list_all(root, "/absent", &paths) && tree_list_all(root, "/a/file", &paths));
    assert_int_equal(paths.count, 10);
}

static void depth_takes_no_descriptors(UNUSED void **state)
{
    nest("x", 10 * DESCRIPTORS);
    SCOPED(words_free) struct words paths = {0};
    assert_true(tree_copy(root, "/deep", root, "/copy", false, &error));
    assert_true(tree_list_all(root, "/copy", &paths));
    assert_int_equal(paths.count, 10 * DESCRIPTORS + 1);
}

static void a_tree_deeper_than_any_path_is_removed_but_not_copied(UNUSED void **state)
{
    nest(PATH("%0100d", 0), 200);
    assert_false(tree_copy(root, "/deep", root, "/copy", false, &error));
    assert_non_null(strstr(error.message, strerror(ENAMETOOLONG)));
    assert_true(tree_remove(root, "/deep"));
    SCOPED(words_free) struct words paths = {0};
    assert_true(tree_list(root, "/", &paths));
    assert_int_equal(paths.count, 0);
}

static void a_tree_that_several_threads_share_is_removed_whole(UNUSED void **state)
{
    put("/kept");
    for (unsigned i = 0; i < 100; i++) {
        assert_true(tree_make_folder(root, PATH("/wide/%u", i), NO_TREE, &error));
        for (unsigned j = 0; j < 20; j++)
            assert_int_equal(linkat(root, "kept", root, PATH("wide/%u/%u", i, j), 0), 0);
    }
    assert_true(tree_remove(root, "/wide"));
    struct stat status;
    assert_true(tree_stat(root, "/kept", &status) && !tree_type(root, "/wide"));
    assert_int_equal(status.st_nlink, 1);
}

static void a_chain_that_several_threads_share_is_removed_whole(UNUSED void **state)
{
    nest("x", PATH_MAX / 2 + 100);
    assert_true(tree_remove(root, "/deep"));
    assert_int_equal(tree_type(root, "/deep"), 0);
}

static void links_are_copied_and_removed_but_never_followed(UNUSED void **state)
{
    put("/outside/file");
    put("/a/file");
    assert_int_equal(symlinkat("../outside", root, "a/link"), 0);
    SCOPED(words_free) struct words paths = {0};
    assert_true(tree_list_all(root, "/a", &paths) && tree_list_all(root, "/a/link", &paths));
    assert_int_equal(paths.count, 4);
    assert_true(tree_copy(root, "/a", root, "/copy", false, &error));
    assert_int_equal(tree_type(root, "/copy/link"), S_IFLNK);
    assert_true(tree_remove(root, "/a/link/file") && tree_remove(root, "/a"));
    assert_int_equal(tree_type(root, "/a"), 0);
    assert_int_equal(tree_type(root, "/outside/file"), S_IFREG);
}

static enum walk_answer swap_parent(UNUSED void *context, const struct walk_item *item,
                                    UNUSED struct error *unused)
{
    assert_string_not_equal(item->name, "private");
    if (strcmp(item->name, "b") == 0) {
        assert_int_equal(renameat(root, "top/a", root, "moved"), 0);
        assert_int_equal(symlinkat(".hidden", root, "top/a"), 0);
    }
    return item->name[0] == '.' ? WALK_AROUND : WALK_ON;
}

static void a_folder_that_becomes_a_link_during_a_walk_is_not_followed(UNUSED void **state)
{
    put("/top/a/b/file");
    put("/top/.hidden/b/private");
    SCOPED_DESCRIPTOR top = path_open(root, "/top", O_PATH);
    assert_true(walk(top, "/top", swap_parent, NULL, &error));
    assert_int_equal(tree_type(root, "/top/a"), S_IFLNK);
}

static void an_unreadable_folder_is_reported_and_hides_no_other(UNUSED void **state)
{
    /* Root would read it anyway. For any other user this changes nothing. */
    setfsuid(NOBODY);
    put("/a/closed/file");
    put("/a/open/lower/file");
    assert_int_equal(mkdirat(root, "a/empty", 0), 0);
    assert_int_equal(fchmodat(root, "a/closed", 0, 0), 0);
    SCOPED(words_free) struct words paths = {0};
    assert_false(tree_list_all(root, "/a", &paths));
    assert_int_equal(errno, EACCES);
    assert_true(words_have(&paths, "/a/open/lower/file"));
    assert_false(tree_copy(root, "/a", root, "/copy", false, &error));
    assert_false(tree_remove(root, "/a"));
    assert_int_equal(tree_type(root, "/a/empty") | tree_type(root, "/a/open"), 0);
    assert_int_equal(fchmodat(root, "a/closed", 0700, 0), 0);
    setfsuid(geteuid());
}

static const char *rival_file;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
int __real_fchmodat(int folder, const char *name, mode_t mode, int flags);
int __wrap_fchmodat(int folder, const char *name, mode_t mode, int flags);

/* Stands for another run, which writes its file as soon as we have made one folder. */
int __wrap_fchmodat(int folder, const char *name, mode_t mode, int flags)
{
    const char *path = rival_file;
    rival_file = NULL;
    if (path)
        put(path);
    return __real_fchmodat(folder, name, mode, flags);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void a_folder_that_another_run_makes_at_the_same_time_is_kept(UNUSED void **state)
{
    rival_file = "/a/b/theirs";
    assert_true(tree_make_folder(root, "/a/b", NO_TREE, &error));
    assert_int_equal(tree_type(root, "/a/b/theirs"), S_IFREG);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_listing_goes_level_by_level),
        TEST(depth_takes_no_descriptors),
        TEST(a_tree_deeper_than_any_path_is_removed_but_not_copied),
        TEST(a_tree_that_several_threads_share_is_removed_whole),
        TEST(a_chain_that_several_threads_share_is_removed_whole),
        TEST(links_are_copied_and_removed_but_never_followed),
        TEST(a_folder_that_becomes_a_link_during_a_walk_is_not_followed),
        TEST(an_unreadable_folder_is_reported_and_hides_no_other),
        TEST(a_folder_that_another_run_makes_at_the_same_time_is_kept),
    };
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS}) < 0 ||
           cmocka_run_group_tests(tests, NULL, NULL);
}
