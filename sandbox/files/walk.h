/* Visits all that lies under a folder. It follows no link, and asks for no file's status. */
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
 * `folder` is open at `path`, if only with O_PATH. A folder that we cannot list is an error, unless
 * a process with our uid has no way into it.
 */
MUST_CHECK bool walk(int folder, const char *path, walk_visitor *visit, void *context,
                     struct error *error);
