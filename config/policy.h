/*
 * A policy: what the file and the flags say, checked and indexed. Parsing does no I/O, so the
 * confined roles each parse their own copy from the same source. A parsed policy never changes, and
 * threads may share it.
 */
#pragma once

#include "config/address.h"
#include "config/position.h"
#include "lib/base/arena.h"

#define POLICY_SECRET_LIMIT 64
#define POLICY_SEED_SIZE 32

/* All that a policy is made from. policy_parse() copies what it keeps. */
struct policy_source {
    struct slice name;         /* the file's name without folder and extension, or "default" */
    struct slice file;         /* for messages */
    struct slice text;         /* empty without a file */
    struct slice folder;       /* absolute; relative paths start here */
    struct slice home;         /* for ~/ */
    const struct slice *allow; /* rules from --allow */
    size_t allow_count;
    uint8_t seed[POLICY_SEED_SIZE]; /* the installation's; default placeholders derive from it */
};

/* Bit N stands for policy->secrets[N]. */
typedef uint64_t secret_set;

enum place_kind {
    PLACE_HEADER,
};

/* Where in a request a placeholder is swapped. */
struct place {
    enum place_kind kind;
    struct slice name;
};

/* What the policy says about a secret. The value is never here. */
struct secret {
    struct slice name;
    struct slice placeholder;
    const char *file;           /* absolute */
    const struct place *places; /* the credential headers, unless `in` names others */
    size_t place_count;
    bool exclusive;
    bool wildcard;
    struct position position;
};

/* A file or folder of the host that `run` shows in the sandbox. */
struct share {
    const char *path;
    bool writable;
};

/* In milliseconds. */
struct timeouts {
    uint32_t connect; /* to resolve, connect and shake hands with an origin */
    uint32_t head;    /* for a client to shake hands, or to send a head that it has begun */
    uint32_t reply;   /* of silence in both directions during an exchange */
    uint32_t idle;    /* between exchanges, for client and pooled connections */
};

struct policy {
    struct slice name;
    const struct secret *secrets;
    size_t secret_count;
    const struct endpoint *dns; /* none means resolv.conf */
    size_t dns_count;
    const char *ca_file; /* absolute, or null */
    struct timeouts timeouts;
    const struct share *shares; /* with absolute paths */
    size_t share_count;
    const uint16_t *ports; /* all that allowing rules name or imply: ascending, each once */
    size_t port_count;
    size_t allow_count; /* of rules, with those of secrets and flags */
    size_t deny_count;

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
