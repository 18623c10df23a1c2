/* Visits all under a folder, level by level, with one folder open at a time. It follows no link. */
#pragma once

#include <dirent.h>

#include "lib/base/error.h"

enum walk_answer {
    WALK_ON,
    WALK_AROUND, /* do not enter this folder */
    WALK_FAILED, /* the visitor has set the error */
};

struct walk_item {
    const char *path;
    int folder; /* with `name`, for fstatat() */
    const char *name;
    unsigned char type; /* DT_REG and so on, never DT_UNKNOWN */
};

typedef enum walk_answer walk_visitor(void *context, const struct walk_item *item,
                                      struct error *error);

/*
 * `top` is open at `path`, if only with O_PATH. A folder that we cannot list, or whose paths exceed
 * PATH_MAX, ends the walk with an error, unless a process with our uid has no way into it. If
 * `error` is null, no such folder ends the walk, but any makes the result false and sets errno.
 */
MUST_CHECK bool walk(int top, const char *path, walk_visitor *visit, void *context,
                     struct error *error);
