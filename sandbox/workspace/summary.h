/* Says in a few lines what has changed. */
#pragma once

#include "sandbox/workspace/changes.h"

struct run_summary {
    const char *working_folder;
    const struct changes *done;
    const struct changes *held;
    uint64_t commit_count;
    const char *review; /* the held set, under --review */
    const struct words *notes;
};

/* To standard error; nothing if nothing has changed. */
void summary_of_run(const struct run_summary *summary);

/* Adds such as "src/main.c", "branch main" or "git setting core.editor". It is not escaped. */
void change_label(struct buffer *text, const struct change *change, const char *working_folder);
/* False for what only comes with other changes, such as objects and a folder that has files. */
bool change_is_worth_listing(const struct change *change);
