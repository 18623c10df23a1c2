/*
 * Asks a package manager about the user's own configuration. An agent writes the working folder,
 * so nothing in it, in its git work tree or in an earlier run's folder is run or read: the program
 * starts in /, with only HOME and a PATH from which those are gone.
 */
#pragma once

#include "lib/base/buffer.h"

/* Fails if a path, absolute or under ~/, leads into one of those folders. */
MUST_CHECK bool ask_check_file(const char *path, struct error *error);

/* Adds what the program prints to `answer`. `arguments` ends with a null. */
MUST_CHECK bool ask_program(const char *const *arguments, struct buffer *answer,
                            struct error *error);

/* Adds a file's contents, if it is there. The path is as for ask_check_file(). */
MUST_CHECK bool ask_file(const char *path, struct buffer *contents, struct error *error);
