/* The files of cgroup v2. A `folder` is a cgroup's absolute path. */
#pragma once

#include <stdint.h>

#include "lib/base/words.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* This process's cgroup, for the caller to free; or null, if there is no cgroup v2. */
MUST_CHECK char *cgroup_find_own(struct error *error);
/* On failure errno says why. */
MUST_CHECK bool cgroup_write(const char *folder, const char *file, const char *text,
                             struct error *error);
/* Adds the words of a file, or none if it cannot be read. */
void cgroup_read(const char *folder, const char *file, struct words *words);
/* The number after `key` in a file such as memory.events, or 0. */
uint64_t cgroup_read_count(const char *folder, const char *file, const char *key);
