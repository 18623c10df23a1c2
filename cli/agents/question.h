/* Questions with a one-line answer, on standard error and standard input. */
#pragma once

#include "lib/base/error.h"

/* Whether both are the terminal, and this job has it. */
bool question_can_ask(void);

/*
 * Asks until the answer is one of `choices`, which are y for "yes", n for "no" and o for "only".
 * Enter alone picks the capital. Gives it in lower case, or 0 at the end of the input.
 */
char question_ask(const char *question, const char *choices);
