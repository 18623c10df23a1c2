#include "sandbox/workspace/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"

#define NANOSECONDS 1000000000ULL
#define CHECKPOINT_AGE_LIMIT (14ULL * 24 * 3600 * NANOSECONDS)
/* For all but the newest, which is kept whatever its size. */
#define CHECKPOINT_SIZE_LIMIT (2ULL << 30)

bool storage_exists(const char *state_folder, const char *working_folder)
{
    SCOPED_STRING path = path_in_state(state_folder, "workspaces", working_folder);
    return access(path, F_OK) == 0;
}

char *storage_refs_file(const char *state_folder, const char *working_folder)
{
    SCOPED_STRING path = path_in_state(state_folder, "workspaces", working_folder);
    return format_string("%s/refs", path);
}

bool storage_open(const char *state_folder, const char *working_folder,
                  const uint8_t seed[POLICY_SEED_SIZE], struct storage *storage,
                  struct error *error)
{
    *storage = (struct storage){
        .working_folder = copy_string(working_folder),
        .path = path_in_state(state_folder, "workspaces", working_folder),
        .root = -1,
    };
    memcpy(storage->seed, seed, POLICY_SEED_SIZE);
    return folder_make(storage->path, error) &&
           (storage->root = tree_open_root(storage->path, error)) >= 0;
}

void storage_close(struct storage *storage)
{
    descriptor_close(&storage->root);
    free(storage->path);
    free(storage->working_folder);
    *storage = (struct storage){.root = -1};
}

int storage_lock(const struct storage *storage, const char *path, bool waits)
{
    int lock = path_open(storage->root, path, O_RDONLY);
    if (lock >= 0 && TEMP_FAILURE_RETRY(flock(lock, LOCK_EX | (waits ? 0 : LOCK_NB))) < 0)
        descriptor_close(&lock);
    return lock;
}

void storage_list(const struct storage *storage, const char *folder, struct words *paths)
{
    tree_list(storage->root, folder, paths);
    words_sort(paths);
}

static uint64_t now(void)
{
    struct timespec time;
    REQUIRE(clock_gettime(CLOCK_REALTIME, &time) == 0);
    return (uint64_t)time.tv_sec * NANOSECONDS + (uint64_t)time.tv_nsec;
}

char *storage_new_id(void)
{
    return format_string("%020" PRIu64, now());
}

bool is_review_name(const char *name)
{
    return name[0] && strlen(name) <= 48 && slice_is_alphanumeric(slice_of(name), "._-");
}

char *storage_review_set(const char *name)
{
    return name ? format_string("review-%s", name) : copy_string("review");
}

bool storage_open_held(const struct storage *storage, const char *set, struct changes *held,
                       struct error *error)
{
    return changes_open(storage->root, PATH("/held/%s", set), true, held, error);
}

void storage_close_held(const struct storage *storage, const char *set, struct changes *held)
{
    if (held->journal >= 0 && changes_are_empty(held))
        tree_remove(storage->root, PATH("/held/%s", set));
    changes_close(held);
}

static uint64_t measure(int root, const char *folder)
{
    SCOPED(words_free) struct words paths = {0};
    tree_list_all(root, folder, &paths);
    uint64_t size = 0;
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status;
        if (tree_stat(root, paths.items[i], &status))
            size += (uint64_t)status.st_blocks * 512;
    }
    return size;
}

static void prune_workspace(int root, const char *workspace, bool is_ours)
{
    SCOPED(words_free) struct words paths = {0};
    tree_list(root, PATH("%s/checkpoints", workspace), &paths);
    words_sort(&paths);
    uint64_t size = 0;
    for (size_t age = 0; age < paths.count; age++) {
        const char *path = paths.items[paths.count - 1 - age];
        uint64_t started = 0;
        /* That of a run which is still going stays. */
        if (!slice_to_number(slice_of(path_name(path)), UINT64_MAX, &started) ||
            tree_type(root, PATH("%s/runs/%s", workspace, path_name(path))))
            continue;
        size += is_ours && age ? measure(root, path) : 0;
        if (started + CHECKPOINT_AGE_LIMIT < now() || age >= CHECKPOINT_LIMIT ||
            size > CHECKPOINT_SIZE_LIMIT)
            tree_remove(root, path);
    }
}

void storage_prune(const struct storage *storage)
{
    SCOPED_DESCRIPTOR root = openat(storage->root, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SCOPED(words_free) struct words workspaces = {0};
    tree_list(root, "/", &workspaces);
    for (size_t i = 0; i < workspaces.count; i++)
        prune_workspace(root, workspaces.items[i],
                        strcmp(workspaces.items[i] + 1, path_name(storage->path)) == 0);
}
