/* Files and folders, with blocking calls. Every descriptor made here is close-on-exec. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/base/words.h"

/* Closes a descriptor unless it is negative, and sets it to -1. */
void descriptor_close(int *descriptor);
#define SCOPED_DESCRIPTOR SCOPED(descriptor_close) int

/*
 * A path that needs no freeing. One that does not fit becomes a name that the kernel refuses with
 * ENAMETOOLONG, as it would the whole path, so a path is never cut.
 */
struct path {
    char text[PATH_MAX];
};
struct path path_format(const char *format, ...) PRINTF_LIKE(1, 2);
/* The same as an argument. It is valid until the end of the statement. */
#define PATH(...) (path_format(__VA_ARGS__).text)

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

/* Refuses anything but a regular file, and does not open it: that would wake a FIFO's writer. */
MUST_CHECK int file_open_regular(const char *path, struct error *error);
MUST_CHECK bool file_read_regular(const char *path, size_t limit, struct buffer *contents,
                                  struct error *error);
/* For a file of the kernel's whose first line is a decimal number. */
uint64_t file_read_number(const char *path, uint64_t otherwise);

/* After a crash at any moment, `path` has either its old contents or the new ones. */
MUST_CHECK bool file_replace(const char *path, struct slice contents, mode_t mode,
                             struct error *error);

/* Makes a folder and its missing parents, with mode 0700. */
MUST_CHECK bool folder_make(const char *path, struct error *error);

/*
 * These take an open folder, which may be -1, and close it. "." and ".." are left out. They fail,
 * with errno set, if the folder cannot be read. The first also stops and fails when `visit` does.
 */
struct dirent;
MUST_CHECK bool folder_each(int folder,
                            bool (*visit)(void *context, int folder, const struct dirent *entry),
                            void *context);
/* Adds each name, behind `prefix`. */
MUST_CHECK bool folder_list(int folder, const char *prefix, struct words *names);

/* Each gives a file in memory, or -1: an empty one, or one that is filled and sealed. */
MUST_CHECK int memory_file_empty(const char *name, struct error *error);
MUST_CHECK int memory_file(const char *name, struct slice contents, struct error *error);
/* Fills and seals an empty one. This is how a forked job hands a result back. */
MUST_CHECK bool write_and_seal(int descriptor, const struct buffer *contents, struct error *error);

bool same_file(const struct stat *a, const struct stat *b);
