/* Tells which files git tracks, whose contents the command can read from the history anyway. */
#pragma once

#include "sandbox/workspace/git/values.h"

/* Adds the id that git gives these contents, in a repository whose ids have this length. */
void blob_id(struct buffer *id, struct slice contents, size_t length);

/* Reads the index entries of these files, all in one work tree. Gives none if git fails. */
void tracked_read(const char *tree, const struct words *paths, struct words *entries);
/*
 * Whether the index has these very contents for the file. A name alone would not do: the command
 * can add a masked file to the index, but cannot know the id of what the mask hides.
 */
bool tracked_has(const struct words *entries, const char *tree, const char *path,
                 struct slice contents);
