/* A child process cannot open /etc/resolv.conf again, so the supervisor sends it when it changes.
 */
#pragma once

#include "worker/child_process.h"

/* Gives the text in the file to every worker's resolver. Takes the descriptor. */
void resolvers_update(struct child_process *process, int descriptor);
