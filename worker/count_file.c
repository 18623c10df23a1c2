#include "worker/count_file.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#include "lib/base/file.h"

enum {
    SEARCH_LIMIT = 48,
    FIRST_RANGE = 4,
    COMMON_BYTE = 0,   /* whoever has locked it may read and write */
    LOCK_TRIES = 8000, /* with the pause, two seconds or a little more */
    LOCK_PAUSE = 250,  /* microseconds */
};

/* It fills place 0. The number is the format's version. */
static const char header[COUNTER_RECORD_SIZE] = "keyhole-counts 1\n";

static bool lock_byte(int descriptor, int command, short type, uint64_t byte, struct flock *lock)
{
    *lock = (struct flock){.l_type = type, .l_start = (off_t)byte, .l_len = 1};
    return fcntl(descriptor, command, lock) == 0;
}

/* The kernel's own wait has no limit, and the holder may be stopped or taken over. */
bool count_file_lock(struct count_file *file, struct error *error)
{
    struct flock lock;
    if (!file->path)
        return error_set(error, "the counts for `limits` are not open; restart keyhole");
    while (!lock_byte(file->descriptor, F_OFD_SETLK, F_WRLCK, COMMON_BYTE, &lock)) {
        if (errno != EAGAIN)
            return error_system(error, "cannot lock %s", file->path);
        if (file->failed_tries == LOCK_TRIES)
            return error_set(error,
                             "another process keeps %s locked; resume or end any keyhole that is "
                             "stopped",
                             file->path);
        file->failed_tries++;
        usleep(LOCK_PAUSE);
    }
    file->failed_tries = 0;
    return true;
}

void count_file_unlock(const struct count_file *file)
{
    struct flock lock;
    REQUIRE(lock_byte(file->descriptor, F_OFD_SETLK, F_UNLCK, COMMON_BYTE, &lock));
}

static bool has_died(const struct count_file *file, uint64_t owner)
{
    struct flock lock;
    return owner != file->owner &&
           lock_byte(file->descriptor, F_OFD_GETLK, F_WRLCK, owner, &lock) &&
           lock.l_type == F_UNLCK;
}

static bool report_damage(const struct count_file *file, struct error *error)
{
    return error_set(error,
                     "%s is damaged or from a newer keyhole; to count this policy's limits from "
                     "zero, stop whatever uses the policy and remove that file",
                     file->path);
}

/* A place past the end of the file has never been used. */
static bool read_place(const struct count_file *file, size_t place, struct counter *counter,
                       struct error *error)
{
    struct counter_record record = {0};
    ssize_t count = pread(file->descriptor, &record, sizeof record, (off_t)(place * sizeof record));
    if (count < 0)
        return error_system(error, "cannot read %s", file->path);
    return (count % COUNTER_RECORD_SIZE == 0 && counter_decode(&record, counter)) ||
           report_damage(file, error);
}

static bool write_place(const struct count_file *file, size_t place, const void *record,
                        struct error *error)
{
    errno = ENOSPC; /* for a short write */
    return pwrite(file->descriptor, record, COUNTER_RECORD_SIZE,
                  (off_t)(place * COUNTER_RECORD_SIZE)) == COUNTER_RECORD_SIZE ||
           error_system(error, "cannot write %s", file->path);
}

bool count_file_store(const struct count_file *file, size_t place, uint64_t now,
                      struct counter *counter, struct error *error)
{
    struct counter_record record;
    counter->updated = now;
    counter_encode(counter, &record);
    return write_place(file, place, &record, error);
}

/* Allows for a clock that was set back, and for processes that died. True if that changed it. */
static bool bring_up_to_date(const struct count_file *file, struct counter *counter, uint64_t now)
{
    bool has_changed = counter->updated > now;
    if (has_changed) {
        window_turn_back(&counter->spent, now);
        counter->updated = now;
    }
    for (size_t i = 0; i < COUNTER_HOLDER_LIMIT; i++) {
        struct holder *holder = &counter->holders[i];
        if (!holder->amount || !has_died(file, holder->owner))
            continue;
        /* That is when it was last known to be alive. */
        window_add(&counter->spent, counter->updated, holder->amount);
        holder->amount = 0;
        has_changed = true;
    }
    return has_changed;
}

static bool is_vacant(const struct count_file *file, struct counter *counter, uint64_t now)
{
    if (counter->updated + counter->spent.period > now)
        return false;
    bring_up_to_date(file, counter, now);
    return !counter_reserved(counter);
}

/* Each step picks from twice as much of the file, so that few counters make a small file. */
static size_t choose_place(const struct count_file *file, const uint8_t *key, uint8_t step)
{
    uint64_t hash = 0;
    crypto_shorthash((uint8_t *)&hash, &step, sizeof step, key);
    uint64_t range = (uint64_t)FIRST_RANGE << step;
    return 1 + be64toh(hash) % ((range < file->places ? range : file->places) - 1);
}

static bool is_at(const struct counter *counter, const struct counter_address *address)
{
    return counter->spent.period && memcmp(counter->key, address->key, sizeof address->key) == 0;
}

/* A place that has been used never looks unused again, so the first unused one ends the search. */
static bool search(const struct count_file *file, struct counter_address *address, uint64_t now,
                   struct counter *counter, struct error *error)
{
    size_t vacant = 0;
    for (unsigned step = 0; step < SEARCH_LIMIT; step++) {
        address->place = choose_place(file, address->key, (uint8_t)step);
        if (!read_place(file, address->place, counter, error))
            return false;
        if (is_at(counter, address))
            return true;
        if (!vacant && is_vacant(file, counter, now))
            vacant = address->place;
        if (!counter->spent.period)
            break;
    }
    address->place = vacant;
    *counter = (struct counter){.spent.period = address->period};
    memcpy(counter->key, address->key, sizeof counter->key);
    return vacant || error_set(error, "%s is full of counts that have yet to expire", file->path);
}

bool count_file_load(const struct count_file *file, struct counter_address *address, uint64_t now,
                     struct counter *counter, struct error *error)
{
    if (address->place && !read_place(file, address->place, counter, error))
        return false;
    if (!(address->place && is_at(counter, address)) && !search(file, address, now, counter, error))
        return false;
    return !bring_up_to_date(file, counter, now) ||
           count_file_store(file, address->place, now, counter, error);
}

static bool check_all(const struct count_file *file, struct error *error)
{
    struct stat status;
    if (fstat(file->descriptor, &status) < 0)
        return error_system(error, "cannot read %s", file->path);
    uint64_t size = (uint64_t)status.st_size;
    if (size == 0)
        return write_place(file, 0, header, error) &&
               (fsync(file->descriptor) == 0 || error_system(error, "cannot write %s", file->path));

    char first[sizeof header];
    if (size > COUNT_FILE_SIZE_LIMIT ||
        pread(file->descriptor, first, sizeof first, 0) != sizeof first ||
        memcmp(first, header, sizeof header) != 0)
        return report_damage(file, error);
    struct counter counter;
    for (size_t place = 1; place * COUNTER_RECORD_SIZE < size; place++) {
        if (!read_place(file, place, &counter, error))
            return false;
    }
    return true;
}

bool count_file_prepare(int descriptor, const char *path, struct error *error)
{
    SCOPED_STRING copy = copy_string(path);
    struct count_file file = {.descriptor = descriptor, .path = copy};
    /* Ctrl-Z can stop this process, so it takes the lock only to rule out a half-written record. */
    if (check_all(&file, error))
        return true;
    if (!count_file_lock(&file, error))
        return false;
    bool ok = check_all(&file, error);
    count_file_unlock(&file);
    return ok;
}

bool count_file_open(struct count_file *file, int descriptor, const char *path, struct error *error)
{
    uint64_t owner = 0;
    randombytes_buf(&owner, sizeof owner);
    owner = COMMON_BYTE + 1 + (owner >> 2);
    struct flock lock;
    if (!lock_byte(descriptor, F_OFD_SETLK, F_WRLCK, owner, &lock)) {
        error_format_system(error, "cannot lock %s", path);
        descriptor_close(&descriptor);
        return false;
    }
    *file = (struct count_file){descriptor, copy_string(path), owner, .places = COUNT_FILE_PLACES};
    return true;
}

void count_file_close(struct count_file *file)
{
    if (file->path)
        descriptor_close(&file->descriptor);
    string_free(&file->path);
    *file = (struct count_file){0};
}
