/* Where installers put programs under a user's home, and which parts hold no credentials. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct toolchain {
    const char *root;     /* under the home */
    const char *variable; /* names another root; or null */
    bool needs_variable;  /* false where a tool would take the read-only root for its cache */
    const char *parts;    /* a pattern for glob(3), under the root */
};

extern const struct toolchain toolchains[];
extern const size_t toolchain_count;

/* The root that the caller's environment names, or null. */
const char *toolchain_chosen_root(const struct toolchain *toolchain);
