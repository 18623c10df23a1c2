#include "filter/github_mutations.h"

#include "lib/base/memory.h"
#include "lib/http/json_text.h"
#include "policy/graphql.h"

enum {
    ID_LIMIT = 200,
};

/*
 * Each list has spaces between its names. The ids among `others` name people, teams, labels and
 * milestones, to which nothing is written.
 */
static const struct mutation {
    const char *name;
    const char *targets;
    const char *others;
} mutations[] = {
    {"createPullRequest", "repositoryId headRepositoryId",
     "baseRefName headRefName title body draft maintainerCanModify"},
    {"updatePullRequest", "pullRequestId",
     "baseRefName title body state maintainerCanModify assigneeIds labelIds milestoneId"},
    {"closePullRequest", "pullRequestId", ""},
    {"reopenPullRequest", "pullRequestId", ""},
    {"markPullRequestReadyForReview", "pullRequestId", ""},
    {"convertPullRequestToDraft", "pullRequestId", ""},
    {"requestReviews", "pullRequestId", "userIds botIds teamIds union"},
    {"requestReviewsByLogin", "pullRequestId", "userLogins botLogins teamSlugs union"},
    {"addComment", "subjectId", "body"},
    {"updateIssueComment", "id", "body"},
    {"addLabelsToLabelable", "labelableId", "labelIds"},
    {"removeLabelsFromLabelable", "labelableId", "labelIds"},
    {"addAssigneesToAssignable", "assignableId", "assigneeIds"},
    {"removeAssigneesFromAssignable", "assignableId", "assigneeIds"},
    {"replaceActorsForAssignable", "assignableId", "actorIds actorLogins"},
};

static const char unreadable[] = "its one argument must be input, with an object or a variable "
                                 "that the request gives a value";

static const struct mutation *find_mutation(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(mutations); i++) {
        if (slice_is(name, mutations[i].name))
            return &mutations[i];
    }
    return NULL;
}

bool github_permits_mutation(const struct policy *policy, const struct destination *destination,
                             struct slice name)
{
    return policy->github && policy->github->permits_mutations &&
           slice_is(destination_host(destination), GITHUB_API_HOST) && find_mutation(name);
}

static bool lists(const char *names, struct slice name)
{
    for (struct slice rest = slice_of(names), each; slice_next(&rest, ' ', &each);) {
        if (slice_equal(each, name))
            return true;
    }
    return false;
}

/*
 * Empty unless the request gives it a value. A default in the document would count otherwise. A
 * space or a comment after the dollar sign is no part of the name to GitHub, so none is taken.
 */
static struct slice find_variable(struct slice reference, struct slice variables)
{
    SCOPED(buffer_free) struct buffer name = {0};
    buffer_append(&name, slice_drop(reference, 1));
    struct slice value = {0};
    return graphql_is_name(buffer_slice(&name)) &&
                   json_text_pick(variables, (const char *[]){buffer_string(&name)}, 1, &value) &&
                   !slice_is(value, "null")
               ? value
               : (struct slice){0};
}

/* What is between its quotes. With no escape there, JSON and GraphQL read it alike. */
static struct slice inside_string(struct slice value)
{
    return slice_starts_with(value, SLICE("\""))
               ? slice_drop(slice_take(value, value.length - 1), 1)
               : (struct slice){0};
}

/* Each is checked as it comes, so it does not matter which of two with one name GitHub takes. */
static const char *take_field(const struct mutation *mutation, struct slice name,
                              struct slice value, struct slice variables,
                              struct github_targets *targets)
{
    if (!lists(mutation->targets, name))
        return lists(mutation->others, name) || slice_is(name, "clientMutationId")
                   ? NULL
                   : "its input has a field that the preset does not permit";
    if (slice_is(value, "null"))
        return NULL;
    struct slice id = inside_string(
        slice_starts_with(value, SLICE("$")) ? find_variable(value, variables) : value);
    if (id.length == 0 || id.length > ID_LIMIT || !slice_is_alphanumeric(id, "_-+/="))
        return "an id must be a plain string, or a variable that the request gives one";
    if (targets->count == GITHUB_TARGET_LIMIT)
        return "the request has too many mutations";
    targets->ids[targets->count++] = id;
    return NULL;
}

const char *github_find_targets(struct slice name, struct slice arguments, struct slice variables,
                                struct github_targets *targets)
{
    const struct mutation *mutation = find_mutation(name);
    REQUIRE(mutation);
    struct slice field;
    struct slice input;
    if (!graphql_next_pair(&arguments, &field, &input) || !slice_is(field, "input") ||
        !slice_is(arguments, ")"))
        return unreadable;
    bool is_json = slice_starts_with(input, SLICE("$"));
    input = is_json ? find_variable(input, variables) : input;
    if (!slice_starts_with(input, SLICE("{")))
        return unreadable;

    size_t count_before = targets->count;
    const char *flaw = NULL;
    for (struct json_item member; is_json && !flaw && json_text_next(&input, &member);)
        flaw = take_field(mutation, inside_string(member.name), member.value, variables, targets);
    for (struct slice value; !is_json && !flaw && !slice_is(input, "}");)
        flaw = graphql_next_pair(&input, &field, &value)
                   ? take_field(mutation, field, value, variables, targets)
                   : unreadable;
    return flaw || targets->count > count_before ? flaw : "its input does not say where it acts";
}
