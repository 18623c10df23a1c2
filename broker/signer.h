/*
 * The CA at work in the broker. The first worker's thread loads the next one and puts it in force;
 * each worker holds the one that it signs with.
 */
#pragma once

#include "credentials/ca/authority.h"
#include "worker/child_process.h"

/* Starts with `key` at -1. */
struct signer {
    int key; /* until its certificate follows */
    struct authority *staged;
};

/* Takes a CONTROL_AUTHORITY_KEY, _CERTIFICATE or _SWITCH, and may keep the descriptor. */
MUST_CHECK bool signer_configure(struct child_process *process, struct control_message *message,
                                 struct error *error);
/* Gives the staged CA to every worker, before any has a thread. */
void signer_start(struct child_process *process);
/* Once the threads have ended. */
void signer_stop(struct child_process *process);
