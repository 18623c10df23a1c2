/* Guessing which files hold keys. Each answer is a fixed clause to follow a file's name, or null.
 */
#pragma once

#include "sandbox/precautions/tree.h"

const char *likely_key_in_file(const struct tree *tree, const struct tree_entry *entry);
const char *likely_key_in_git_config(struct slice contents);
