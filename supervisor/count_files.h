/*
 * Finds and opens the files in which the proxy and the broker count for `limits`, once a policy
 * has some. They are in the state folder, and are named after where the policy is, so that all of
 * its instances share them. worker/count_file.h says how.
 */
#pragma once

#include "supervisor/child.h"
#include "supervisor/supervisor.h"

/* {0} has chosen none. */
struct count_files {
    char *stem; /* their path, up to the dot */
    bool is_sent[CHILD_KIND_COUNT];
    bool are_in_memory;
    int in_memory[CHILD_KIND_COUNT]; /* if so, they last as long as the supervisor */
};

/* For a policy that has limits. The first call that succeeds chooses the files and checks them. */
MUST_CHECK bool count_files_choose(struct count_files *files,
                                   const struct supervisor_options *options,
                                   const struct loaded_policy *loaded, struct error *error);
/* Does nothing until they are chosen, or for a child that does not count. */
void count_files_send(struct count_files *files, const struct supervisor_options *options,
                      struct child *child);
void count_files_close(struct count_files *files);
