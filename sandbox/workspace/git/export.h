/*
 * Turns what the command did in its git folders into changes for the host's. Only what is known to
 * be data comes out: objects that pass git's checks, refs, stashes, index entries and settings. The
 * git that reads those folders is confined, and what it prints is not trusted either.
 */
#pragma once

#include "sandbox/workspace/git/values.h"
#include "sandbox/workspace/plan.h"

struct export_result {
    struct changes *changes;     /* those that must be held have a reason */
    struct words *notes;         /* for the user */
    const char *rescue;          /* a folder that gets each git folder that cannot be read */
    const struct words *guarded; /* the masked and hidden paths */
    struct words removed;        /* the git folders that the command deleted */
    uint64_t commit_count;
};

void git_export(struct plan *plan, struct export_result *result);

/* For the files of the export. */

struct export
{
    struct plan *plan;
    struct export_result *result;
    const char *folder;  /* on the host */
    bool is_new;         /* the command made it, so its base is an empty repository */
    bool is_foreign;     /* and the host has another one there */
    bool is_partial;     /* a partial clone, which may lack objects */
    bool is_deepened;    /* a shallow history has been made longer */
    size_t first_change; /* of this repository, in the result */
    struct buffer tips;  /* "^ID" lines for all that the base had */
    struct arena arena;
};

/* Copies in the run's folder: the git folder as the command got it, and as it left it. */
#define EXPORT_BASE "/export/base"
#define EXPORT_THEIRS "/export/theirs"
/* That of an empty base. */
#define INITIAL_BRANCH "refs/heads/master"

/* The ordinary path of a file in one of them. */
const char *export_path(struct export *export, const char *copy, const char *file);
MUST_CHECK bool export_objects(struct export *export, struct error *error);
/* Hooks, and the state of a merge or rebase. `part` is "" or "/worktrees/NAME". */
MUST_CHECK bool export_files(struct export *export, const char *part, struct error *error);
/* Call it once the objects have been checked. */
MUST_CHECK bool export_check_checkout(struct export *export, const char *part, struct error *error);
MUST_CHECK bool export_values(struct export *export, const struct words *parts,
                              struct error *error);
MUST_CHECK bool export_settings(struct export *export, const char *file, const char *their_file,
                                struct error *error);
