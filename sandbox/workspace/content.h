/*
 * What is at a path, as far as keyhole carries it from one tree to another: a type, the permission
 * bits, and bytes. Set-user-ID and set-group-ID bits, owners and extended attributes are never
 * carried, and neither are sockets, FIFOs and devices.
 */
#pragma once

#include "sandbox/workspace/tree.h"

#define DIGEST_SIZE 32

struct content {
    struct stat status; /* with a mode of 0 if there is nothing */
    int descriptor;     /* a file's bytes or a link's destination; else -1 */
};

#define NO_CONTENT ((struct content){.descriptor = -1})

static inline mode_t carried_mode(const struct stat *status)
{
    return status->st_mode & (S_IFMT | ACCESSPERMS);
}

static inline bool is_carried(const struct stat *status)
{
    return S_ISREG(status->st_mode) || S_ISDIR(status->st_mode) || S_ISLNK(status->st_mode);
}

/* Whether or not these succeed, close `content`. */
MUST_CHECK bool content_open(int root, const char *path, struct content *content,
                             struct error *error);
/* Gives an open file other bytes, which live in memory. Its mode and time stay. */
MUST_CHECK bool content_set_text(struct content *content, struct slice text, struct error *error);
void content_close(struct content *content);

/* Writes the bytes to an empty file, and hashes them. `to` may be -1, and `digest` null. */
MUST_CHECK bool content_copy(const struct content *content, int to, uint8_t digest[DIGEST_SIZE],
                             struct error *error);
/* Makes a file that has bytes already hold these, writing only the blocks that differ. */
MUST_CHECK bool content_copy_over(const struct content *content, int to, struct error *error);
/* False too if either cannot be read. */
bool content_equal(const struct content *a, const struct content *b);
/* Gives a file the content's mode, and its time too if asked. */
MUST_CHECK bool content_stamp(const struct content *content, int file, bool with_time);
/* Gives the open file a name, which must be free. */
bool link_descriptor(int file, int folder, const char *name);
/* Makes the symbolic link that the content describes. */
bool content_make_link(const struct content *content, int folder, const char *name);

/* The rest write to trees that nobody else writes to, in place of whatever is at the path. */

/* With `may_link`, a file is shared and not copied where that can be done. */
MUST_CHECK bool content_place(const struct content *content, int root, const char *path, int model,
                              bool may_link, struct error *error);
MUST_CHECK bool tree_write(int root, const char *path, struct slice text, struct error *error);
/* Lays a file or a whole folder over `to`, as overlayfs would: whiteouts delete. */
MUST_CHECK bool tree_copy(int from_root, const char *from, int to_root, const char *to,
                          bool may_link, struct error *error);
