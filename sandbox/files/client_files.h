/* The files that a policy brings for its clients, and the variables that lead to them. */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"
#include "policy/policy.h"

/* Where a sandbox finds them. */
#define CLIENT_FILES_PATH "/.keyhole/files"
/* Where it finds our CA followed by the system's roots, and our CA alone. */
#define TRUST_BUNDLE_PATH "/.keyhole/bundle.pem"
#define TRUST_AUTHORITY_PATH "/.keyhole/ca.pem"

/* Whether the file belongs in the client's home. If so, `path` is where it lies under that. */
bool client_file_is_for_home(const struct variable *file, struct slice *path);
/* Whether its name is an absolute path, the only place where its client looks. */
bool client_file_is_for_system(const struct variable *file);
/* Whether it belongs in some folder above the working one. Its name then starts with "../". */
bool client_file_is_for_above(const struct variable *file);

/* Such a file may be executed. */
static inline bool client_file_is_script(struct slice contents)
{
    return slice_starts_with(contents, SLICE("#!"));
}

/* Adds a variable's value or a file's contents, with `folder` in place of each {files}. */
void client_files_expand(struct buffer *output, struct slice text, const char *folder);

/*
 * Replaces the file at a relative path under `folder`, and makes the folders on the way. An agent
 * may have written there, so no link is followed and no existing file is opened. Folders get
 * `mode`, and so does a script; any other file gets it without the right to execute.
 */
MUST_CHECK bool client_file_write(int folder, struct slice path, struct slice contents, mode_t mode,
                                  struct error *error);
