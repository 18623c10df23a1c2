/*
 * Where keyhole logs in by itself: the ssh:// and postgres:// rules of secrets. Each also has a
 * tcp:// allow rule, whose tunnels lead to a session process (session/session.h) and never to the
 * server. No I/O.
 */
#pragma once

#include "policy/decision.h"

/* Ends a secret's variable. It is about the way to keyhole, not keyhole's way to the server. */
#define POSTGRES_URL_QUERY SLICE("?sslmode=disable")

#define SSH_DEFAULT_PORT 22
/* No server has this name. A key with `sign_commits` has it as a target, and signs only for git. */
#define GIT_SIGNING_HOST "git-signing.keyhole.invalid"
#define GIT_SIGNING_ACCOUNT "git@" GIT_SIGNING_HOST

static inline bool destination_signs_for_git(const struct destination *destination)
{
    return slice_is(destination_host(destination), GIT_SIGNING_HOST);
}

struct session_target {
    enum session_protocol protocol;
    struct destination destination; /* with SCHEME_TCP */
    struct slice user;
    struct slice database; /* for SSH: the one repository, without .git; or empty */
    struct slice text;     /* canonical, and a C string: it parses back to the same target */
    size_t secret;         /* its index */
    struct session_target *next;
};

/* "ssh" or "postgres". */
const char *session_protocol_name(enum session_protocol protocol);
/* By the scheme of a URL. */
enum session_protocol session_protocol_of(struct slice text);

/* For a text that has such a scheme. No message quotes it, as it may hold a password. */
MUST_CHECK bool session_target_parse(struct slice text, struct arena *arena,
                                     struct session_target *target, struct error *error);
/* Adds the URL. `password` may be empty, and `authority` replaces the target's own unless it is. */
void session_target_write(const struct session_target *target, struct slice password,
                          struct slice authority, struct buffer *output);

/*
 * The first target from `first` on with this host and port, or null. Schemes play no part, and all
 * spellings of localhost are one host. All that it finds in one policy are of one protocol.
 */
const struct session_target *session_target_at(const struct session_target *first,
                                               const struct destination *destination);
/* The same for one with the protocol, host, port, user and database of `like`. */
const struct session_target *session_target_like(const struct session_target *first,
                                                 const struct session_target *like);
/* The first of a secret's, or null. */
const struct session_target *session_target_of(const struct policy *policy, size_t secret);
/* Whether the policy has a target like this one for a secret of this name. */
bool policy_has_target(const struct policy *policy, const struct session_target *like,
                       struct slice secret);

/* Adds what a Postgres secret's variable holds. The last two are as for session_target_write(). */
void session_target_write_variable(const struct policy *policy, const struct session_target *target,
                                   struct slice ticket, struct slice authority,
                                   struct buffer *output);
/* A secret's value is the password, or a postgres:// URL of which only the password counts. */
MUST_CHECK bool postgres_password_of(struct slice value, struct buffer *password);
