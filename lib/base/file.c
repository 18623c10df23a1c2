#include "lib/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/memory.h"

enum {
    READ_STEP = 16 * 1024,
};

void descriptor_close(int *descriptor)
{
    int cause = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    errno = cause;
}

struct path path_format(const char *format, ...)
{
    struct path path;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_MAX)
        (void)snprintf(path.text, sizeof path.text, "/too-long-%0*d", NAME_MAX, 0);
    return path;
}

struct descriptor_path descriptor_path(int descriptor)
{
    struct descriptor_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

bool descriptor_read_all(int descriptor, size_t limit, struct buffer *contents, struct error *error)
{
    for (size_t total = 0; total <= limit;) {
        char *room = buffer_reserve(contents, READ_STEP);
        ssize_t count = pread(descriptor, room, READ_STEP, (off_t)total);
        if (count < 0 && errno == ESPIPE)
            count = read(descriptor, room, READ_STEP);
        if (count == 0)
            return true;
        if (count < 0 && errno != EINTR)
            return error_system(error, "cannot read");
        if (count > 0) {
            buffer_commit(contents, (size_t)count);
            total += (size_t)count;
        }
    }
    errno = EFBIG;
    return error_set(error, "larger than the limit of %zu bytes", limit);
}

bool descriptor_write_all(int descriptor, struct slice contents, struct error *error)
{
    while (contents.length) {
        ssize_t count = write(descriptor, contents.data, contents.length);
        if (count < 0 && errno != EINTR)
            return error_system(error, "cannot write");
        if (count > 0)
            contents = slice_drop(contents, (size_t)count);
    }
    return true;
}

static bool read_file(int descriptor, const char *path, size_t limit, struct buffer *contents,
                      struct error *error)
{
    /* Growing step by step would copy and wipe a large file several times over. */
    struct stat status;
    if (fstat(descriptor, &status) == 0 && (uint64_t)status.st_size <= limit)
        buffer_reserve(contents, (size_t)status.st_size + READ_STEP);
    return descriptor_read_all(descriptor, limit, contents, error) || error_wrap(error, "%s", path);
}

bool file_read(const char *path, size_t limit, struct buffer *contents, struct error *error)
{
    SCOPED_DESCRIPTOR descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0)
        return error_system(error, "%s", path);
    return read_file(descriptor, path, limit, contents, error);
}

int file_open_regular(const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        error_format(error, "%s: it is not a regular file", path);
        return -1;
    }
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file < 0)
        error_format_system(error, "%s: cannot open", path);
    return file;
}

bool file_read_regular(const char *path, size_t limit, struct buffer *contents, struct error *error)
{
    SCOPED_DESCRIPTOR file = file_open_regular(path, error);
    return file >= 0 && read_file(file, path, limit, contents, error);
}

uint64_t file_read_number(const char *path, uint64_t otherwise)
{
    SCOPED(buffer_free) struct buffer text = {0};
    struct error ignored;
    uint64_t number = 0;
    bool ok = file_read(path, READ_STEP, &text, &ignored) &&
              slice_to_number(slice_before(buffer_slice(&text), '\n'), UINT64_MAX, &number);
    return ok ? number : otherwise;
}

/* A rename is durable only once its folder has been synced. */
static bool sync_parent(const char *path, struct error *error)
{
    SCOPED_STRING copy = copy_string(path);
    SCOPED_DESCRIPTOR folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (folder >= 0 && fsync(folder) == 0) || error_system(error, "cannot sync its folder");
}

bool file_replace(const char *path, struct slice contents, mode_t mode, struct error *error)
{
    SCOPED_STRING temporary = format_string("%s.XXXXXX", path);
    int descriptor = mkostemp(temporary, O_CLOEXEC);
    bool ok = descriptor >= 0 || error_system(error, "cannot create");
    ok = ok && descriptor_write_all(descriptor, contents, error);
    if (ok &&
        (fchmod(descriptor, mode) < 0 || fsync(descriptor) < 0 || rename(temporary, path) < 0))
        ok = error_system(error, "cannot save");
    if (!ok && descriptor >= 0)
        unlink(temporary);
    descriptor_close(&descriptor);
    return (ok && sync_parent(path, error)) || error_wrap(error, "%s", path);
}

bool folder_make(const char *path, struct error *error)
{
    SCOPED_STRING partial = copy_string(path);
    size_t length = strlen(path);
    bool ok = true;
    for (size_t end = 1; ok && end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        partial[end] = '\0';
        struct stat status;
        if (mkdir(partial, 0700) < 0 && (stat(partial, &status) < 0 || !S_ISDIR(status.st_mode))) {
            errno = errno == EEXIST ? ENOTDIR : errno;
            ok = error_system(error, "cannot make the folder %s", path);
        }
        partial[end] = path[end];
    }
    return ok;
}

bool folder_each(int folder, bool (*visit)(void *context, int folder, const struct dirent *entry),
                 void *context)
{
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing) {
        descriptor_close(&folder);
        return false;
    }
    bool ok = true;
    for (const struct dirent *entry; ok && (errno = 0, entry = readdir(listing));)
        ok = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
             visit(context, folder, entry);
    ok = ok && errno == 0;
    closedir(listing);
    return ok;
}

struct listing {
    const char *prefix;
    struct words *names;
};

static bool add_name(void *context, int folder, const struct dirent *entry)
{
    (void)folder;
    const struct listing *listing = context;
    words_add_format(listing->names, "%s%s", listing->prefix, entry->d_name);
    return true;
}

bool folder_list(int folder, const char *prefix, struct words *names)
{
    return folder_each(folder, add_name, &(struct listing){prefix, names});
}

int memory_file_empty(const char *name, struct error *error)
{
    int descriptor = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0)
        error_format_system(error, "cannot make a file in memory");
    return descriptor;
}

static bool fill_and_seal(int descriptor, struct slice contents, struct error *error)
{
    int seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
    if (!descriptor_write_all(descriptor, contents, error))
        return error_wrap(error, "a file in memory");
    return (fcntl(descriptor, F_ADD_SEALS, seals) == 0 && lseek(descriptor, 0, SEEK_SET) == 0) ||
           error_system(error, "cannot seal a file in memory");
}

bool write_and_seal(int descriptor, const struct buffer *contents, struct error *error)
{
    return fill_and_seal(descriptor, buffer_slice(contents), error);
}

int memory_file(const char *name, struct slice contents, struct error *error)
{
    int descriptor = memory_file_empty(name, error);
    if (descriptor >= 0 && !fill_and_seal(descriptor, contents, error))
        descriptor_close(&descriptor);
    return descriptor;
}

bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
