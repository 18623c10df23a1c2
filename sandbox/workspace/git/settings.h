/*
 * Which of git's settings (git-config(1)) go into the sandbox, and which come back. Both are
 * allowlists. A key is as git lists it: its section and its last part are in lower case.
 */
#pragma once

#include "sandbox/workspace/git/values.h"

/* Whether the command gets a setting of the host's. `is_local` is for a repository's own. */
bool setting_is_shown(const char *key, const char *value, bool is_local);
/* Whether a setting describes the git folder itself, and so never comes back. */
bool setting_is_structural(const char *key);
/* Whether the host gets a change to a setting unasked. `host` are the host's settings. */
bool setting_is_harmless(const struct change *change, const struct values *host);

/* Adds a setting to the text of a config file. */
void setting_write(struct buffer *config, const char *key, struct slice value);
