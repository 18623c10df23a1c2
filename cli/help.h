/*
 * A command's --help is the one list of its subcommands and flags. Suggestions read it here, and
 * manual/ makes the man page and the completions from it, so it has this form:
 *
 *     usage: keyhole COMMAND [SUBCOMMAND] ...
 *            keyhole COMMAND [SUBCOMMAND] ...
 *
 *     Paragraphs.
 *
 *       --flag VALUE         what it does
 *
 *     examples:
 *       keyhole COMMAND ...
 */
#pragma once

#include "lib/base/slice.h"

/* Each gives what `written` was meant to be: empty if it is right, or if nothing is near. */
struct slice help_suggest_flag(const char *help, struct slice written);
struct slice help_suggest_subcommand(const char *help, struct slice written);
