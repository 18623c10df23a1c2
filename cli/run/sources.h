/*
 * What the policy of a running sandbox was made from. `keyhole allow` compiles this again with more
 * rules and reads no policy file, so it applies no edit that the user has yet to reload.
 */
#pragma once

#include "supervisor/policy_loader.h"

struct sources {
    /* Neither has a policy or owns its text. */
    struct loaded_policy in_force;
    struct loaded_policy proposed;
    /* These last until the end, as a retired policy may still point into them. */
    struct arena *arenas;
    size_t arena_count;
};

/* `first` outlives them. */
void sources_begin(struct sources *sources, const struct loaded_policy *first);

/* Each proposes a policy. Whether or not it succeeds, free `loaded`. */
MUST_CHECK bool sources_add_rules(struct sources *sources, const struct words *rules,
                                  struct loaded_policy *loaded, struct error *error);
/* The rules that were added stay. */
MUST_CHECK bool sources_read_again(struct sources *sources, struct policy_options options,
                                   struct loaded_policy *loaded, struct error *error);

/* The policy that was proposed last is in force. */
void sources_adopt(struct sources *sources);
void sources_free(struct sources *sources);
