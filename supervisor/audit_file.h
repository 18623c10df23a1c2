/*
 * The file that the audit log goes to. The default one is rotated by size, by whichever of the
 * instances that share it finds it full. A named one is the operator's to rotate.
 *
 * A change of file keeps the descriptor's number, so nothing may be watching it then.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "ipc/audit_record.h"
#include "lib/base/slice.h"

struct audit_file {
    int descriptor;
    char *path; /* null until it is open */
    bool rotates;
    bool is_standard; /* standard output or error, which is never reopened */
    bool is_exposed;  /* set by the owner: a sandbox can change what the path leads to */
    bool is_shared;   /* a standard stream that can block, and whose flags are not ours to change */
    uint64_t changes; /* of file, so far */
    size_t begun;     /* bytes of the next line that this file has already */
};

/* Names a user and a process, for the `by` of an action. */
struct audit_actor audit_actor_of(uid_t uid, pid_t pid);

/* The caller frees it. */
MUST_CHECK char *audit_file_default_path(struct error *error);

/* Opens `path`, or if that is null the default log. Never blocks on a pipe. */
MUST_CHECK bool audit_file_open(struct audit_file *file, const char *path, struct error *error);
/* The same, except that `-`, /dev/stdout and /dev/stderr are the descriptors that we were given. */
MUST_CHECK bool audit_file_open_for_service(struct audit_file *file, const char *path,
                                            struct error *error);
/* Takes {0}. */
void audit_file_close(struct audit_file *file);

/* Goes on with the file that the path names now. On failure, the old one stays. */
MUST_CHECK bool audit_file_reopen(struct audit_file *file, struct error *error);

/*
 * Appends what it can of `lines`, and returns as write(2) does. The next call starts after the
 * `done` bytes of whole lines, so that a change of file never splits a line between two.
 */
ssize_t audit_file_write(struct audit_file *file, struct slice lines, size_t *done);
