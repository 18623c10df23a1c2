#include "credentials/store/update.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "credentials/store/key.h"
#include "lib/base/arena.h"
#include "lib/base/file.h"

#define DRAFT_NAME "store.new"
#define ROOM_FORMAT "%s/refresh-%.*s.room"

struct update {
    const char *state_folder;
    int folder;
    int lock;
    struct store_snapshot snapshot;
    struct arena sealed_values;
    const char *room; /* where store_reserve() may have left a file for this change; or null */
};

/* Call update_end() whatever the result. */
static bool update_begin(struct update *update, const char *state_folder, struct error *error)
{
    *update = (struct update){state_folder, .lock = -1};
    update->folder = open(state_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (update->folder >= 0)
        update->lock =
            openat(update->folder, "store.lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (update->lock < 0 || flock(update->lock, LOCK_EX) < 0)
        return error_system(error, "cannot lock the store in %s", state_folder);
    return store_snapshot_take(state_folder, &update->snapshot, error);
}

/*
 * Unlike file_replace(), always through the same name, which the lock makes safe. The draft of a
 * killed writer then cannot keep a secret that has since been removed.
 */
static bool replace_file(int folder, const char *room, struct slice bytes, struct error *error)
{
    /* The rename would cut the link, and leave the real store behind with the old secrets. */
    struct stat status;
    if (fstatat(folder, "store", &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode))
        return error_set(error, "cannot save through a symbolic link; link the folder instead");

    (void)unlinkat(folder, DRAFT_NAME, 0);
    /* Overwritten in place, because whatever has filled the disk would take freed blocks too. */
    int flags =
        room && renameat(AT_FDCWD, room, folder, DRAFT_NAME) == 0 ? O_NOFOLLOW : O_CREAT | O_EXCL;
    SCOPED_DESCRIPTOR draft = openat(folder, DRAFT_NAME, O_WRONLY | O_CLOEXEC | flags, 0600);
    bool ok = (draft >= 0 || error_system(error, "cannot create " DRAFT_NAME)) &&
              descriptor_write_all(draft, bytes, error);
    if (ok && (ftruncate(draft, (off_t)bytes.length) < 0 || fsync(draft) < 0 ||
               renameat(folder, DRAFT_NAME, folder, "store") < 0))
        ok = error_system(error, "cannot save");
    if (!ok)
        (void)unlinkat(folder, DRAFT_NAME, 0);
    return ok && (fsync(folder) == 0 || error_system(error, "cannot sync its folder"));
}

static bool update_save(const struct update *update, struct error *error)
{
    SCOPED(buffer_free) struct buffer bytes = {0};
    store_encode(&update->snapshot.contents, &bytes);
    if (buffer_length(&bytes) > STORE_FILE_LIMIT)
        return error_set(error, "%s/store: it would pass its limit of %zu bytes",
                         update->state_folder, STORE_FILE_LIMIT);
    return replace_file(update->folder, update->room, buffer_slice(&bytes), error) ||
           error_wrap(error, "%s/store", update->state_folder);
}

static void update_end(struct update *update)
{
    arena_free(&update->sealed_values);
    store_snapshot_free(&update->snapshot);
    descriptor_close(&update->lock);
    descriptor_close(&update->folder);
}

bool store_create(const char *state_folder, enum store_key_source source, struct slice credential,
                  bool *existed, struct error *error)
{
    SCOPED(update_end) struct update update = {.folder = -1, .lock = -1};
    if (!update_begin(&update, state_folder, error))
        return false;
    *existed = update.snapshot.exists;
    if (*existed)
        return true;
    struct store_header *header = &update.snapshot.contents.header;
    *header = (struct store_header){source, .credential = credential};
    return store_key_create(state_folder, header, error) && update_save(&update, error);
}

bool store_check_value(struct slice value, struct error *error)
{
    if (value.length == 0)
        return error_set(error, "the value is empty");
    if (value.length > STORE_VALUE_LIMIT)
        return error_set(error, "the value is longer than %zu bytes", STORE_VALUE_LIMIT);
    return !slice_has(value, '\0') ||
           error_set(error, "the value has a NUL byte; if it is UTF-16, save it as UTF-8");
}

static bool apply(struct update *update, const uint8_t key[STORE_KEY_SIZE],
                  struct store_change *change, struct error *error)
{
    if (!store_is_name(change->name))
        return error_set(error, "the store cannot hold a secret of that name");
    if (!store_check_value(change->value, error))
        return error_wrap(error, "%.*s", SLICE_PRINT(change->name));
    size_t length = change->value.length + STORE_SEAL_OVERHEAD;
    uint8_t *sealed = arena_array(&update->sealed_values, length, 1);
    seal_value(key, change->name, change->value, sealed);
    struct store_entry entry = {change->name, slice_bytes(sealed, length)};
    change->replaced = store_contents_put(&update->snapshot.contents, entry);
    return true;
}

bool store_write_entries(const char *state_folder, int key, struct store_change *changes,
                         size_t count, struct error *error)
{
    SCOPED(update_end) struct update update = {.folder = -1, .lock = -1};
    uint8_t store_key[STORE_KEY_SIZE];
    bool ok = update_begin(&update, state_folder, error) && store_key_read(key, store_key, error);
    if (ok && !seal_key_fits(store_key, &update.snapshot.contents.header))
        ok = error_set(error, "%s/store was removed or made anew after it was unlocked",
                       state_folder);
    for (size_t i = 0; ok && i < count; i++)
        ok = apply(&update, store_key, &changes[i], error);
    sodium_memzero(store_key, sizeof store_key);
    SCOPED_STRING room = ok && count == 1
                             ? format_string(ROOM_FORMAT, state_folder, SLICE_PRINT(changes->name))
                             : NULL;
    update.room = room;
    return ok && update_save(&update, error);
}

bool store_reserve(const char *state_folder, struct slice name, struct error *error)
{
    SCOPED(update_end) struct update update = {.folder = -1, .lock = -1};
    if (!update_begin(&update, state_folder, error))
        return false;
    SCOPED_STRING path = format_string(ROOM_FORMAT, state_folder, SLICE_PRINT(name));
    SCOPED_DESCRIPTOR room = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    off_t size = (off_t)(buffer_length(&update.snapshot.bytes) + STORE_VALUE_LIMIT);
    if (room >= 0 && (errno = posix_fallocate(room, 0, size)) == 0)
        return true;
    error_format_system(error, "%s", path);
    (void)unlink(path);
    return false;
}

bool store_remove_entry(const char *state_folder, struct slice name, struct error *error)
{
    SCOPED(update_end) struct update update = {.folder = -1, .lock = -1};
    if (!update_begin(&update, state_folder, error))
        return false;
    if (!store_contents_remove(&update.snapshot.contents, name))
        return error_set(error, "the store has no secret %.*s", SLICE_PRINT(name));
    SCOPED_STRING room = format_string(ROOM_FORMAT, state_folder, SLICE_PRINT(name));
    update.room = room;
    return update_save(&update, error);
}
