/*
 * The process behind one published port, a confined fork of `keyhole run`. It listens on the host's
 * loopback and then moves into the sandbox's network, so that it can dial only what the command
 * can. It stays outside the sandbox's other namespaces, where the command cannot see or signal it.
 */
#pragma once

#include "policy/policy.h"

/*
 * For a new fork. `network` is any socket of the sandbox's. It sends NOTE_RELAY_READY or
 * NOTE_FAILED down `channel`, and once that ends, delivers what the server has sent and exits.
 */
_Noreturn void port_relay_run(struct port_mapping mapping, int network, int channel);
