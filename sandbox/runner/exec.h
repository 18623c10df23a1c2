/*
 * The sandbox's end of `keyhole exec`. The shim forks a monitor for each, which so inherits all of
 * its confinement. The monitor leads a session of its own, starts the command as that session's one
 * job, and talks to `keyhole exec` on a channel that no command has:
 *
 *     keyhole exec                     monitor
 *     NOTE_OPEN_TERMINAL, if wanted ─▶
 *                                   ◀─ NOTE_TERMINAL
 *     NOTE_STREAM, for the others   ─▶
 *     NOTE_START                    ─▶
 *     NOTE_SIGNAL, at any time      ─▶
 *                                   ◀─ NOTE_EXEC_FAILED, NOTE_STOPPED, and at last NOTE_EXITED
 *
 * If the channel ends first, the job gets SIGHUP.
 */
#pragma once

#include "sandbox/runner/launch.h"

/*
 * In the shim. `first` is the run's own launch, to whose environment the new one's is added. A
 * failure is reported on the channel, which stays the caller's.
 */
void exec_start(int channel, struct launch *first);
