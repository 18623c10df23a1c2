/* Where the user's things are. Paths are absolute, and the caller frees them. */
#pragma once

#include "policy/policy.h"

MUST_CHECK char *home_folder(struct error *error);
/* The policy that is read without -c, whether or not it exists. */
MUST_CHECK char *default_policy_path(struct error *error);
/* The folder of the user's own presets, which is beside it. */
MUST_CHECK char *preset_folder_path(struct error *error);

/* The state folder, made on first use. Another user's is an error, unless root's and read-only. */
MUST_CHECK char *state_folder(struct error *error);
/* For what can do without one: `path` is null if there is none. Nothing is made. */
MUST_CHECK bool state_folder_find(char **path, struct error *error);
bool state_is_writable(const char *state);
/* Where the control sockets are. Its parent, the state folder or KEYHOLE_RUNTIME_DIR, is made. */
MUST_CHECK char *control_folder_path(struct error *error);
/* The state folder's seed file, or bare base64. */
MUST_CHECK bool seed_read(const char *path, uint8_t seed[POLICY_SEED_SIZE], struct error *error);
/* The installation's random seed for placeholders, made on first use. */
MUST_CHECK bool state_read_seed(const char *state, uint8_t seed[POLICY_SEED_SIZE],
                                struct error *error);
