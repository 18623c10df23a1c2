/*
 * Files by their path under a root folder. No function here follows a symbolic link, in any
 * component, so a link that the command made cannot divert one.
 *
 * A path starts with "/", which stands for `root`. The host, and each layer of the overlay, is such
 * a tree, and a file has the same path in all of them. Functions that take no error fail like
 * system calls, with errno set, since their callers branch on it or have nothing to report.
 */
#pragma once

#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "sandbox/files/path.h"

/* For a root that is not needed. */
#define NO_TREE (-1)

/* Paths up to this length leave room for one more name within PATH_MAX. */
#define TREE_PATH_LIMIT 3800

/* The root of the tree at an ordinary path, or -1. */
MUST_CHECK int tree_open_root(const char *path, struct error *error);
MUST_CHECK int tree_open_parent(int root, const char *path);

/* What is absent is no failure, and has a mode of 0. */
MUST_CHECK bool tree_stat(int root, const char *path, struct stat *status);
/* S_IFREG and so on; 0 for what is absent or out of reach. */
mode_t tree_type(int root, const char *path);
/* The same for a name in a folder, with 0 for a whiteout too. */
mode_t tree_type_in(int root, struct slice folder, const char *name);
/* Adds the paths of what a folder holds. Nothing, if it is no folder. */
bool tree_list(int root, const char *path, struct words *paths);
/* Adds the paths of all at or under `path`, level by level. False if it had to leave some out. */
bool tree_list_all(int root, const char *path, struct words *paths);
MUST_CHECK bool tree_read(int root, const char *path, size_t limit, struct buffer *contents,
                          struct error *error);

/*
 * Makes a folder and its parents, each with the mode that it has in `model`, or else 0700. One that
 * takes the place of a file or whiteout is opaque, so that what that hid stays hidden.
 */
MUST_CHECK bool tree_make_folder(int root, const char *path, int model, struct error *error);
/* The same for the folder that is to hold `path`, from which it removes whatever is there now. */
MUST_CHECK bool tree_make_room(int root, const char *path, int model, struct error *error);
/* A folder goes with all that it holds, at any depth. What is absent is no failure. */
bool tree_remove(int root, const char *path);

/* How overlayfs marks a name as deleted, and a folder as hiding the layers below. */

MUST_CHECK bool tree_put_whiteout(int root, const char *path, int model, struct error *error);
bool tree_is_opaque(int root, const char *path);
bool tree_set_opaque(int root, const char *path);
/* Whether something between `top` and `path` hides what the layers below have at `path`. */
bool tree_covers(int root, const char *top, const char *path);
