/* What the readers of a preset's keys share. */
#pragma once

#include "config/preset.h"

/* `draft` comes first, so this also serves as the context of a policy section's reader. */
struct preset_draft {
    struct policy_draft draft;
    struct preset_use *use;
    struct slice placeholder; /* of its secret, within "credential" */
};

node_reader preset_read_credential;
node_reader preset_read_variables;
node_reader preset_read_files;

/* A copy of `text` in `arena`, with each `token` replaced. */
struct slice preset_fill_in(struct arena *arena, struct slice text, const char *token,
                            struct slice value);
