/*
 * Asks a package manager about the user's own configuration. An agent writes the working folder,
 * so nothing in it is run or read: the program starts in /, with only HOME and a PATH from which
 * that folder is gone.
 */
#pragma once

#include "lib/base/buffer.h"

/*
 * Adds what the program prints to `answer`. `arguments` ends with a null. `own_file` is the file
 * under the home folder that the program reads, or null.
 */
MUST_CHECK bool ask_program(const char *const *arguments, const char *own_file,
                            struct buffer *answer, struct error *error);
