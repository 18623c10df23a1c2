#include "supervisor/audit_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/state.h"
#include "ipc/audit_files.h"
#include "ipc/audit_record.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

enum {
    LOCK_TIMEOUT = 50, /* milliseconds */
    ATTEMPT_LIMIT = 8,
};

static int open_for_appending(const char *path)
{
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);
}

/* A crash or a full disk may have torn the last line, and ours must not join it. */
static bool ends_mid_line(const char *path, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return false;
    SCOPED_DESCRIPTOR reader = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    char last = '\n';
    return reader >= 0 && pread(reader, &last, 1, status.st_size - 1) == 1 && last != '\n';
}

static int open_at_new_line(const char *path, struct error *error)
{
    int descriptor = open_for_appending(path);
    if (descriptor < 0 || (ends_mid_line(path, descriptor) && write(descriptor, "\n", 1) != 1)) {
        error_format_system(error, "cannot open the audit log %s", path);
        descriptor_close(&descriptor);
    }
    return descriptor;
}

struct audit_actor audit_actor_of(uid_t uid, pid_t pid)
{
    struct audit_actor actor = {.uid = uid, .pid = (uint32_t)pid};
    const struct passwd *account = getpwuid(uid);
    if (account)
        (void)slice_to_string(slice_of(account->pw_name), actor.user, sizeof actor.user);
    return actor;
}

char *audit_file_default_path(struct error *error)
{
    SCOPED_STRING state = state_folder(error);
    return state ? format_string("%s/" AUDIT_FILE_NAME, state) : NULL;
}

bool audit_file_open(struct audit_file *file, const char *path, struct error *error)
{
    char *chosen = path ? copy_string(path) : audit_file_default_path(error);
    int descriptor = chosen ? open_at_new_line(chosen, error) : -1;
    if (descriptor < 0) {
        free(chosen);
        return false;
    }
    /* If the user has made the default log a link, renaming it would undo that. */
    struct stat status;
    bool rotates = !path && lstat(chosen, &status) == 0 && S_ISREG(status.st_mode);
    *file = (struct audit_file){.descriptor = descriptor, .path = chosen, .rotates = rotates};
    return true;
}

/* Opening it by name fails for a socket, and for a pipe that another user made. */
static bool open_standard(struct audit_file *file, const char *path, int standard,
                          struct error *error)
{
    struct stat status;
    int descriptor = fstat(standard, &status) == 0 ? fcntl(standard, F_DUPFD_CLOEXEC, 0) : -1;
    if (descriptor < 0)
        return error_system(error, "cannot open the audit log %s", path);
    *file = (struct audit_file){.descriptor = descriptor,
                                .path = copy_string(path),
                                .is_standard = true,
                                .is_shared = !S_ISREG(status.st_mode)};
    return true;
}

bool audit_file_open_for_service(struct audit_file *file, const char *path, struct error *error)
{
    if (!path)
        return audit_file_open(file, NULL, error) ||
               error_set(error, "%s; give --audit FILE, or --audit - for standard output",
                         error->message);
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return open_standard(file, path, STDOUT_FILENO, error);
    if (strcmp(path, "/dev/stderr") == 0)
        return open_standard(file, path, STDERR_FILENO, error);
    return audit_file_open(file, path, error);
}

void audit_file_close(struct audit_file *file)
{
    if (file->path)
        descriptor_close(&file->descriptor);
    free(file->path);
    *file = (struct audit_file){0};
}

/* Whether the path still leads to the open file, whose status it then gives. */
static bool is_in_place(const struct audit_file *file, struct stat *status)
{
    struct stat named;
    return stat(file->path, &named) == 0 && fstat(file->descriptor, status) == 0 &&
           same_file(&named, status);
}

/* Takes the descriptor, which may be -1. */
static bool change_to(struct audit_file *file, int descriptor)
{
    if (descriptor < 0)
        return false;
    REQUIRE(dup3(descriptor, file->descriptor, O_CLOEXEC) >= 0);
    close(descriptor);
    file->begun = 0;
    file->changes++;
    return true;
}

bool audit_file_reopen(struct audit_file *file, struct error *error)
{
    struct stat status;
    if (file->rotates || file->is_standard || is_in_place(file, &status))
        return true;
    /* Only the file that was there at the start is mounted read-only in the sandbox. */
    if (file->is_exposed)
        return error_set(error, "the sandbox could have put anything at %s", file->path);
    return change_to(file, open_at_new_line(file->path, error));
}

/* A log that cannot take this line fails the write that follows too, which is reported. */
static void note_discarded(const char *path, const struct stat *discarded)
{
    SCOPED(buffer_free) struct buffer line = {0};
    struct timespec last = discarded->st_mtim;
    audit_discard_write_json((uint64_t)last.tv_sec * 1000000 + (uint64_t)last.tv_nsec / 1000,
                             &line);
    SCOPED_DESCRIPTOR descriptor = open_for_appending(path);
    if (descriptor >= 0)
        (void)!write(descriptor, buffer_slice(&line).data, buffer_length(&line));
}

static struct path path_at_age(const char *path, unsigned age)
{
    return age ? path_format("%s.%u", path, age) : path_format("%s", path);
}

/* Stops at the first gap, so that a rotation that keeps failing does not eat the old files. */
static void shift_files(const char *path)
{
    unsigned age = 1;
    while (age < AUDIT_OLD_FILES && access(path_at_age(path, age).text, F_OK) == 0)
        age++;
    struct stat oldest;
    bool discards = stat(path_at_age(path, age).text, &oldest) == 0;
    while (age > 0 && rename(path_at_age(path, age - 1).text, path_at_age(path, age).text) == 0)
        age--;
    if (discards && age < AUDIT_OLD_FILES)
        note_discarded(path, &oldest);
}

/* An instance may have been stopped with the lock in hand, and that must not stop the others. */
static void lock_for_writing(const struct audit_file *file)
{
    for (unsigned waited = 0; waited < LOCK_TIMEOUT; waited++) {
        if (flock(file->descriptor, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return;
        (void)poll(NULL, 0, 1);
    }
}

/* If another instance is writing, the file is left for a later write to rotate. */
static void rotate(const struct audit_file *file)
{
    struct stat status;
    if (flock(file->descriptor, LOCK_EX | LOCK_NB) == 0 && is_in_place(file, &status))
        shift_files(file->path);
    (void)flock(file->descriptor, LOCK_UN);
}

/*
 * Writers share a lock on the live file and a rotation takes it alone, so a file is rotated once
 * and gets nothing afterwards.
 */
static bool lock_live_file(struct audit_file *file)
{
    struct stat status;
    bool may_rotate = file->begun == 0;
    for (unsigned attempt = 0; attempt < ATTEMPT_LIMIT; attempt++) {
        lock_for_writing(file);
        if (!is_in_place(file, &status)) {
            (void)flock(file->descriptor, LOCK_UN);
            if (!change_to(file, open_for_appending(file->path)))
                return false;
        } else if (may_rotate && status.st_size >= AUDIT_FILE_SIZE) {
            may_rotate = false;
            rotate(file);
        } else {
            return true;
        }
    }
    errno = ESTALE;
    return false;
}

/* What polls as writable takes PIPE_BUF bytes without blocking. Lines stay whole if they fit. */
static ssize_t write_shared(int descriptor, struct slice bytes)
{
    if (poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, 0) != 1) {
        errno = EAGAIN;
        return -1;
    }
    size_t length = size_min(bytes.length, PIPE_BUF);
    const char *newline = memrchr(bytes.data, '\n', length);
    return write(descriptor, bytes.data, newline ? (size_t)(newline - bytes.data) + 1 : length);
}

ssize_t audit_file_write(struct audit_file *file, struct slice lines, size_t *done)
{
    *done = 0;
    if (!lines.length)
        return 0;
    if (file->rotates && !lock_live_file(file))
        return -1;
    struct slice rest = slice_drop(lines, file->begun);
    ssize_t count = file->is_shared ? write_shared(file->descriptor, rest)
                                    : write(file->descriptor, rest.data, rest.length);
    int cause = errno;
    if (file->rotates)
        (void)flock(file->descriptor, LOCK_UN);

    if (count > 0) {
        size_t written = file->begun + (size_t)count;
        const char *newline = memrchr(lines.data, '\n', written);
        *done = newline ? (size_t)(newline - lines.data) + 1 : 0;
        file->begun = written - *done;
    }
    errno = cause;
    return count;
}
