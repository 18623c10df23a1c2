/* What the readers of one secret's keys share. */
#pragma once

#include "config/section.h"

/* The secret that is being read, which is draft->secrets[policy->secret_count]. */
struct secret_draft {
    struct policy_draft *draft;
    struct secret *secret;
    struct slice *users;
    bool has_places;
    struct aws_scope *aws;
    const struct node *to;
    bool has_source;
    bool signs_commits;
    const struct node *for_command; /* a key that means nothing without a command */
};

/* Null if the policy has none of that name. */
struct secret *draft_find_secret(const struct policy_draft *draft, struct slice name);
/* Adds a secret from the store, as yet with no rules. `in` may be null. */
MUST_CHECK struct secret *draft_add_stored_secret(struct policy_draft *draft,
                                                  const struct node *name, const struct node *in,
                                                  struct error *error);
/* Reads `to` as more rules for one of the policy's secrets. */
MUST_CHECK bool draft_bind_secret(struct policy_draft *draft, struct secret *secret,
                                  const struct node *to, struct error *error);
/* Adds a rule that is fit for a `to`, as yet bound to nothing. */
MUST_CHECK struct rule *draft_add_binding(struct policy_draft *draft, const struct node *node,
                                          bool permits_wildcard, struct error *error);
MUST_CHECK bool places_read(struct arena *arena, const struct node *node, bool is_in_reply,
                            const struct place **places, size_t *count, struct error *error);
/* Once the presets are applied: whether each secret may go somewhere. */
MUST_CHECK bool draft_check_bindings(const struct policy_draft *draft, struct error *error);
/* Once all other secrets are read, makes upstream.proxy_login one more, to be loaded as they are.
 */
MUST_CHECK bool draft_add_proxy_login(struct policy_draft *draft, struct error *error);

node_reader secret_read_in;
node_reader secret_read_users;
node_reader secret_read_file;
node_reader secret_read_store;
node_reader secret_read_command;
node_reader secret_read_agent;
node_reader secret_read_env;
node_reader secret_read_ttl;
node_reader secret_read_token;
node_reader secret_read_aws;
MUST_CHECK bool secret_finish_source(struct secret_draft *entry, struct error *error);

/* Reads "oauth", "github_app" or "google" into the secret's `token` and its `extra_` members. */
MUST_CHECK bool token_recipe_read(struct policy_draft *draft, const struct node *node,
                                  struct secret *secret, struct error *error);
