/*
 * Reading a folder that the agent may have written. Paths are relative to it. A link is followed
 * only while it stays inside, only regular files and folders are opened, and all work is bounded.
 */
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include "lib/base/buffer.h"

#define TREE_READ_LIMIT ((size_t)1 << 20)

struct tree {
    int descriptor;
    char *path;      /* canonical */
    bool incomplete; /* a bound, or a folder that cannot be read, has kept something from view */
};

MUST_CHECK bool tree_open(struct tree *tree, const char *path, struct error *error);
void tree_close(struct tree *tree);

/* `name` in `folder`, for the caller to free. An absolute name inside the tree is made relative. */
char *tree_join(const struct tree *tree, const char *folder, const char *name);

/* An O_PATH descriptor, or -1. `flags` may hold O_NOFOLLOW. */
MUST_CHECK int tree_find(const struct tree *tree, const char *path, int flags);

/* Adds the first TREE_READ_LIMIT bytes of what an O_PATH descriptor names, if that is a file. */
bool read_found_file(int found, struct buffer *contents);
bool tree_read(const struct tree *tree, const char *path, struct buffer *contents);

struct tree_entry {
    const char *path;
    const char *folder;
    const char *name;
    unsigned char type; /* DT_REG and so on, without following a link */
};

/* Gives whether to enter the entry, if it is a folder. It may start another walk. */
typedef bool tree_visitor(void *context, const struct tree_entry *entry);

/* Breadth first, so that a bound costs only what lies deepest. Enters no link below `start`. */
void tree_walk(struct tree *tree, const char *start, size_t entry_limit, tree_visitor *visit,
               void *context);
