/*
 * Where installers put programs, how to tell an installed tool from any other folder, and which
 * parts of each hold no credentials.
 */
#pragma once

#include "lib/base/words.h"

/* An installer's own place under the home. */
struct toolchain {
    const char *root;     /* under the home */
    const char *variable; /* names another root; or null */
    bool needs_variable;  /* false where a tool would take the read-only root for its cache */
    const char *parts;    /* a pattern for glob(3), under the root */
    const char *versions; /* the same, for folders that each hold an installed tool; or null */
};

extern const struct toolchain toolchains[];
extern const size_t toolchain_count;

/* The root that the caller's environment names, for the caller to free; or null. */
char *toolchain_chosen_root(const struct toolchain *toolchain);

/*
 * The installed tool or version manager that a canonical folder of programs belongs to, for the
 * caller to free. Null if the folder is not known to be part of one.
 */
char *toolchain_find_root(const char *folder);

/* Adds the paths of the programs and libraries of the tool at `root`. */
void toolchain_list_parts(const char *root, struct words *parts);

/* Whether this is an executable file that begins as a binary does, or else as a script. */
bool is_program(const char *path, bool may_be_script);
