#include "policy/ssh_rules.h"

#include "policy/git_request.h"

bool ssh_is_repository(struct slice path)
{
    if (!path.length || path.length > OPERATION_NAME_LIMIT ||
        !slice_is_alphanumeric(path, "/._-~+@") || slice_ends_with(path, SLICE("/")))
        return false;
    for (struct slice segment; slice_next(&path, '/', &segment);) {
        if (!segment.length || segment.data[0] == '-' || slice_ends_with(segment, SLICE(".")))
            return false;
    }
    return true;
}

bool ssh_git_command_parse(struct slice text, struct ssh_git_command *command)
{
    static const char *const programs[] = {"git-receive-pack", "git-upload-pack",
                                           "git-upload-archive"};
    struct slice program;
    struct slice quoted;
    slice_cut(text, ' ', &program, &quoted);
    if (quoted.length < 2 || quoted.data[0] != '\'' || !slice_ends_with(quoted, SLICE("'")))
        return false;
    struct slice path = slice_drop(slice_take(quoted, quoted.length - 1), 1);
    struct slice repository =
        slice_without_suffix(slice_drop(path, slice_starts_with(path, SLICE("/"))), SLICE("/"));
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        if (slice_is(program, programs[i]) && ssh_is_repository(repository)) {
            *command = (struct ssh_git_command){programs[i], path, repository, .is_push = i == 0};
            return true;
        }
    }
    return false;
}

void ssh_git_command_write(const struct ssh_git_command *command, struct buffer *output)
{
    buffer_printf(output, "%s '%.*s'", command->program, SLICE_PRINT(command->path));
}

void ssh_host_write(const struct destination *destination, struct buffer *output)
{
    struct slice host = destination_host(destination);
    if (slice_starts_with(host, SLICE("[")))
        host = slice_drop(slice_take(host, host.length - 1), 1);
    if (destination->port == SSH_DEFAULT_PORT)
        buffer_append(output, host);
    else
        buffer_printf(output, "[%.*s]:%u", SLICE_PRINT(host), destination->port);
}

void ssh_account_write(struct slice user, const struct destination *destination,
                       struct buffer *output)
{
    buffer_printf(output, "%.*s@%s:%u", SLICE_PRINT(user), destination->host, destination->port);
}

const struct service_match *ssh_services_match(const struct policy *policy, struct slice user,
                                               const struct destination *destination,
                                               struct arena *arena)
{
    SCOPED(buffer_free) struct buffer account = {0};
    ssh_account_write(user, destination, &account);
    struct service_match *first = NULL;
    for (const struct service *service = policy->services; service; service = service->next) {
        if (service->protocol != PROTOCOL_SSH ||
            !slice_equal(service->text, buffer_slice(&account)))
            continue;
        struct service_match *match = arena_array(arena, 1, sizeof *match);
        *match = (struct service_match){service->rules, .is_sure = true, .next = first};
        first = match;
    }
    return first;
}

/* What the rules for HTTPS say of a fetch from the request's repository, or of a push to it. */
static struct decision decide_as_https(const struct policy *policy, const struct request *request,
                                       bool is_push)
{
    struct destination web = git_web_destination(request->destination);
    struct slice repository = request->target;
    while (repository.length && !slice_ends_with(repository, SLICE("/")))
        repository.length--;
    SCOPED_STRING target =
        format_string("%.*sgit-%s-pack", SLICE_PRINT(repository), is_push ? "receive" : "upload");
    return policy_decide(
        policy, &(struct request){&web, SLICE("POST"), slice_of(target), .has_body = true});
}

bool ssh_git_needs_entry(const struct policy *policy, const struct request *request, bool is_push)
{
    struct destination web = git_web_destination(request->destination);
    if (services_on_host(policy, PROTOCOL_GIT, &web))
        return true;
    if (!is_push || !policy_names_destination(policy, &web))
        return false;
    struct decision decision = decide_as_https(policy, request, true);
    return decision.refusal || (decision.bound && !decision.usable);
}

struct decision ssh_git_decide(const struct policy *policy, const struct request *request,
                               bool is_push)
{
    struct decision as_https = decide_as_https(policy, request, is_push);
    if (as_https.refusal == REFUSAL_DENIED && as_https.rule.length)
        return (struct decision){REFUSAL_DENIED, as_https.rule, .detail = "a deny rule covers it"};
    SCOPED(arena_free) struct arena arena = {0};
    const struct service_match *entry = services_match(policy, PROTOCOL_GIT, *request, &arena);
    while (entry && !entry->is_sure)
        entry = entry->next;
    return !entry && ssh_git_needs_entry(policy, request, is_push)
               ? (struct decision){REFUSAL_DENIED, .detail = "no entry under git names it"}
               : (struct decision){0};
}
