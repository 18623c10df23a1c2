/* The memory budget of a service that was given no --memory. */
#pragma once

#include <stddef.h>

#define MEMORY_LEAST ((size_t)16 << 20)
#define MEMORY_USUAL ((size_t)512 << 20)

/*
 * MEMORY_USUAL, or half of the lowest limit on this process's cgroup and those above it, since the
 * kernel's socket buffers count there too. `membership` is /proc/self/cgroup, and `mount` is
 * /sys/fs/cgroup. What cannot be read sets no limit.
 */
size_t memory_default(const char *membership, const char *mount);
