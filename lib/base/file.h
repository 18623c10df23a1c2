/* Whole files, with blocking calls. Every descriptor made here is close-on-exec. */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"

/* Closes a descriptor unless it is negative, and sets it to -1. */
void descriptor_close(int *descriptor);

/* The path in /proc by which this process can name an open file. */
struct descriptor_path {
    char text[32];
};
struct descriptor_path descriptor_path(int descriptor);

/*
 * Adds all of a descriptor's contents to `contents`; more than `limit` bytes is an error. A file is
 * read from its start without moving its offset, which other processes may share.
 */
MUST_CHECK bool descriptor_read_all(int descriptor, size_t limit, struct buffer *contents,
                                    struct error *error);
MUST_CHECK bool descriptor_write_all(int descriptor, struct slice contents, struct error *error);

/* On failure errno says why, and the message names the path. */
MUST_CHECK bool file_read(const char *path, size_t limit, struct buffer *contents,
                          struct error *error);

/* After a crash at any moment, `path` has either its old contents or the new ones. */
MUST_CHECK bool file_replace(const char *path, struct slice contents, mode_t mode,
                             struct error *error);

/* Makes a folder and its missing parents, with mode 0700. */
MUST_CHECK bool folder_make(const char *path, struct error *error);

/* A sealed file in memory, or -1. */
MUST_CHECK int memory_file(const char *name, struct slice contents, struct error *error);
