/*
 * What the github-write preset needs beyond rules: its repositories, and which of them a request
 * is about. GitHub's names ignore case. No I/O.
 */
#pragma once

#include "policy/decision.h"

#define GITHUB_HOST "github.com"
#define GITHUB_API_HOST "api.github.com"
#define GITHUB_NAME_LIMIT 100 /* of an owner, and of a repository */

struct github_policy {
    struct slice *repositories; /* each is OWNER/REPO, where REPO may be a star */
    size_t repository_count;
    struct slice placeholder; /* of its token, for keyhole's own queries */
    bool permits_mutations;   /* false if the token has a `to` of the user's */
    bool takes_push_flag;     /* false under `serve` */
    /* The working folder's repository, and the ref that was checked out there. Or both empty. */
    struct slice origin;
    struct slice checkout;
};

/* Whether this is OWNER/REPO, with no wildcard. It is then safe in a rule, in YAML and in JSON. */
bool github_is_repository(struct slice text);
/* Whether github-write has a say about git at this server, over HTTPS or SSH. */
bool github_applies(const struct policy *policy, const struct destination *destination);
/* Whether `repository` is one of the policy's. Takes a null `github`. */
bool github_covers(const struct github_policy *github, struct slice repository);
/* The OWNER/REPO in the path of a request to GitHub, or in the URL of a git remote. Or empty. */
struct slice github_repository_of_request(const struct request *request);
struct slice github_repository_of_remote(struct slice url);

/* Whether a push to this ref, in the request's repository, is one to `checkout`. */
bool github_is_checkout(const struct policy *policy, const struct request *request,
                        struct slice ref);
