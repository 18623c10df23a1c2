/* Where the user's things are. Paths are absolute, and the caller frees them. */
#pragma once

#include "config/policy.h"

MUST_CHECK char *home_folder(struct error *error);
/* The policy that is read without -c, whether or not it exists. */
MUST_CHECK char *default_policy_path(struct error *error);

/* The state folder, made on first use. One that another user owns is an error. */
MUST_CHECK char *state_folder(struct error *error);
/* Where the control sockets are. Its parent, the state folder or KEYHOLE_RUNTIME_DIR, is made. */
MUST_CHECK char *control_folder_path(struct error *error);
/* The installation's random seed for placeholders, made on first use. */
MUST_CHECK bool state_read_seed(const char *state, uint8_t seed[POLICY_SEED_SIZE],
                                struct error *error);
