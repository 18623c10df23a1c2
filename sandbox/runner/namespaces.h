/* Namespaces of one's own, without root. */
#pragma once

#include "lib/base/error.h"

/*
 * Moves this process, which has one thread, into a new user namespace, as itself, and into a new
 * one of another kind: CLONE_NEWNET or CLONE_NEWNS.
 */
MUST_CHECK bool namespaces_enter(int kind, struct error *error);
