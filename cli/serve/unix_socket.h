/* A listening Unix socket, and its file. */
#pragma once

#include <sys/stat.h>

#include "lib/base/error.h"

#define NO_GROUP ((gid_t)-1)

struct socket_file {
    const char *path; /* the caller's */
    bool is_made;
    struct stat made;
};

/*
 * Non-blocking, or -1. Only this user, and `group` unless it is NO_GROUP, can ever connect. It
 * replaces a socket that nobody listens on, and no other file.
 */
MUST_CHECK int unix_socket_listen(struct socket_file *file, gid_t group, struct error *error);

/* Removes the file, unless another has taken its place. Call it before the socket is closed. */
void unix_socket_remove(struct socket_file *file);
