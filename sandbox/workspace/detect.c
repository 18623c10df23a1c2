/* Tells from a file's status and events whether it has changed. */
#include <sodium.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "sandbox/workspace/sync.h"

#define LONGEST_TICK 10000000 /* of the clock that file times come from, in nanoseconds */

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec);
}

static uint64_t sign(const struct stat *status, struct timespec changed)
{
    static const uint8_t key[crypto_shorthash_KEYBYTES];
    int64_t fields[5] = {carried_mode(status)};
    if (!S_ISDIR(status->st_mode)) {
        fields[1] = (int64_t)status->st_ino;
        fields[2] = status->st_size;
        fields[3] = nanoseconds(status->st_mtim);
        fields[4] = nanoseconds(changed);
    }
    uint64_t hash = 0;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)fields, sizeof fields, key);
    return is_carried(status) ? hash | 2 : SIGNATURE_ABSENT;
}

/* Without the time of change, which moves when the checkpoint takes another name of the file. */
uint64_t host_signature(const struct stat *status)
{
    return sign(status, (struct timespec){0});
}

uint64_t upper_signature(const struct stat *status)
{
    return sign(status, status->st_ctim);
}

void await_next_tick(struct timespec changed)
{
    for (struct timespec now; clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0;) {
        if ((uint64_t)nanoseconds(changed) - (uint64_t)nanoseconds(now) > 2 * LONGEST_TICK)
            return;
        usleep(1000);
    }
}

bool is_copy_of(const struct stat *copy, const struct stat *original)
{
    return is_carried(copy) == (original->st_mode != 0) &&
           (!S_ISREG(copy->st_mode) ||
            (copy->st_size == original->st_size &&
             /* Some file systems keep whole seconds only. */
             (copy->st_mtim.tv_nsec == original->st_mtim.tv_nsec || !copy->st_mtim.tv_nsec)));
}

bool sync_is_replaced(const struct sync *sync, const char *path)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        const struct record *record =
            table_get(&sync->records.by_path, slice_bytes(path, (size_t)(end - path)));
        if (record && record->is_replaced_on_host)
            return true;
    }
    return false;
}

static bool is_during_run(const struct sync *sync, struct timespec time)
{
    return nanoseconds(time) >= strtoll(plan_item(sync->plan, PLAN_STARTED), NULL, 10);
}

/* Adding or removing a file sets both of a folder's times. */
bool sync_seems_moved(const struct sync *sync, const struct stat *folder)
{
    return S_ISDIR(folder->st_mode) && is_during_run(sync, folder->st_ctim) &&
           nanoseconds(folder->st_ctim) != nanoseconds(folder->st_mtim);
}

void sync_know_links(struct sync *sync, const struct stat *old)
{
    struct slice inode = slice_bytes(&old->st_ino, sizeof old->st_ino);
    if (!S_ISDIR(old->st_mode) && old->st_nlink > 1)
        table_put(&sync->records.unlinked, arena_copy(&sync->records.arena, inode), sync);
}

/* With no record, the host's file counts as changed if that happened since the run began. */
bool sync_is_host_changed(const struct sync *sync, const struct look *look)
{
    const struct record *record = look->record;
    if (record->flags & RECORD_AGREED)
        return host_signature(&look->host) != record->host;
    /* A search comes by every file, whether or not the host has changed it. */
    unsigned events = record->events | (look->events & EVENT_BELOW ? 0 : look->events);
    if (record->flags & RECORD_CLASH || events & EVENT_HOST)
        return true;
    /* A folder's times move with its files, and those are judged one by one. */
    bool is_folder = S_ISDIR(look->host.st_mode);
    if (!look->host.st_mode || (is_folder && look->upper.st_mode))
        return false;
    struct slice inode = slice_bytes(&look->host.st_ino, sizeof look->host.st_ino);
    bool may_be_moved = sync->is_recovering && !table_get(&sync->records.unlinked, inode);
    return sync_is_replaced(sync, record->path) ||
           (is_during_run(sync, look->host.st_ctim) &&
            (is_folder || may_be_moved || is_during_run(sync, look->host.st_mtim)));
}
