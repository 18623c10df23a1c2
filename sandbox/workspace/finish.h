/* The end of a run: its last files and its commits go to the host, and the rest is held. */
#pragma once

#include "sandbox/workspace/storage.h"
#include "sandbox/workspace/sync.h"

/* In the storage: the bindings under which the held and applied key files were masked. */
#define BINDINGS_FILE "/bindings"

/* In a held set: the ID of the last run that added to it, or of the checkpoint from `apply`. */
#define LAST_RUN_FILE "/run"
/* In a run's folder. `keyhole run` locks this; the process that finishes it locks the folder. */
#define ALIVE_FILE "/alive"

/* Opens the records and the checkpoint of a run. They stay open until the process ends. */
MUST_CHECK bool finish_open(const struct storage *storage, struct plan *plan, struct words *notes,
                            struct sync *sync, struct error *error);

/*
 * Tells the user what changed, and removes the run's folder. If it fails, the folder stays for
 * another try. It may be killed and called again, and it reads keys.
 */
MUST_CHECK bool finish_run(const struct storage *storage, struct sync *sync, struct error *error);

/*
 * Finishes the runs whose processes were killed, and waits for those that are ending. Gives how
 * many are still going. Call it in a short-lived process, from a user namespace of its own.
 */
size_t finish_abandoned(const struct storage *storage);
