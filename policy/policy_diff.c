/*
 * Compares what two policies do to a request beyond deciding on it. A request that has begun cannot
 * be checked again, since its fields and body have gone. No I/O.
 */
#include "policy/capture.h"
#include "policy/git_request.h"
#include "policy/github.h"
#include "policy/graphql_policy.h"
#include "policy/operation.h"
#include "policy/session_target.h"

const struct secret *policy_diff_find_secret(const struct policy *policy, secret_set secrets,
                                             struct slice name)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        if ((secrets >> i & 1) && slice_equal(policy->secrets[i].name, name))
            return &policy->secrets[i];
    }
    return NULL;
}

static bool has_same_places(const struct secret *a, const struct secret *b)
{
    bool same = a->place_count == b->place_count;
    for (size_t i = 0; same && i < a->place_count; i++)
        same = a->places[i].kind == b->places[i].kind &&
               a->places[i].segment == b->places[i].segment &&
               slice_equal(a->places[i].name, b->places[i].name);
    return same;
}

static bool holds_all(const char *const *list, const char *const *wanted)
{
    for (; *wanted; wanted++) {
        const char *const *item = list;
        while (*item && strcmp(*item, *wanted) != 0)
            item++;
        if (!*item)
            return false;
    }
    return true;
}

static bool keeps_scope(const struct aws_scope *earlier, const struct aws_scope *later)
{
    if (!earlier || !later)
        return earlier == later;
    return holds_all(later->services, earlier->services) &&
           holds_all(later->regions, earlier->regions);
}

/* Each secret that is bound to a host is scrubbed from its replies, whether it is used or not. */
static bool adds_secret_checks(const struct policy *earlier, const struct policy *later,
                               const struct request *request)
{
    secret_set was_bound = policy_decide(earlier, request).bound;
    secret_set bound = policy_decide(later, request).bound;
    if (bound & ~was_bound & CAPTURED_SECRET)
        return true;
    for (bound = policy_own_secrets(later, bound); bound; bound &= bound - 1) {
        const struct secret *secret = &later->secrets[__builtin_ctzll(bound)];
        const struct secret *before = policy_diff_find_secret(earlier, was_bound, secret->name);
        if (!before || (secret->exclusive && !before->exclusive) ||
            !has_same_places(before, secret) || !keeps_scope(before->aws, secret->aws))
            return true;
    }
    return false;
}

static bool adds_captures(const struct policy *earlier, const struct policy *later,
                          const struct request *request)
{
    for (size_t i = 0; i < later->capture_count; i++) {
        const struct capture *capture = later->captures[i];
        const struct capture *before = capture_find(earlier, capture->key);
        if (!capture->is_built_in && capture_match(capture, request) &&
            !(before && capture_match(before, request)))
            return true;
    }
    return false;
}

static bool keeps_mutations(const struct policy *earlier, const struct policy *later,
                            const struct destination *destination)
{
    const struct slice *before = NULL;
    const struct slice *after = NULL;
    size_t count = graphql_policy_mutations(later, destination, &after);
    for (size_t i = graphql_policy_mutations(earlier, destination, &before); i-- > 0;) {
        size_t j = 0;
        while (j < count && !slice_equal(after[j], before[i]))
            j++;
        if (j == count)
            return false;
    }
    return true;
}

static bool keeps_repositories(const struct github_policy *earlier,
                               const struct github_policy *later,
                               const struct destination *destination)
{
    if (!earlier || !earlier->permits_mutations ||
        !slice_is(destination_host(destination), GITHUB_API_HOST))
        return true;
    bool keeps = later && later->permits_mutations;
    for (size_t i = 0; keeps && i < earlier->repository_count; i++)
        keeps = github_covers(later, earlier->repositories[i]);
    return keeps;
}

static bool adds_graphql_checks(const struct policy *earlier, const struct policy *later,
                                const struct request *request)
{
    enum refusal match = graphql_policy_match(later, request).refusal;
    return match != REFUSAL_NOT_ALLOWED &&
           (match != graphql_policy_match(earlier, request).refusal ||
            !keeps_mutations(earlier, later, request->destination) ||
            !keeps_repositories(earlier->github, later->github, request->destination));
}

/* In a tunnel, only a command over SSH has a method. */
static bool adds_ssh_checks(const struct policy *earlier, const struct policy *later,
                            const struct request *request)
{
    struct destination web = git_web_destination(request->destination);
    return request->method.length && !(services_are_same(earlier, later, request->destination) &&
                                       services_are_same(earlier, later, &web));
}

bool policy_diff_adds_checks(const struct policy *earlier, const struct policy *later,
                             const struct request *request)
{
    if (scheme_is_tunnel(request->destination->scheme))
        return !session_target_at(earlier->targets, request->destination) !=
                   !session_target_at(later->targets, request->destination) ||
               adds_ssh_checks(earlier, later, request);
    return adds_secret_checks(earlier, later, request) || adds_captures(earlier, later, request) ||
           adds_graphql_checks(earlier, later, request) ||
           !services_are_same(earlier, later, request->destination);
}
