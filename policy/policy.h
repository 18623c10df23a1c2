/*
 * A compiled policy: what the file and the flags say, checked and indexed. config/policy.h makes
 * one from text, and ipc/policy_file.h carries it to the child processes. It never changes
 * afterwards, so threads may share it.
 *
 * A child process gets only the members that ipc/policy_file.c lists. The others are zero there.
 */
#pragma once

#include "lib/base/arena.h"
#include "lib/net/timeouts.h"
#include "lib/url/address.h"

#define POLICY_SECRET_LIMIT 64
#define SECRET_LIMIT ((size_t)16 * 1024) /* of one value, in bytes */
#define POLICY_SEED_SIZE 32
#define SECRET_NAME_LIMIT 128
#define CLIENT_SETTINGS_PATH "/keyhole/settings"

/* Where a part of a policy was written, for errors and warnings. Not in child processes. */
struct position {
    const char *file; /* or a flag's name */
    unsigned line;    /* from 1; 0 for a flag */
    unsigned column;
};

/* Bit N stands for policy->secrets[N]. */
typedef uint64_t secret_set;

enum place_kind {
    PLACE_HEADER,
    PLACE_QUERY,
    PLACE_PATH,
    PLACE_FORM,
    PLACE_JSON,
    PLACE_XML, /* only in a reply */
};

/* Where in a request a placeholder is swapped. */
struct place {
    enum place_kind kind;
    struct slice name; /* for JSON, a pointer (RFC 6901) */
    size_t segment;    /* of the path, from 1 */
};

enum source_kind {
    SOURCE_STORE,
    SOURCE_FILE,
    SOURCE_COMMAND,
    SOURCE_AGENT, /* the user's ssh-agent */
};

/* See policy/session_target.h. */
enum session_protocol {
    SESSION_NONE,
    SESSION_POSTGRES,
    SESSION_SSH,
};

/* What an AWS key may sign for. A null ends each list. */
struct aws_scope {
    const char *const *services;
    const char *const *regions;
};

/* What the policy says about a secret. The value is never here. */
struct secret {
    struct slice name;
    struct slice placeholder;

    enum source_kind source;
    struct slice store_name; /* empty for another source */
    const char *file;        /* absolute; null for another source */
    uint32_t ttl;            /* of a command's answer, in milliseconds */

    /* With a recipe, the source holds a long-lived credential that is traded for tokens. */
    const struct token_recipe *token;
    /* A second credential that the recipe needs: in the store, in a file, or neither. */
    struct slice extra_store_name;
    const char *extra_file;
    const struct aws_scope *aws;

    const struct place *places; /* the credential headers, unless `in` names others */
    size_t place_count;
    const struct slice *users; /* all that may stand beside it in Basic, if there are any */
    size_t user_count;
    enum session_protocol
        protocol; /* with one, it goes to session processes and never the broker */
    bool exclusive;
    bool has_own_rules; /* in `to`; otherwise a preset gives it some */

    /* Not in child processes. */
    const char *const *command;           /* a null ends it; null for another source */
    const char *const *command_variables; /* NAME or NAME=VALUE, the same way; or null */
    const char *agent_key;                /* its fingerprint or comment; empty for the only one */
    uint32_t timeout;                     /* for each helper */
    bool wildcard;
    struct position position;
};

static inline bool secret_has_helper(const struct secret *secret)
{
    return secret->source == SOURCE_COMMAND || secret->token;
}

/* The files that hold its credentials. Returns how many there are. */
static inline size_t secret_list_files(const struct secret *secret, const char *files[2])
{
    size_t count = 0;
    if (secret->file)
        files[count++] = secret->file;
    if (secret->extra_file)
        files[count++] = secret->extra_file;
    return count;
}

/* For a client's environment. */
struct variable {
    struct slice name;
    struct slice value;
};

/* A file or folder of the host that `run` shows in the sandbox. */
struct share {
    const char *path;
    bool writable;
};

/* A port of the sandbox that `run` opens on the host's loopback. */
struct port_mapping {
    uint16_t host_port;
    uint16_t port;
};

/* What `run` lets its command take. 0 is no limit. */
struct resource_limits {
    uint64_t memory; /* in bytes */
    uint64_t processes;
    uint64_t cpu_percent; /* of one CPU */
};

/* From the weakest to the strongest. */
enum isolation {
    ISOLATION_NAMESPACE,
    ISOLATION_GVISOR,
    ISOLATION_VM,
    ISOLATION_COUNT,
};

struct policy {
    struct slice name;
    bool is_learning;    /* see learning.c */
    bool has_host_ports; /* false under `serve`; see host_port.h */
    bool asks_unknown;   /* see learning.c too */
    struct rule_index *index;
    const uint16_t *ports; /* that allow and ask rules name or imply: ascending, each once */
    size_t port_count;
    const struct secret *secrets;
    size_t secret_count;
    const struct endpoint *dns; /* none means resolv.conf */
    size_t dns_count;
    struct timeouts timeouts;
    struct upstream_proxy *upstream_proxy; /* null without upstream.proxy */
    struct graphql_policy *graphql;        /* null without GraphQL keys */
    struct github_policy *github;          /* null unless github-write has a repository */
    struct service *services;              /* see policy/operation.h */
    struct session_target *targets;        /* see policy/session_target.h */
    const struct capture **captures;       /* see policy/capture.h */
    size_t capture_count;
    struct limits *limits; /* null without any */
    /* A preset to suggest for what this policy refuses, as a policy of its own; then the next. */
    struct policy *wider;
    /* What `serve` sends to `run --via`, from config/service.h; empty if it sends nothing. */
    struct slice client_settings;
    struct slice ssh_host_key; /* our own, as PEM, or empty. Not in child processes */
    /* The keys under ssh, as lines of that file. The supervisor adds the user's own files. */
    struct slice known_hosts;
    /* Of all that it was made from, so it also covers the members that child processes lack. */
    uint8_t source_digest[32];

    /* Only in child processes. */
    struct slice roots; /* the contents of `ca_file` */

    /* Not in child processes. */
    const char *ca_file;        /* absolute, or null */
    struct variable *variables; /* the placeholders, and what goes with them */
    size_t variable_count;
    struct variable *files; /* that clients need: a name and the contents */
    size_t file_count;
    const struct share *shares; /* with absolute paths */
    size_t share_count;
    const char *const *hide; /* these two are patterns as written; a null ends each, or is none */
    const char *const *reveal;
    bool is_reviewed;
    enum isolation isolation;
    const struct port_mapping *published;
    size_t published_count;
    struct resource_limits resources;
    size_t allow_count; /* of rules, with those of secrets and flags */
    size_t deny_count;
    size_t ask_count;
    struct preset_use *presets;           /* see config/preset.h */
    struct added_binding *added_bindings; /* see config/section_allow.c */

    struct arena arena;
};

/* Without CAPTURED_SECRET (policy/capture.h), which is none of the policy's secrets. */
static inline secret_set policy_own_secrets(const struct policy *policy, secret_set secrets)
{
    return policy->secret_count < POLICY_SECRET_LIMIT ? secrets & ~(secret_set)0 >> 1 : secrets;
}

/* An empty policy, which allows nothing. */
ALLOCATES struct policy *policy_new(void);
/* Takes null. */
void policy_free(struct policy *policy);

/* Whether this can name an environment variable, and so a secret. */
bool is_environment_name(struct slice name);

/* Authorization, X-Api-Key and the other default places. */
extern const struct place credential_headers[];
extern const size_t credential_header_count;
