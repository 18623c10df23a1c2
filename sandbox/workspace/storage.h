/*
 * What keyhole keeps for one working folder, in the state folder:
 *
 *     workspaces/HASH/runs/ID/          a run that has not been finished (plan.h)
 *                     checkpoints/ID/   what that run changed on the host (changes.h)
 *                     held/SET/         changes that the host has not got
 *                     refs              what its runs' pushes created (supervisor/ref_keeper.h)
 *
 * An ID is the time of the run's start, so they sort by age.
 */
#pragma once

#include "policy/policy.h"
#include "sandbox/workspace/changes.h"

/* The held set of runs without --review. */
#define DEFAULT_SET "default"

#define CHECKPOINT_LIMIT 20
#define REVIEW_NAME_ADVICE "--name takes up to 48 letters, digits, dots, dashes and underscores"

struct storage {
    char *working_folder;
    char *path;
    int root;
    uint8_t seed[POLICY_SEED_SIZE];
};

/* Whether a run has ever been made in this folder. */
bool storage_exists(const char *state_folder, const char *working_folder);
ALLOCATES char *storage_refs_file(const char *state_folder, const char *working_folder);
/* Whether or not this succeeds, close `storage`. */
MUST_CHECK bool storage_open(const char *state_folder, const char *working_folder,
                             const uint8_t seed[POLICY_SEED_SIZE], struct storage *storage,
                             struct error *error);
void storage_close(struct storage *storage);

/*
 * Locks a file or folder of the storage, and gives the descriptor that holds the lock, or -1. The
 * lock on "/" is for whoever reads or writes a held set, or makes or finishes a run.
 */
MUST_CHECK int storage_lock(const struct storage *storage, const char *path, bool waits);

/* The paths in "/runs", "/checkpoints" or "/held", sorted. */
void storage_list(const struct storage *storage, const char *folder, struct words *paths);
ALLOCATES char *storage_new_id(void);
bool is_review_name(const char *name);
/* The set of `run --review`, with a --name or null. */
ALLOCATES char *storage_review_set(const char *name);

MUST_CHECK bool storage_open_held(const struct storage *storage, const char *set,
                                  struct changes *held, struct error *error);
/* Removes the set's folder too, if nothing is held any more. */
void storage_close_held(const struct storage *storage, const char *set, struct changes *held);

/* Removes old checkpoints, those of other working folders too. */
void storage_prune(const struct storage *storage);
