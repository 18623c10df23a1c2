/* Makes changes to refs, stashes, the index and settings in a repository that keyhole trusts. */
#pragma once

#include "sandbox/workspace/git/values.h"

/* Its reflog keeps the commits of the branches, tags and stashes that a command deleted. */
#define DELETED_REF "refs/keyhole/deleted"
/* The entries in the host's reflogs: for a ref, and for a HEAD that names another branch now. */
#define REFLOG_MESSAGE "keyhole"
#define SWITCH_MESSAGE "keyhole: switched"

struct import {
    struct changes *changes;
    struct changes *checkpoint; /* or null */
    const char *prefix;         /* of each change's path: "" for the host, or the base layer */
    bool is_backwards;
    struct words *notes;
    struct words broken; /* git folders that lack something which later changes may rely on */
};

/*
 * Gives each pending change of those kinds its outcome. Going forwards, a ref that has moved on the
 * host stays, and the change is replaced by one that makes a second ref beside it.
 */
void git_import(struct import *import);
/* The name of the ref that keeps a change's commit when the change itself is not made. */
const char *second_ref_name(const struct change *change, struct arena *arena);
/* Whether a repository has no refs and nothing in its index. */
bool git_is_empty(const char *folder);
