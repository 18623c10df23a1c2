/*
 * The command's seccomp filter. The command may be any program, so unlike the roles' filters this
 * one closes only what reaches past namespaces: the terminal's input, the caller's keyrings, and
 * socket families such as vsock.
 */
#pragma once

#include "lib/base/error.h"

/* Binds this process and all that it starts. */
MUST_CHECK bool filter_load(struct error *error);
