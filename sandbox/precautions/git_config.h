/*
 * The settings in a git configuration file (git-config(1), "Syntax"), read without running git,
 * which would obey them. Lenient: what git would refuse is read as well as it can be.
 */
#pragma once

#include "lib/base/buffer.h"

/* Set `rest`; the other fields start as zero, and are valid until the next call. */
struct git_config {
    struct slice rest;
    struct slice section;    /* in any case, as is the name */
    struct slice subsection; /* as written */
    struct slice name;
    struct buffer value; /* without quotes and escapes; the caller frees it */
};

/* Moves to the next setting. False at the end. */
bool git_config_next(struct git_config *config);
