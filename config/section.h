/* What the readers of a policy's sections share. Each section has a file of its own. */
#pragma once

#include "config/node.h"
#include "config/policy.h"
#include "config/rule_text.h"
#include "policy/rule_index.h"

/* The context of each section's reader. */
struct policy_draft {
    struct policy *policy;
    const struct policy_source *source;
    struct secret *secrets; /* policy->secrets, with room for POLICY_SECRET_LIMIT */
    /* In github-write: paths ignore case, --push applies, and only the token's rules allow. */
    bool is_for_github;
};

node_reader section_read_allow;
node_reader section_read_capture;
node_reader section_read_git;
node_reader section_read_graphql_mutations;
node_reader section_read_graphql_read_only;
node_reader section_read_host_ports;
node_reader section_read_limits;
node_reader section_read_mcp;
node_reader section_read_presets;
node_reader section_read_publish;
node_reader section_read_sandbox;
node_reader section_read_secrets;
node_reader section_read_server_tools;
node_reader section_read_ssh;
node_reader section_read_upstream;

/* For allow, deny and ask. Its context is a `struct rule_list`. */
node_reader section_read_rules;
struct rule_list {
    struct policy_draft *draft;
    enum effect effect;
};

/* Parses a rule and adds it to the policy. */
MUST_CHECK struct rule *draft_add_rule(struct policy_draft *draft, struct slice text,
                                       enum effect effect, struct position position,
                                       struct error *error);

/* One of the user's allow rules. One that names a secret is added by the second function. */
MUST_CHECK bool draft_allow(struct policy_draft *draft, struct slice text, struct position position,
                            struct error *error);
MUST_CHECK bool draft_add_bindings(struct policy_draft *draft, struct error *error);

/*
 * Once all rules are in: fails if a tunnel would carry traffic past a secret or a method or path
 * rule, and numbers the tcp:// hosts.
 */
MUST_CHECK bool draft_check_tunnels(struct policy_draft *draft, struct error *error);

/* Once all secrets are in: adds the built-in captures if there are any, and checks the others. */
MUST_CHECK bool draft_finish_captures(struct policy_draft *draft, struct error *error);
/* Whether it is neither built in nor in a preset that is. */
bool capture_is_users(const struct capture *capture);
/* A rule that takes a secret or a captured credential to such a host, or null. */
const struct rule *policy_find_binding(const struct policy *policy,
                                       const struct host_pattern *host);

/* Reads a file's name, and makes it absolute. */
MUST_CHECK bool draft_read_path(struct policy_draft *draft, const struct node *node,
                                const char **path, struct error *error);

/* Both slices last as long as the policy. A later value replaces an earlier one. */
void variables_set(struct variable **variables, size_t *count, struct slice name,
                   struct slice value);
void draft_set_variable(struct policy_draft *draft, struct slice name, struct slice value);
