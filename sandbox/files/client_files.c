#include "sandbox/files/client_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"

bool client_file_is_for_home(const struct variable *file, struct slice *path)
{
    bool is_for_home = slice_starts_with(file->name, SLICE("~/"));
    *path = slice_drop(file->name, is_for_home ? 2 : 0);
    return is_for_home;
}

bool client_file_is_for_system(const struct variable *file)
{
    return slice_starts_with(file->name, SLICE("/"));
}

bool client_file_is_for_above(const struct variable *file)
{
    return slice_starts_with(file->name, SLICE("../"));
}

void client_files_expand(struct buffer *output, struct slice text, const char *folder)
{
    const struct slice marker = SLICE("{files}");
    for (size_t at; (at = slice_search(text, marker)) < text.length;) {
        buffer_append(output, slice_take(text, at));
        buffer_append(output, slice_of(folder));
        text = slice_drop(text, at + marker.length);
    }
    buffer_append(output, text);
}

static int enter(int parent, const char *name, mode_t mode, struct error *error)
{
    bool is_new = mkdirat(parent, name, mode) == 0;
    int folder = is_new || errno == EEXIST
                     ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                     : -1;
    if (folder >= 0 && is_new && fchmod(folder, mode) < 0)
        descriptor_close(&folder);
    if (folder < 0 && errno == ENOTDIR)
        error_format(error, "%s is a link or a file, and not a folder; remove it", name);
    else if (folder < 0)
        error_format_system(error, "%s", name);
    return folder;
}

static bool replace(int folder, const char *name, struct slice contents, mode_t mode,
                    struct error *error)
{
    struct path temporary = path_format(".keyhole-%08x", randombytes_random());
    SCOPED_DESCRIPTOR file =
        openat(folder, temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool ok = file >= 0 || error_system(error, "cannot create");
    ok = ok && descriptor_write_all(file, contents, error);
    if (ok && (fchmod(file, mode) < 0 || renameat(folder, temporary.text, folder, name) < 0))
        ok = error_system(error, "cannot save");
    if (!ok && file >= 0)
        unlinkat(folder, temporary.text, 0);
    return ok;
}

bool client_file_write(int folder, struct slice path, struct slice contents, mode_t mode,
                       struct error *error)
{
    SCOPED_DESCRIPTOR inner = -1;
    bool ok = true;
    for (bool is_folder = true; ok && is_folder;) {
        struct slice step;
        char name[NAME_MAX + 1];
        is_folder = slice_cut(path, '/', &step, &path);
        if (!slice_to_string(step, name, sizeof name) || strcmp(name, "..") == 0) {
            ok = error_set(error, "not a file's name");
        } else if (is_folder) {
            folder = enter(folder, name, mode, error);
            descriptor_close(&inner);
            inner = folder;
            ok = inner >= 0;
        } else {
            ok = replace(folder, name, contents,
                         client_file_is_script(contents) ? mode : mode & 0666, error);
        }
    }
    return ok;
}
