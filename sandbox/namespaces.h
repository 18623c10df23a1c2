/* A network of one's own, without root. */
#pragma once

#include "lib/base/error.h"

/* Moves this process, which has one thread, into new user and network namespaces, as itself. */
MUST_CHECK bool namespaces_enter(struct error *error);
