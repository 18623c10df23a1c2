/*
 * The settings that `serve` sends to `run --via`, and the policy that `run` makes of them. No I/O.
 * docs/formats.md has the format. It has no field for a share, a secret, a command or a host path.
 */
#pragma once

#include "config/section.h"

#define SERVICE_SETTINGS_LIMIT ((size_t)1 << 20)

/* Adds the settings for a policy's clients. `authority` is the certificates to trust, as PEM. */
void service_settings_write(const struct policy *policy, struct slice authority,
                            struct buffer *settings);
/* Empty unless the settings start as they should. */
struct slice service_settings_authority(struct slice settings);

/*
 * If the source has a service, makes it the upstream proxy of every connection, and adds what its
 * settings say. Call it once the user's files are read.
 */
MUST_CHECK bool draft_add_service(struct policy_draft *draft, struct error *error);
