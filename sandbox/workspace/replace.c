#include "sandbox/workspace/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"

/* Always the same, so that what a killed process left is removed by the next try. */
#define TEMPORARY_NAME ".keyhole-temporary"

/* The new file, made ready before anything changes. */
struct staging {
    int folder; /* that holds the path */
    int file;   /* or -1 */
    int temporary_folder;
    const char *temporary_name;
    bool has_name;
    uint8_t digest[DIGEST_SIZE];
};

/* NOLINTBEGIN(misc-no-recursion): the length of the path bounds the depth. */
bool replace_missing_parents(int root, const char *path, struct changes *checkpoint,
                             struct error *error)
{
    SCOPED_STRING parent = path_parent(path);
    mode_t type = tree_type(root, parent);
    mode_t mask = umask(0);
    umask(mask);
    struct content folder = {{.st_mode = S_IFDIR | (ACCESSPERMS & ~mask)}, -1};
    struct replacement making = {root, parent, &NO_CONTENT, &folder, .checkpoint = checkpoint};
    return type == S_IFDIR ||
           (type ? error_set(error, "%s is not a folder", parent) : replace(&making, error));
}

/* A rename cannot cross file systems, and btrfs counts a subvolume as one. */
static void choose_temporary(const struct replacement *replacement, struct staging *staging)
{
    struct stat ours;
    struct stat theirs;
    int folder =
        replacement->temporary ? tree_open_parent(replacement->root, replacement->temporary) : -1;
    if (fstat(folder, &theirs) < 0 || fstat(staging->folder, &ours) < 0 ||
        ours.st_dev != theirs.st_dev || faccessat(folder, ".", W_OK, AT_EACCESS) < 0)
        descriptor_close(&folder);
    staging->temporary_name = folder < 0 ? TEMPORARY_NAME : path_name(replacement->temporary);
    staging->temporary_folder = folder < 0 ? fcntl(staging->folder, F_DUPFD_CLOEXEC, 0) : folder;
    unlinkat(staging->temporary_folder, staging->temporary_name, 0);
}

/* A file starts with no name where the file system can do that, so that nobody sees it grow. */
static bool stage(const struct replacement *replacement, struct staging *staging,
                  struct error *error)
{
    const struct content *new = replacement->new;
    if (S_ISREG(new->status.st_mode))
        staging->file = openat(staging->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (staging->file < 0 || replacement->old->status.st_mode)
        choose_temporary(replacement, staging);
    if (staging->file < 0) {
        if (S_ISREG(new->status.st_mode))
            staging->file = openat(staging->temporary_folder, staging->temporary_name,
                                   O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
        staging->has_name =
            S_ISREG(new->status.st_mode)
                ? staging->file >= 0
                : content_make_link(new, staging->temporary_folder, staging->temporary_name);
        if (!staging->has_name)
            return error_system(error, "cannot write it");
    }
    return content_copy(new, staging->file, replacement->checkpoint ? staging->digest : NULL,
                        error) &&
           (staging->file < 0 || content_stamp(new, staging->file, replacement->keeps_time) ||
            error_system(error, "cannot write it"));
}

/* A folder changes whenever a file in it does, so only its identity counts. */
static bool check_unchanged(const struct replacement *replacement, struct error *error)
{
    const struct stat *old = &replacement->old->status;
    struct stat now;
    bool ok = tree_stat(replacement->root, replacement->path, &now) &&
              now.st_mode == old->st_mode && now.st_ino == old->st_ino &&
              (S_ISDIR(now.st_mode) ||
               (now.st_size == old->st_size && now.st_mtim.tv_sec == old->st_mtim.tv_sec &&
                now.st_mtim.tv_nsec == old->st_mtim.tv_nsec)) &&
              (!replacement->is_still_wanted || replacement->is_still_wanted(replacement->context));
    return ok || error_set(error, "it changed while it was being written");
}

/* Keeps the checkpoint's older copy, unless somebody else has changed the file since. */
static bool save_old(const struct replacement *replacement, struct change *change,
                     struct error *error)
{
    struct changes *checkpoint = replacement->checkpoint;
    const struct content *old = change->is_masked ? replacement->masked_old : replacement->old;
    const struct change *earlier = changes_find(checkpoint, change);
    if (earlier && earlier->is_masked == change->is_masked &&
        side_matches(checkpoint, &earlier->after, old)) {
        change->before = earlier->before;
        return true;
    }
    bool may_link = !replacement->is_in_place && old->status.st_nlink == 1;
    return side_save(checkpoint, old, may_link, &change->before, error);
}

static bool record(const struct replacement *replacement, struct change *change,
                   const uint8_t *digest, struct error *error)
{
    const struct content *new = change->is_masked ? replacement->masked_new : replacement->new;
    if (!digest || change->is_masked)
        return side_describe(replacement->checkpoint, new, &change->after, error) &&
               changes_put(replacement->checkpoint, change, error);
    change->after = (struct side){carried_mode(&new->status), slice_bytes(digest, DIGEST_SIZE), 0};
    return changes_put(replacement->checkpoint, change, error);
}

/* Through a descriptor, since fchmodat() follows links. The host's special bits stay. */
static bool set_folder_mode(int parent, const char *name, mode_t mode)
{
    struct stat status;
    SCOPED_DESCRIPTOR folder = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    /* With only its time of change set, it would seem to have been moved. */
    return fstat(folder, &status) == 0 &&
           chmod(descriptor_path(folder).text,
                 (mode & ACCESSPERMS) | (status.st_mode & (S_ISGID | S_ISVTX))) == 0 &&
           utimensat(AT_FDCWD, descriptor_path(folder).text, NULL, 0) == 0;
}

static bool commit(const struct replacement *replacement, struct staging *staging)
{
    const char *name = path_name(replacement->path);
    mode_t old = replacement->old->status.st_mode;
    mode_t new = replacement->new->status.st_mode;
    bool must_remove = old && (!new || S_ISDIR(old) != S_ISDIR(new));
    if (must_remove && unlinkat(staging->folder, name, S_ISDIR(old) ? AT_REMOVEDIR : 0) < 0)
        return false;
    if (!new)
        return true;
    if (S_ISDIR(new))
        return (S_ISDIR(old) || mkdirat(staging->folder, name, 0700) == 0) &&
               set_folder_mode(staging->folder, name, new);
    if (!staging->has_name && !old)
        return link_descriptor(staging->file, staging->folder, name);
    staging->has_name =
        staging->has_name ||
        link_descriptor(staging->file, staging->temporary_folder, staging->temporary_name);
    return staging->has_name &&
           renameat(staging->temporary_folder, staging->temporary_name, staging->folder, name) == 0;
}

/* So that a full disk leaves the file as it was, with its time. */
static bool take_space(const struct replacement *replacement, int file, struct error *error)
{
    off_t size = replacement->new->status.st_size;
    if (!size || fallocate(file, FALLOC_FL_KEEP_SIZE, 0, size) == 0 || errno == EOPNOTSUPP)
        return true;
    error_format_system(error, "cannot write it");
    if (ftruncate(file, replacement->old->status.st_size) == 0)
        futimens(file,
                 (struct timespec[]){{.tv_nsec = UTIME_OMIT}, replacement->old->status.st_mtim});
    return false;
}

/* The checkpoint is told twice, since the new file can change while it is being read. */
static bool write_in_place(const struct replacement *replacement, struct change *change, int file,
                           struct error *error)
{
    struct content written = {replacement->new->status, file};
    struct replacement result = *replacement;
    result.new = &written;
    bool is_kept = replacement->checkpoint;
    return (!is_kept || save_old(replacement, change, error)) &&
           check_unchanged(replacement, error) && take_space(replacement, file, error) &&
           (!is_kept || record(replacement, change, NULL, error)) &&
           content_copy_over(replacement->new, file, error) &&
           (content_stamp(&written, file, replacement->keeps_time) ||
            error_system(error, "cannot write it")) &&
           (!is_kept || record(&result, change, NULL, error));
}

static bool check_removable(const struct replacement *replacement, struct error *error)
{
    const struct stat *old = &replacement->old->status;
    if (old->st_mode && !is_carried(old))
        return error_set(error, "a socket, FIFO or device is in its place");
    SCOPED(words_free) struct words children = {0};
    if (S_ISDIR(old->st_mode) && !S_ISDIR(replacement->new->status.st_mode))
        tree_list(replacement->root, replacement->path, &children);
    return !children.count || error_set(error, "the folder is not empty");
}

/* Takes back the record of a replacement that did not happen. */
static void retract(const struct replacement *replacement, struct change *change)
{
    struct replacement kept = *replacement;
    kept.new = replacement->old;
    kept.masked_new = replacement->masked_old;
    struct error ignored;
    if (!record(&kept, change, NULL, &ignored))
        return; /* `undo` then finds that there is nothing to put back. */
}

bool replace(const struct replacement *replacement, struct error *error)
{
    struct changes *checkpoint = replacement->checkpoint;
    struct change change = {.path = replacement->path, .is_masked = replacement->masked_old};
    /* A program that is running cannot be written to, but it can be replaced. */
    SCOPED_DESCRIPTOR file =
        replacement->is_in_place
            ? open(descriptor_path(replacement->old->descriptor).text, O_RDWR | O_CLOEXEC)
            : -1;
    if (file >= 0)
        return write_in_place(replacement, &change, file, error);
    if (!check_removable(replacement, error) ||
        !replace_missing_parents(replacement->root, replacement->path, checkpoint, error))
        return false;

    struct staging staging = {.file = -1, .temporary_folder = -1};
    staging.folder = tree_open_parent(replacement->root, replacement->path);
    bool has_bytes = replacement->new->descriptor >= 0;
    bool ok =
        (!has_bytes || stage(replacement, &staging, error)) &&
        (!checkpoint || save_old(replacement, &change, error)) &&
        check_unchanged(replacement, error) &&
        (!checkpoint || record(replacement, &change, has_bytes ? staging.digest : NULL, error));
    if (ok && !commit(replacement, &staging)) {
        ok = error_system(error, "cannot change it");
        if (checkpoint)
            retract(replacement, &change);
    }
    if (!ok && staging.has_name)
        unlinkat(staging.temporary_folder, staging.temporary_name, 0);
    descriptor_close(&staging.temporary_folder);
    descriptor_close(&staging.file);
    descriptor_close(&staging.folder);
    return ok;
}
/* NOLINTEND(misc-no-recursion) */
