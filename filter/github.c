#include "filter/github.h"

#include "filter/lookup.h"
#include "lib/http/json_text.h"

/* An id of any other type, such as a gist's or a discussion's, gets no repository. */
#define REPOSITORY "{repository{nameWithOwner}}"
#define NODES_QUERY                                                                                \
    "query KeyholeNodes($ids:[ID!]!){nodes(ids:$ids){...on Repository{nameWithOwner}"              \
    "...on PullRequest" REPOSITORY "...on Issue" REPOSITORY "...on IssueComment" REPOSITORY "}}"
#define DEFAULT_BRANCH_QUERY                                                                       \
    "query KeyholeDefaultBranch($owner:String!,$name:String!)"                                     \
    "{repository(owner:$owner,name:$name){defaultBranchRef{name}}}"

/* Always false, since the filter has to wait. */
static bool ask(struct exchange *exchange, const char *query, const char *variables)
{
    struct arena *arena = &exchange->arena;
    const char *login =
        arena_format(arena, "Bearer %.*s", SLICE_PRINT(exchange->policy->github->placeholder));
    struct http_field fields[] = {
        http_field_make(SLICE("Authorization"), slice_of(login)),
        http_field_make(SLICE("Content-Type"), SLICE("application/json")),
        http_field_make(SLICE("User-Agent"), SLICE("keyhole")),
    };
    struct http_head head = {.method = SLICE("POST"),
                             .authority = SLICE(GITHUB_API_HOST),
                             .target = SLICE("/graphql"),
                             .fields = {fields, COUNT_OF(fields)}};
    const char *body =
        arena_format(arena, "{\"query\":\"%s\",\"variables\":{%s}}", query, variables);
    lookup_start(exchange, &head, slice_of(body));
    return false;
}

/* Goes down through the members that `path` names, with dots between. Empty if one is absent. */
static struct slice find(struct slice value, const char *path)
{
    char name[32];
    for (struct slice rest = slice_of(path), step; slice_next(&rest, '.', &step);) {
        slice_to_string(step, name, sizeof name);
        if (!json_text_pick(value, (const char *[]){name}, 1, &value))
            return (struct slice){0};
    }
    return value;
}

static bool check_node(struct exchange *exchange, struct slice id, struct slice node)
{
    SCOPED(buffer_free) struct buffer name = {0};
    if ((!json_text_decode(find(node, "repository.nameWithOwner"), &name) &&
         !json_text_decode(find(node, "nameWithOwner"), &name)) ||
        !github_is_repository(buffer_slice(&name)))
        return exchange_refuse(exchange, REFUSAL_DENIED,
                               "GitHub knows no repository, pull request, issue or comment with "
                               "the id %.*s",
                               SLICE_PRINT(id));
    if (github_covers(exchange->policy->github, buffer_slice(&name)))
        return true;
    exchange->record.suggestion =
        slice_of(arena_format(&exchange->arena, "--preset github-write=%s", buffer_string(&name)));
    return exchange_refuse(exchange, REFUSAL_DENIED, "github-write does not cover %s",
                           buffer_string(&name));
}

bool github_check_targets(struct exchange *exchange, const struct github_targets *targets)
{
    struct slice reply;
    if (!lookup_has_ended(exchange, &reply)) {
        SCOPED(buffer_free) struct buffer ids = {0};
        for (size_t i = 0; i < targets->count; i++)
            buffer_printf(&ids, "%s\"%.*s\"", i ? "," : "\"ids\":[", SLICE_PRINT(targets->ids[i]));
        buffer_put_u8(&ids, ']');
        return ask(exchange, NODES_QUERY, buffer_string(&ids));
    }
    /* They come in the order of the ids, with a null for each that GitHub does not know. */
    struct slice nodes = find(json_text_check(reply, JSON_STRINGS_VALID), "data.nodes");
    bool is_list = slice_starts_with(nodes, SLICE("["));
    for (size_t i = 0; i < targets->count; i++) {
        struct json_item node;
        if (!is_list || !json_text_next(&nodes, &node))
            return exchange_refuse(exchange, REFUSAL_DENIED,
                                   "keyhole asked GitHub which repository this mutation is for, "
                                   "and got no answer; try again");
        if (!check_node(exchange, targets->ids[i], node.value))
            return false;
    }
    return true;
}

static bool applies(const struct exchange *exchange)
{
    return github_applies(exchange->policy, &exchange->destination);
}

/* Only GitHub knows: origin/HEAD may be absent or stale, and an earlier run may have written it. */
static bool find_default_branch(struct exchange *exchange, struct http_head *head)
{
    (void)head;
    if (!applies(exchange) || !exchange->chain->has_secrets ||
        !slice_ends_with(exchange->request.target, SLICE("/git-receive-pack")))
        return true;
    struct slice reply;
    if (!lookup_has_ended(exchange, &reply)) {
        struct slice owner;
        struct slice name;
        return !slice_cut(github_repository_of_request(&exchange->request), '/', &owner, &name) ||
               ask(exchange, DEFAULT_BRANCH_QUERY,
                   arena_format(&exchange->arena, "\"owner\":\"%.*s\",\"name\":\"%.*s\"",
                                SLICE_PRINT(owner), SLICE_PRINT(name)));
    }
    reply = json_text_check(reply, JSON_STRINGS_VALID);
    struct slice ref = find(reply, "data.repository.defaultBranchRef");
    SCOPED(buffer_free) struct buffer branch = {0};
    /* An empty repository has none, but a field that failed is null too. */
    bool is_empty = slice_is(ref, "null") && !find(reply, "errors").length;
    if (is_empty || json_text_decode(find(ref, "name"), &branch))
        exchange->default_ref =
            slice_of(arena_format(&exchange->arena, "refs/heads/%s", buffer_string(&branch)));
    return true;
}

/* A run may well have created what is now the default branch. */
bool github_push_is_own(const struct exchange *exchange, struct operation push)
{
    if (!applies(exchange))
        return push.is_own;
    return exchange->default_ref.length && !slice_equal_fold(push.name, exchange->default_ref) &&
           (push.is_own || github_is_checkout(exchange->policy, &exchange->request, push.name));
}

void github_advise_on_push(struct exchange *exchange, struct slice ref, struct buffer *reason)
{
    const struct github_policy *github = exchange->policy->github;
    if (!applies(exchange))
        return;
    if (scheme_is_tunnel(exchange->destination.scheme))
        buffer_append(reason, SLICE(", and github-write allows new branches only over HTTPS"));
    else if (!exchange->default_ref.length)
        buffer_append(reason, SLICE(", and GitHub did not say which branch is the default"));
    /* Other names might hold wildcards, or mean something to a shell. */
    if (!github->takes_push_flag || !slice_is_alphanumeric(ref, "/-_.") ||
        !github_covers(github, github_repository_of_request(&exchange->request)))
        return;
    const char *flag = arena_format(&exchange->arena, "--push %.*s", SLICE_PRINT(ref));
    buffer_printf(reason, "; the user can allow it with keyhole run %s", flag);
    exchange->record.suggestion = slice_of(flag);
}

const struct filter github_filter = {.head = find_default_branch, .release = lookup_release};
