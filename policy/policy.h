/*
 * A policy: what the file and the flags say, checked and indexed. Parsing does no I/O, so the
 * confined child processes each parse their own copy from the same source. A parsed policy never
 * changes, and threads may share it.
 */
#pragma once

#include "lib/base/arena.h"
#include "lib/net/timeouts.h"
#include "lib/url/address.h"
#include "policy/position.h"

#define POLICY_FILE_LIMIT ((size_t)16 << 20)
#define POLICY_SECRET_LIMIT 64
#define POLICY_SEED_SIZE 32

/* All that a policy is made from. policy_parse() copies what it keeps. */
struct policy_source {
    struct slice name;         /* the file's name without folder and extension, or "default" */
    struct slice file;         /* for messages */
    struct slice text;         /* empty without a file */
    struct slice folder;       /* absolute; relative paths start here */
    struct slice home;         /* for ~/ */
    struct slice dns;          /* for a file with no upstream.dns: ADDRESS:PORT, space-separated */
    const struct slice *allow; /* rules from --allow */
    size_t allow_count;
    const struct slice *presets; /* NAME or NAME=HOST, from --preset */
    size_t preset_count;
    const struct slice *stored; /* the names of the secrets in the store */
    size_t stored_count;
    uint8_t seed[POLICY_SEED_SIZE]; /* the installation's; default placeholders derive from it */
    bool is_learning;               /* from `run --learn`; no key of the file sets it */
};

/* Bit N stands for policy->secrets[N]. */
typedef uint64_t secret_set;

enum place_kind {
    PLACE_HEADER,
    PLACE_QUERY,
    PLACE_PATH,
    PLACE_FORM,
    PLACE_JSON,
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
    struct slice store_name;              /* empty for another source */
    const char *file;                     /* absolute; null for another source */
    const char *const *command;           /* a null ends it; null for another source */
    const char *const *command_variables; /* NAME or NAME=VALUE, the same way; or null */
    uint32_t ttl;                         /* of a command's answer, in milliseconds */
    uint32_t timeout;                     /* for each helper */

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
    bool exclusive;
    bool wildcard;
    bool has_own_rules; /* in `to`; otherwise a preset gives it some */
    struct position position;
};

static inline bool secret_has_helper(const struct secret *secret)
{
    return secret->source == SOURCE_COMMAND || secret->token;
}

/* By the broker itself, that is. */
static inline bool secret_is_read_from_store(const struct secret *secret)
{
    return secret->source == SOURCE_STORE && !secret->token;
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

struct policy {
    struct slice name;
    bool is_learning; /* see learning.h */
    const struct secret *secrets;
    size_t secret_count;
    struct variable *variables; /* the placeholders, and what goes with them */
    size_t variable_count;
    struct variable *files; /* that clients need: a name and the contents */
    size_t file_count;
    const struct endpoint *dns; /* none means resolv.conf */
    size_t dns_count;
    const char *ca_file; /* absolute, or null */
    struct slice roots;  /* its contents, in a process that got the policy from the supervisor */
    struct timeouts timeouts;
    const struct share *shares; /* with absolute paths */
    size_t share_count;
    const char *const *hide; /* these two are patterns as written; a null ends each, or is none */
    const char *const *reveal;
    bool is_reviewed;
    const uint16_t *ports; /* that allow and ask rules name or imply: ascending, each once */
    size_t port_count;
    size_t allow_count; /* of rules, with those of secrets and flags */
    size_t deny_count;
    size_t ask_count;

    struct preset_use *presets;            /* see preset.h */
    struct upstream_proxy *upstream_proxy; /* null without upstream.proxy */
    struct graphql_policy *graphql;        /* null without GraphQL keys */
    struct limits *limits;                 /* null without any */
    struct rule_index *index;
    struct arena arena;
};

/* A message about the file has the form FILE:LINE:COLUMN: cause; fix. */
MUST_CHECK struct policy *policy_parse(const struct policy_source *source, struct error *error);
/* Takes null. */
void policy_free(struct policy *policy);

/* Authorization, X-Api-Key and the other default places. */
extern const struct place credential_headers[];
extern const size_t credential_header_count;
