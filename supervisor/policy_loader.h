/*
 * Reads a policy's file and compiles it. This is not in config/ because a preset depends on which
 * secrets are in the store.
 */
#pragma once

#include "config/policy.h"
#include "lib/base/buffer.h"
#include "lib/base/words.h"
#include "sandbox/workspace/git/checkout.h"

/* Where a policy comes from. {0} is the default file alone. */
struct policy_options {
    const char *files[POLICY_LAYER_LIMIT]; /* in the order given */
    size_t file_count;
    struct words found; /* owns `files` if they are the default and the working folder's policy */
    const char *folder; /* see policy_folder.h; only some commands take it */
    struct slice *allow;
    size_t allow_count;
    struct slice *presets;
    size_t preset_count;
    struct slice *pushes;
    size_t push_count;
    bool is_learning;                     /* set by `run` alone */
    enum unknown unknown;                 /* the same */
    const struct service_source *service; /* the same; or null */
    struct slice login_policy;            /* set by `login` alone */
    struct checkout *checkout; /* read when a preset first needs it; null under `serve` */
};

struct loaded_policy {
    struct policy_source source; /* what came from flags points into the options */
    struct policy *policy;
    const char *path; /* of the first file: absolute, or null if none was read */
    struct arena arena;
};

/* The policies that one instance serves, with different names. The first is the default. */
struct policy_set {
    struct loaded_policy *each;
    size_t count;
};

/* Refuses a pipe: reading it again would block, or give an empty policy with no deny rules. */
MUST_CHECK bool policy_options_check_rereadable(const struct policy_options *options,
                                                struct error *error);

/*
 * `seed` is from state_read_seed(), or null where placeholders do not matter. Whether or not this
 * succeeds, free `loaded`.
 */
MUST_CHECK bool policy_load(const struct policy_options *options, const uint8_t *seed,
                            struct loaded_policy *loaded, struct error *error);
void loaded_policy_free(struct loaded_policy *loaded);

/* Adds the paths of the user's own presets that the policy uses. */
void policy_list_preset_files(const struct policy *policy, struct words *files);

/* Adds an empty one, to load into. */
struct loaded_policy *policy_set_grow(struct policy_set *set);
void policy_set_free(struct policy_set *set);

bool policies_have_same_dns(const struct policy *a, const struct policy *b);

/* Adds the contents of upstream.ca_file, if the policy has one. */
MUST_CHECK bool policy_read_ca_file(const struct policy *policy, struct buffer *roots,
                                    struct error *error);
