/*
 * The executables of keyhole's child processes, in ../libexec/keyhole from the folder of the
 * running program. They stay open, so a child that is restarted after an upgrade is still of the
 * supervisor's version.
 */
#pragma once

#include "lib/base/process.h"
#include "lib/base/words.h"

/* For `run --via`, before the next: the connector is keyhole-via. */
void executables_choose_via(void);
/* Call it once, before the others. */
MUST_CHECK bool executables_open(struct error *error);

/* Adds the files that they are loaded from, which no sandbox may change. */
void executables_list_files(struct words *files);

/* Sets the program and the environment of a plan whose first argument is an executable's name. */
void executables_fill_plan(struct process_plan *plan);
