/*
 * Keeps a process's last descriptors from its traffic. A child process needs them for what the
 * supervisor sends (secrets, policies, a new wire) and for DNS. The kernel gives out the lowest
 * free number, so nothing has to be counted: traffic may not keep a high one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Once, before there are threads. Until then nothing is spare. */
void descriptors_keep_spare(size_t limit);

/* Each gives back a new descriptor, or -1 as it came, or closes it and fails with EMFILE. */
int descriptor_unless_spare(int descriptor);
/* For a client, which may have half of the spare ones, so that it can be told of the shortage. */
int descriptor_unless_last(int descriptor);

/* A non-blocking pipe. On failure both are -1. */
bool pipe_unless_spare(int ends[2]);
