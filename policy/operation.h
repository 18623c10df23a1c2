/*
 * Rules on what a request does. An inspector (filter/operation.h) reads operations out of a body,
 * such as "push refs/heads/x" or "tool search". The keys git, mcp, server_tools and ssh list
 * services, and give each its rules about those. No I/O, and safe from any thread.
 */
#pragma once

#include "policy/decision.h"
#include "policy/rule_index.h"

#define SERVICE_LIMIT 256
#define OPERATION_NAME_LIMIT 1000

enum protocol {
    PROTOCOL_NONE,
    PROTOCOL_GIT,
    PROTOCOL_MCP,
    PROTOCOL_MODEL,
    PROTOCOL_SSH,
    PROTOCOL_COUNT,
};

enum operation_kind {
    OPERATION_PUSH,
    OPERATION_DELETE,
    OPERATION_PUSH_OPTION,
    OPERATION_LFS, /* it has no list, and follows from the rules on pushes */
    OPERATION_TOOL,
    OPERATION_RESOURCE,
    OPERATION_PROMPT,
    OPERATION_SERVER_TOOL,
    OPERATION_COMMAND, /* its segments are its words */
    OPERATION_SESSION, /* shell, sftp, or a terminal for a command */
    /* These are named in the log and in approvals, but have no rules here. */
    OPERATION_ALLOWED_URL, /* a server tool that needs no rule, since its URLs are allowed */
    OPERATION_METHOD,
    OPERATION_MUTATION,
    OPERATION_GRAPHQL,
    OPERATION_FORWARD, /* over SSH; it is always refused */
    OPERATION_SIGN,    /* of a commit or a tag; no rule judges it */
    OPERATION_KIND_COUNT,
};

extern const struct operation_terms {
    const char *word; /* that comes before the name in an operation's text */
    enum protocol protocol;
    bool has_segments; /* in a pattern, * then stays between two slashes, and ** does not */
} operation_terms[OPERATION_KIND_COUNT];

/* The policy's key that lists a protocol's services. */
extern const char *const protocol_keys[PROTOCOL_COUNT];

struct operation {
    enum operation_kind kind;
    struct slice name;
    bool is_own;      /* of a push: it creates the ref, or an earlier push through keyhole did */
    bool is_harmless; /* of a server tool: see policy/server_tool.h */
};

struct operation_rule {
    enum operation_kind kind;
    enum effect effect;
    bool needs_own;       /* it covers only operations with `is_own` */
    struct slice pattern; /* from operation_spell() */
    struct slice text;    /* for the log, such as "tool get_* at mcp.example.com/mcp" */
    struct operation_rule *next;
};

/* A repository, an MCP endpoint, a model API or an account on an SSH server. */
struct service {
    enum protocol protocol;
    struct slice text; /* its key, in canonical form */
    /* Its URLs, twice. Rules that refuse apply broadly, and those that permit apply strictly. */
    struct rule_index broad;  /* in the form of deny rules */
    struct rule_index strict; /* in the form of allow rules */
    struct operation_rule *rules;
    struct service *next;
};

static inline bool operation_names_ref(enum operation_kind kind)
{
    return kind == OPERATION_PUSH || kind == OPERATION_DELETE;
}

/* Whether rules can be about this name: it is UTF-8 of a bounded length, with no control byte. */
bool operation_name_is_valid(struct slice name);
/* Adds a valid name in the form that wildcards_match() takes, as a pattern or as a path. */
void operation_spell(enum operation_kind kind, struct slice name, bool is_pattern,
                     struct buffer *output);
/* Adds its text: the kind's word, a space and the name. */
void operation_write(struct operation operation, struct buffer *output);
/* The reverse. The name points into `text`. */
MUST_CHECK bool operation_parse(struct slice text, struct operation *operation);

/*
 * Whether the policy lists a service of this protocol on this host. Servers have aliases for their
 * paths, so the protocol's operations then need a rule at every path and port of the host.
 */
bool services_on_host(const struct policy *policy, enum protocol protocol,
                      const struct destination *destination);
size_t services_count(const struct policy *policy, enum protocol protocol,
                      const struct destination *destination);
/* Whether any of those has a deny or an ask rule. */
bool services_restrict(const struct policy *policy, enum protocol protocol,
                       const struct destination *destination);

/* A service that some server may read a request as being for. */
struct service_match {
    const struct operation_rule *rules;
    bool is_sure; /* every server would */
    struct service_match *next;
};

/*
 * Null if there is none. This reads the whole URL, so keep it for all of a request's operations. A
 * request in a tunnel is git's over SSH, and matches whatever a service's scheme and port are.
 */
const struct service_match *services_match(const struct policy *policy, enum protocol protocol,
                                           struct request request, struct arena *arena);

/*
 * Deny beats ask, which beats allow. What no rule names is REFUSAL_DENIED with no rule. The
 * decision says nothing about secrets.
 */
struct decision operation_decide_at(const struct service_match *match, struct operation operation);
/* Both steps, for a single operation. */
struct decision operation_decide(const struct policy *policy, const struct request *request,
                                 struct operation operation);

/* Whether two policies say the same about operations at this host. */
bool services_are_same(const struct policy *earlier, const struct policy *later,
                       const struct destination *destination);
