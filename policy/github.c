#include "policy/github.h"

#include "policy/git_request.h"

static bool is_name(struct slice name, const char *also)
{
    return name.length && name.length <= GITHUB_NAME_LIMIT && slice_is_alphanumeric(name, also);
}

bool github_is_repository(struct slice text)
{
    struct slice owner;
    struct slice name;
    slice_cut(text, '/', &owner, &name);
    return is_name(owner, "-_") && is_name(name, "-_.") && !slice_is(name, ".") &&
           !slice_is(name, "..") && !slice_ends_with_fold(name, SLICE(".git"));
}

bool github_covers(const struct github_policy *github, struct slice repository)
{
    for (size_t i = 0; github && repository.length && i < github->repository_count; i++) {
        struct slice pattern = github->repositories[i];
        size_t fixed = slice_find(pattern, '*');
        if (slice_equal_fold(slice_take(pattern, fixed),
                             fixed < pattern.length ? slice_take(repository, fixed) : repository))
            return true;
    }
    return false;
}

/* From the first two segments of a path that has no slash before them. */
static struct slice take_repository(struct slice path)
{
    size_t name_start = slice_find(path, '/') + 1;
    struct slice text =
        slice_take(path, name_start + slice_find(slice_drop(path, name_start), '/'));
    text.length -= slice_ends_with_fold(text, SLICE(".git")) ? strlen(".git") : 0;
    return github_is_repository(text) ? text : (struct slice){0};
}

struct slice github_repository_of_request(const struct request *request)
{
    struct slice host = destination_host(request->destination);
    struct slice path = slice_before(request->target, '?');
    if (slice_is(host, GITHUB_API_HOST) && slice_starts_with(path, SLICE("/repos/")))
        return take_repository(slice_drop(path, strlen("/repos/")));
    return slice_is(host, GITHUB_HOST) ? take_repository(slice_drop(path, 1)) : (struct slice){0};
}

/* git-fetch(1), "Git URLs": SCHEME://[USER@]HOST[:PORT]/PATH, or [USER@]HOST:PATH. */
struct slice github_repository_of_remote(struct slice url)
{
    size_t scheme_length = slice_search(url, SLICE("://"));
    bool has_scheme = scheme_length < url.length;
    struct slice host;
    struct slice path;
    slice_cut(has_scheme ? slice_drop(url, scheme_length + strlen("://")) : url,
              has_scheme ? '/' : ':', &host, &path);
    if (slice_has(host, '/'))
        return (struct slice){0};
    while (slice_has(host, '@'))
        host = slice_drop(host, slice_find(host, '@') + 1);
    host = slice_before(host, ':');
    return slice_equal_fold(host, SLICE(GITHUB_HOST)) ||
                   slice_equal_fold(host, SLICE("ssh." GITHUB_HOST))
               ? take_repository(slice_drop(path, slice_starts_with(path, SLICE("/"))))
               : (struct slice){0};
}

bool github_applies(const struct policy *policy, const struct destination *destination)
{
    if (!policy->github)
        return false;
    struct destination web = git_web_destination(destination);
    return slice_is(destination_host(&web), GITHUB_HOST);
}

bool github_is_checkout(const struct policy *policy, const struct request *request,
                        struct slice ref)
{
    return policy->github && ref.length && slice_equal(ref, policy->github->checkout) &&
           slice_equal_fold(github_repository_of_request(request), policy->github->origin);
}
