/*
 * The command's seccomp filter. The command may be any program, so unlike the child processes'
 * filters this one closes only what reaches past namespaces: the terminal's input, the caller's
 * keyrings and process group, and socket families such as vsock.
 */
#pragma once

#include "lib/base/error.h"

/* Binds this process and all that it starts. */
MUST_CHECK bool filter_load(struct error *error);
/* A second filter, under which kill(0) can send nothing but SIGTSTP. See group.h. */
MUST_CHECK bool filter_load_for_shared_group(struct error *error);
