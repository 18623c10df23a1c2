#include "credentials/token/credential_source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "credentials/pasted_key.h"
#include "credentials/store/store.h"
#include "credentials/store/update.h"
#include "credentials/token/helper.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

enum {
    CREDENTIAL_LIMIT = 32 * 1024,
};

static bool read_file(const char *path, struct buffer *credential, struct error *error)
{
    struct stat status;
    SCOPED_DESCRIPTOR file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file < 0 || fstat(file, &status) != 0)
        return error_system(error, "%s: cannot open", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, "%s: not a regular file", path);
    return descriptor_read_all(file, CREDENTIAL_LIMIT, credential, error) ||
           error_wrap(error, "%s", path);
}

static bool read_raw(const struct credential_source *source, struct buffer *credential,
                     struct error *error)
{
    if (source->file)
        return read_file(source->file, credential, error);
    if (source->store_name.length)
        return store_read_entry(source->state_folder, TOKEN_STORE_KEY_DESCRIPTOR,
                                source->store_name, credential, error);
    /* The command has ended, but something that it started may keep its pipe open. */
    return descriptor_read_all(STDIN_FILENO, CREDENTIAL_LIMIT, credential, error) ||
           errno == EAGAIN;
}

bool credential_source_read(const struct credential_source *source, struct buffer *credential,
                            struct error *error)
{
    if (!read_raw(source, credential, error))
        return false;
    struct slice text = pasted_key_trim(buffer_slice(credential));
    const char *doubt = source->store_name.length ? NULL : pasted_key_doubt(text, SLICE(""));
    if (doubt)
        return error_set(error, "%s: %s", source->file ? source->file : "the credential", doubt);
    if (text.length)
        buffer_consume(credential, (size_t)(text.data - buffer_slice(credential).data));
    buffer_truncate(credential, text.length);
    return text.length > 0 ||
           error_set(error, "%s is empty", source->file ? source->file : "the credential");
}

/* A link stays a link, and all names for one file share its lock. */
static char *follow_links(const char *path, struct error *error)
{
    char *real = realpath(path, NULL);
    if (!real)
        error_format_system(error, "%s", path);
    return real;
}

/* The lock is a file of its own, since saving puts a new file in the credential's place. */
static char *lock_path(const struct credential_source *source, struct error *error)
{
    if (!source->file)
        return format_string("%s/refresh-%.*s.lock", source->state_folder,
                             SLICE_PRINT(source->store_name));
    SCOPED_STRING real = follow_links(source->file, error);
    return real ? format_string("%s.lock", real) : NULL;
}

int credential_source_lock(const struct credential_source *source, struct error *error)
{
    SCOPED_STRING path = lock_path(source, error);
    if (!path)
        return -1;
    int lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC, 0600);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0) {
        error_format_system(error, "cannot lock %s", path);
        descriptor_close(&lock);
    }
    return lock;
}

static bool write_file(const char *path, struct slice credential, struct error *error)
{
    struct stat status;
    SCOPED(buffer_free) struct buffer line = {0};
    buffer_append(&line, credential);
    buffer_put_u8(&line, '\n');
    SCOPED_STRING real = follow_links(path, error);
    return real && (stat(real, &status) == 0 || error_system(error, "%s", real)) &&
           file_replace(real, buffer_slice(&line), status.st_mode & ACCESSPERMS, error);
}

bool credential_source_replace(const struct credential_source *source, struct slice old,
                               struct slice credential, struct error *error)
{
    struct buffer current = {0};
    bool superseded = credential_source_read(source, &current, error) &&
                      !slice_equal(buffer_slice(&current), old);
    buffer_free(&current);
    if (superseded)
        return true;
    if (source->file)
        return write_file(source->file, credential, error);
    bool is_stored = false;
    if (!store_has(source->state_folder, source->store_name, &is_stored, error))
        return false;
    struct store_change change = {.name = source->store_name, .value = credential};
    return !is_stored ||
           store_write_entries(source->state_folder, TOKEN_STORE_KEY_DESCRIPTOR, &change, 1, error);
}

bool credential_source_rehearse(const struct credential_source *source, struct slice old,
                                struct error *error)
{
    return (credential_source_replace(source, old, old, error) &&
            (source->file || store_reserve(source->state_folder, source->store_name, error))) ||
           error_wrap(error, "a new refresh token could not be saved, so none was asked for");
}
