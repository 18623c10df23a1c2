/*
 * Where `npm install -g` and its like put things. Their usual places, such as ~/.local/bin, are
 * taken by the host's programs, read-only. So they get one prefix in the sandbox's home.
 */
#pragma once

#include "lib/base/words.h"
#include "sandbox/files/view.h"

#define INSTALLS_FOLDER ".sandbox"

/* Makes the prefix. If the command has put something in its way, the installers will say so. */
void installs_prepare(const struct view *view);
/* Points the installers at it, and adds its programs to the environment's PATH. */
void installs_set_variables(const struct view *view, struct words *environment);
