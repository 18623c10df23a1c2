#include "sandbox/files/homes.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "sandbox/files/path.h"
#include "sandbox/files/walk.h"
#include "sandbox/workspace/tree.h"

#define HOMES "homes"
#define LABEL_SUFFIX ".folder"
#define LABEL_HEADER "keyhole-home 1\n"

enum {
    ID_LENGTH = 32,
    LABEL_LIMIT = 2 * PATH_MAX,
    MOUNT_TABLE_LIMIT = 16 * 1024 * 1024,
    BLOCK_SIZE = 512,
};

char *home_path(const char *state_folder, const char *working_folder)
{
    return path_in_state(state_folder, HOMES, working_folder);
}

bool home_is_id(const char *text)
{
    return strlen(text) == ID_LENGTH && strspn(text, "0123456789abcdef") == ID_LENGTH;
}

/* A removal deletes the label that it has locked, so whoever waited for that one starts again. */
static int lock_label(const char *path, int operation)
{
    for (;;) {
        struct stat status;
        int label =
            open(PATH("%s" LABEL_SUFFIX, path), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (label < 0 || TEMP_FAILURE_RETRY(flock(label, operation)) < 0 ||
            fstat(label, &status) < 0) {
            descriptor_close(&label);
            return -1;
        }
        if (status.st_nlink > 0)
            return label;
        close(label);
    }
}

int home_use(const char *path, const char *working_folder, struct error *error)
{
    SCOPED_STRING homes = path_parent(path);
    if (!folder_make(homes, error))
        return -1;
    int label = lock_label(path, LOCK_SH);
    if (label < 0) {
        error_format_system(error, "cannot lock %s" LABEL_SUFFIX, path);
        return -1;
    }
    /* Every run writes the same bytes to the same place, so they need not take turns. */
    SCOPED_STRING text = format_string(LABEL_HEADER "%s", working_folder);
    bool ok = descriptor_write_all(label, slice_of(text), error) ||
              error_wrap(error, "%s" LABEL_SUFFIX, path);
    if (!ok || !folder_make(path, error))
        descriptor_close(&label);
    return label;
}

bool homes_list(const char *state_folder, struct words *paths, struct error *error)
{
    SCOPED(words_free) struct words names = {0};
    int folder = open(PATH("%s/" HOMES, state_folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!folder_list(folder, "", &names))
        return errno == ENOENT || error_system(error, "cannot list %s/" HOMES, state_folder);
    words_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        if (home_is_id(names.items[i]))
            words_add_format(paths, "%s/" HOMES "/%s", state_folder, names.items[i]);
    }
    return true;
}

char *home_working_folder(const char *path)
{
    struct error ignored;
    SCOPED(buffer_free) struct buffer label = {0};
    if (!file_read_regular(PATH("%s" LABEL_SUFFIX, path), LABEL_LIMIT, &label, &ignored) ||
        !slice_starts_with(buffer_slice(&label), SLICE(LABEL_HEADER "/")))
        return NULL;
    /* A label that was cut short names some other folder, whose hash differs. */
    const char *folder = buffer_string(&label) + strlen(LABEL_HEADER);
    SCOPED_STRING expected = home_path("", folder);
    return strcmp(path_name(expected), path_name(path)) == 0 ? copy_string(folder) : NULL;
}

/* Package managers make many hard links, so each name counts for its share of a file. */
static enum walk_answer add_size(void *context, const struct walk_item *item, struct error *error)
{
    (void)error;
    uint64_t *bytes = context;
    struct stat status;
    if (fstatat(item->folder, item->name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        *bytes += (uint64_t)status.st_blocks * BLOCK_SIZE /
                  (S_ISDIR(status.st_mode) ? 1 : size_max(status.st_nlink, 1));
    return WALK_ON;
}

bool home_measure(const char *path, uint64_t *bytes)
{
    *bytes = 0;
    SCOPED_DESCRIPTOR top = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return top >= 0 && walk(top, "", add_size, bytes, NULL);
}

/*
 * Finds the runs that hold no lock: those of the first version, and one that was just killed. It
 * also finds a mount inside the home, whose files are not the home's to remove.
 */
static bool is_mounted(const char *path)
{
    SCOPED_STRING source = format_string("/" HOMES "/%s", path_name(path));
    SCOPED(globfree) glob_t tables = {0};
    (void)glob("/proc/[0-9]*/mountinfo", GLOB_NOSORT, NULL, &tables);
    for (size_t i = 0; i < tables.gl_pathc; i++) {
        struct error ignored;
        SCOPED(buffer_free) struct buffer table = {0};
        if (file_read(tables.gl_pathv[i], MOUNT_TABLE_LIMIT, &table, &ignored) &&
            strstr(buffer_string(&table), source))
            return true;
    }
    return false;
}

bool home_remove(const char *path, struct error *error)
{
    SCOPED_DESCRIPTOR label = lock_label(path, LOCK_EX | LOCK_NB);
    if (label < 0 && errno != EWOULDBLOCK)
        return error_system(error, "cannot lock %s" LABEL_SUFFIX, path);
    if (label < 0 || is_mounted(path))
        return error_set(
            error, "a running sandbox uses it, or something is mounted in it; see `keyhole ps`");
    SCOPED_STRING parent = path_parent(path);
    SCOPED_DESCRIPTOR homes = tree_open_root(parent, error);
    return homes >= 0 && ((tree_remove(homes, PATH("/%s", path_name(path))) &&
                           unlink(PATH("%s" LABEL_SUFFIX, path)) == 0) ||
                          error_system(error, "%s", path));
}
