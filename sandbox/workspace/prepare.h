/* Builds a run's layers and mounts its overlays, in this process's own mount namespace. */
#pragma once

#include "sandbox/workspace/plan.h"
#include "sandbox/workspace/storage.h"
#include "sandbox/workspace/watches.h"
#include "sandbox/workspace/workspace.h"

/* In the run's folder. */
#define VIEW_FOLDER "/view"
#define PRIVATE_VIEW_FOLDER "/private"

/* What the search of the shared folders finds. It reads no file. */
struct findings {
    struct words trees;   /* folders that have a .git */
    struct words heads;   /* files named HEAD elsewhere, which may be a bare repository's */
    struct words keys;    /* files with the names of key files */
    struct words hidden;  /* what the user's patterns cover */
    struct words foreign; /* what we can write to, but another user or group owns */
};

/* Also watches each folder, and has the plan hold what links with held names lead to. */
MUST_CHECK bool prepare_search(struct plan *plan, struct watches *watches,
                               struct findings *findings, struct error *error);
/* Call it in a short-lived process, since it reads keys. */
MUST_CHECK bool prepare_base(struct plan *plan, const struct storage *storage,
                             const struct findings *findings, struct error *error);

MUST_CHECK bool prepare(const struct workspace_options *options, const struct storage *storage,
                        struct plan *plan, struct watches *watches, struct error *error);
/* Does nothing in a process that did not mount them. */
void prepare_unmount(const struct plan *plan);
