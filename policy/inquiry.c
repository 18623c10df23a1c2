#include "policy/inquiry.h"

#include "policy/github.h"
#include "policy/method.h"
#include "policy/server_tool.h"
#include "policy/ssh_rules.h"

/* As in the proxy, a tunnel that is allowed takes the connection before any request is seen. */
static struct decision decide_on_connection(const struct policy *policy,
                                            const struct request *request)
{
    const struct destination *destination = request->destination;
    struct decision decision = policy_decide_tunnel(policy, destination, SCHEME_TCP);
    /* Such a tunnel leads to a session, which logs in with one of these. */
    for (const struct session_target *target = session_target_at(policy->targets, destination);
         target && !decision_is_final(decision);
         target = session_target_at(target->next, destination))
        decision.usable |= (secret_set)1 << target->secret;
    if (decision_is_final(decision) && destination->scheme == SCHEME_HTTPS)
        decision = policy_decide_tunnel(policy, destination, SCHEME_TLS);
    return decision_is_final(decision) ? policy_decide(policy, request) : decision;
}

static void decide_on_login(const struct policy *policy, struct slice text,
                            struct url_answer *answer)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct session_target wanted;
    struct error error;
    answer->decision = (struct decision){.refusal = REFUSAL_MALFORMED};
    if (!session_target_parse(slice_before(text, '?'), &arena, &wanted, &error))
        return;
    answer->url = (struct url){.destination = wanted.destination};
    answer->request.destination = &answer->url.destination;
    struct decision *decision = &answer->decision;
    *decision = policy_decide_tunnel(policy, &wanted.destination, SCHEME_TCP);
    const struct session_target *target = session_target_like(policy->targets, &wanted);
    if (wanted.protocol == SESSION_SSH && wanted.database.length) {
        buffer_printf(&answer->target, "/%s/git-receive-pack", wanted.database.data);
        answer->request.target = buffer_slice(&answer->target);
        wanted.database = target ? wanted.database : SLICE("");
        target = session_target_like(policy->targets, &wanted);
    }
    answer->account = wanted.protocol == SESSION_SSH ? target : NULL;
    if (!target && decision->refusal != REFUSAL_DENIED &&
        (decision_is_final(*decision) || session_target_at(policy->targets, &wanted.destination)))
        *decision = (struct decision){REFUSAL_SECRET_NOT_BOUND,
                                      .detail = "no secret has this login in its \"to\""};
    if (target && !decision->refusal)
        decision->rule = target->text;
    for (; target && !decision_is_final(*decision);
         target = session_target_like(target->next, &wanted))
        decision->usable |= (secret_set)1 << target->secret;
    if (answer->account && answer->request.target.length && !decision_is_final(*decision)) {
        struct decision fetch = ssh_git_decide(policy, &answer->request, false);
        *decision = fetch.refusal ? fetch : *decision;
    }
    url_answer_guard(policy, &wanted.destination.address, answer);
}

void policy_decide_url(const struct policy *policy, struct slice text, struct request request,
                       struct url_answer *answer)
{
    buffer_clear(&answer->target);
    answer->request = (struct request){0};
    answer->account = NULL;
    if (text.length <= URL_LIMIT && session_protocol_of(text)) {
        decide_on_login(policy, text, answer);
        return;
    }
    answer->decision = (struct decision){
        .refusal = text.length > URL_LIMIT ? REFUSAL_TARGET_TOO_LARGE
                                           : url_parse_with_tunnels(text, &answer->url),
    };
    if (answer->decision.refusal != REFUSAL_NONE)
        return;

    /* RFC 9112 section 3.2.1: a client sends an empty path as a slash. */
    if (!slice_starts_with(answer->url.target, SLICE("/")))
        buffer_put_u8(&answer->target, '/');
    buffer_append(&answer->target, answer->url.target);

    if (method_find_fold(request.method) == METHOD_WEBSOCKET) {
        request.method = SLICE("GET");
        request.is_websocket = true;
    }
    request.destination = &answer->url.destination;
    request.target = buffer_slice(&answer->target);
    answer->request = request;
    answer->decision = decide_on_connection(policy, &request);
    url_answer_guard(policy, &request.destination->address, answer);
}

void url_answer_guard(const struct policy *policy, const struct address *address,
                      struct url_answer *answer)
{
    if (!decision_is_final(answer->decision) && address->family != ADDRESS_NONE &&
        !policy_permits_address(policy, &answer->url.destination, address, false)) {
        answer->decision.refusal = REFUSAL_ADDRESS_BLOCKED;
        answer->decision.usable = 0;
    }
}

static bool is_read_as_model_api(const struct policy *policy, const struct destination *destination)
{
    return model_api_of(policy, destination) &&
           decision_is_final(policy_decide_tunnel(policy, destination, SCHEME_TCP)) &&
           decision_is_final(policy_decide_tunnel(policy, destination, SCHEME_TLS));
}

static struct decision decide_on_server_tool(const struct policy *policy,
                                             const struct request *request, struct operation tool)
{
    SCOPED(buffer_free) struct buffer name = {0};
    server_tool_spell(tool.name, &name);
    tool.name = buffer_slice(&name);
    return server_tool_decide(policy, request, tool);
}

static struct decision decide_over_ssh(const struct policy *policy, struct operation operation,
                                       const struct url_answer *answer)
{
    SCOPED(arena_free) struct arena arena = {0};
    const struct session_target *account = answer->account;
    if (operation_terms[operation.kind].protocol == PROTOCOL_GIT) {
        operation.is_own &= !github_applies(policy, &account->destination);
        struct decision push = ssh_git_decide(policy, &answer->request, true);
        return !push.refusal && ssh_git_needs_entry(policy, &answer->request, true)
                   ? operation_decide(policy, &answer->request, operation)
                   : push;
    }
    const struct service_match *match =
        ssh_services_match(policy, account->user, &account->destination, &arena);
    return operation_decide_at(account->database.length ? NULL : match, operation);
}

void url_answer_add_operation(const struct policy *policy, struct operation operation,
                              struct url_answer *answer)
{
    struct request *request = &answer->request;
    if (!request->destination)
        return;
    enum protocol protocol = operation_terms[operation.kind].protocol;
    if (protocol == PROTOCOL_GIT && !scheme_is_tunnel(request->destination->scheme) &&
        !slice_ends_with(request->target, SLICE("/git-receive-pack"))) {
        buffer_truncate(&answer->target, without_trailing_slashes(request->target).length);
        buffer_append(&answer->target, SLICE("/git-receive-pack"));
        request->target = buffer_slice(&answer->target);
        answer->decision = decide_on_connection(policy, request);
        url_answer_guard(policy, &request->destination->address, answer);
    }
    if (decision_is_final(answer->decision))
        return;
    operation.is_own |= github_is_checkout(policy, request, operation.name);
    struct decision decision = {0};
    if (answer->account)
        decision = decide_over_ssh(policy, operation, answer);
    else if (protocol != PROTOCOL_MODEL && services_on_host(policy, protocol, request->destination))
        decision = operation_decide(policy, request, operation);
    else if (protocol == PROTOCOL_MODEL && is_read_as_model_api(policy, request->destination))
        decision = decide_on_server_tool(policy, request, operation);
    if (decision.refusal || (decision.rule.length && !answer->decision.refusal)) {
        decision.usable = decision_is_final(decision) ? 0 : answer->decision.usable;
        answer->decision = decision;
    }
}
