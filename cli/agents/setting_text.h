/* Reads the text of agents' settings files. No I/O. */
#pragma once

#include "lib/base/buffer.h"

/* A rule such as Bash(curl -u me:secret ...) is saved as it was typed, with its credential. */
bool setting_may_hold_key(struct slice text);

/* Adds JSON without the comments that Gemini CLI permits in it. */
void json_strip_comments(struct slice text, struct buffer *output);

/*
 * Adds the settings of a TOML file that `keys` lists (agents.h), each as one dotted key. Comments,
 * inline tables, arrays of tables and values that may hold a key are left out. False if it meets
 * what is not TOML, after which the output is not to be used.
 */
MUST_CHECK bool toml_select(struct slice text, const char *const *keys, struct buffer *output);
