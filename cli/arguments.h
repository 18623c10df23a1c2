/*
 * Reads a command's flags: `--name VALUE`, `--name=VALUE` and `-c VALUE`, never abbreviated.
 *
 *     while (arguments_next(&arguments)) {
 *         if (arguments_value(&arguments, "--audit", &path) || policy_options_take(...))
 *             continue;
 *         arguments_reject(&arguments);
 *     }
 *
 * Bad usage is reported and ends the process with `usage_status`. So does --help, with status 0.
 * The report suggests a spelling for a mistyped flag or subcommand, from those that `help` names.
 *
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

#include <stdint.h>

#include "lib/base/error.h"

/* Set the first four. */
struct arguments {
    int count;
    char **items;     /* items[0] is the command's name */
    const char *help; /* the text of --help, in the form above */
    int usage_status;

    int next;            /* once the flags have ended: the index of the first operand */
    const char *current; /* the flag being read */
};

/* Moves to the next flag. False at the end, at an operand, or after `--`. */
bool arguments_next(struct arguments *arguments);

/* The next operand, or null at the end or if a flag comes first. */
const char *arguments_operand(struct arguments *arguments);

/* Each is false if the current flag is another one. */
bool arguments_switch(struct arguments *arguments, const char *name, bool *value);
bool arguments_value(struct arguments *arguments, const char *name, const char **value);
/* The same for a flag that may be given once. `*value` starts as null. `advice` may be "". */
bool arguments_once(struct arguments *arguments, const char *name, const char **value,
                    const char *advice);
bool arguments_number(struct arguments *arguments, const char *name, unsigned minimum,
                      unsigned maximum, unsigned *value);

/* For a flag that nothing took. */
_Noreturn void arguments_reject(const struct arguments *arguments);
_Noreturn void arguments_fail(const struct arguments *arguments, const char *format, ...)
    PRINTF_LIKE(2, 3);
/* For commands that take no operands. */
void arguments_end(const struct arguments *arguments);
