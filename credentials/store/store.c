#include "credentials/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/stat.h>

#include "credentials/store/key.h"
#include "credentials/store/update.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

int store_open(const char *state_folder, struct error *error)
{
    struct path path = path_format("%s/store", state_folder);
    int store = open(path.text, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (store >= 0)
        return store;
    int cause = errno;
    /* A link to a volume that is not mounted must not pass for no store, and be replaced. */
    struct stat status;
    errno = cause == ENOENT && lstat(path.text, &status) == 0 ? ENOLINK : cause;
    error_format_system(error, "%s/store", state_folder);
    return -1;
}

bool store_snapshot_read(int store, struct store_snapshot *snapshot, struct error *error)
{
    snapshot->exists = true;
    return descriptor_read_all(store, STORE_FILE_LIMIT, &snapshot->bytes, error) &&
           store_decode(buffer_slice(&snapshot->bytes), &snapshot->contents, error);
}

bool store_snapshot_take(const char *state_folder, struct store_snapshot *snapshot,
                         struct error *error)
{
    *snapshot = (struct store_snapshot){0};
    SCOPED_DESCRIPTOR store = store_open(state_folder, error);
    if (store < 0)
        return errno == ENOENT;
    return store_snapshot_read(store, snapshot, error) ||
           error_wrap(error, "%s/store", state_folder);
}

void store_snapshot_free(struct store_snapshot *snapshot)
{
    store_contents_free(&snapshot->contents);
    buffer_free(&snapshot->bytes);
}

bool store_has(const char *state_folder, struct slice name, bool *found, struct error *error)
{
    SCOPED(store_snapshot_free) struct store_snapshot snapshot = {0};
    bool ok = store_snapshot_take(state_folder, &snapshot, error);
    *found = ok && store_contents_find(&snapshot.contents, name);
    return ok;
}

int store_open_key(const char *state_folder, struct error *error)
{
    SCOPED(store_snapshot_free) struct store_snapshot snapshot = {0};
    bool ok = store_snapshot_take(state_folder, &snapshot, error) &&
              (snapshot.exists || error_set(error, "there is no store in %s", state_folder));
    return ok ? store_key_unlock(state_folder, &snapshot.contents.header, error) : -1;
}

bool store_snapshot_decrypt(const struct store_snapshot *snapshot, int key, struct slice name,
                            struct buffer *value, struct error *error)
{
    const struct store_entry *entry = store_contents_find(&snapshot->contents, name);
    if (!entry)
        return error_set(error, "the store has no secret %.*s", SLICE_PRINT(name));
    uint8_t store_key[STORE_KEY_SIZE];
    bool ok = store_key_read(key, store_key, error) &&
              (seal_open(store_key, entry, value) ||
               error_set(error,
                         "cannot decrypt %.*s: it was altered, or the store has been made anew "
                         "since keyhole started",
                         SLICE_PRINT(name)));
    sodium_memzero(store_key, sizeof store_key);
    return ok;
}

bool store_read_entry(const char *state_folder, int key, struct slice name, struct buffer *value,
                      struct error *error)
{
    SCOPED(store_snapshot_free) struct store_snapshot snapshot = {0};
    return store_snapshot_take(state_folder, &snapshot, error) &&
           store_snapshot_decrypt(&snapshot, key, name, value, error);
}
