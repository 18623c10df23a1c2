/*
 * The folder in which each running instance has a Unix socket, and who may be at the other end.
 *
 * A socket gets its name only once it listens, and no name is used twice. One that refuses a
 * connection therefore belongs to an instance that has died, and anybody may remove it.
 */
#pragma once

#include <sys/socket.h>

#include "lib/base/error.h"

#define CONTROL_SOCKET_SUFFIX ".sock"

struct control_folder {
    char *path;
    int descriptor;
};

/* Makes it on first use. Whether or not this succeeds, close it. */
MUST_CHECK bool control_folder_open(struct control_folder *folder, struct error *error);
void control_folder_close(struct control_folder *folder);

/* A listening socket, or -1. The caller removes `name` from the folder, and frees it. */
MUST_CHECK int control_socket_listen(const struct control_folder *folder, char **name,
                                     struct error *error);

/* A connection to an instance of this user's, or -1. If it has died, errno is ENOENT. */
MUST_CHECK int control_socket_connect(const struct control_folder *folder, const char *name,
                                      struct error *error);

/* Whether a connection that `listener` accepted comes from the operator. `peer` is set anyway. */
MUST_CHECK bool control_socket_admits(int listener, int connection, struct ucred *peer,
                                      struct error *error);
