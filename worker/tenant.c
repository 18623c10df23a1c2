#include "worker/tenant.h"

#include <stdlib.h>

#include "worker/child_process.h"

struct tenant *tenant_new(struct slice policy, struct slice sandbox)
{
    struct tenant *tenant = allocate(sizeof *tenant);
    tenant->policy = arena_copy(&tenant->arena, policy);
    tenant->sandbox = arena_copy(&tenant->arena, sandbox);
    return tenant_hold(tenant);
}

struct tenant *tenant_hold(struct tenant *tenant)
{
    if (tenant)
        tenant->references++;
    return tenant;
}

void tenant_release(struct tenant *tenant)
{
    if (!tenant || --tenant->references > 0)
        return;
    timer_cancel(&tenant->expiry);
    arena_free(&tenant->arena);
    free(tenant);
}

bool tenant_is_interface(const struct worker *worker, struct slice policy, struct slice sandbox)
{
    const struct list *gates = &worker->process->gates;
    return gates_have(gates, sandbox, policy) ||
           (gates_have(gates, sandbox, (struct slice){0}) &&
            slice_equal(policy, worker->policy_context->policy->name));
}

struct policy_context *tenant_policy_context(const struct worker *worker,
                                             const struct tenant *tenant)
{
    struct policy_context *policy_context =
        tenant ? policy_context_named(worker, tenant->policy) : NULL;
    return policy_context ? policy_context : worker->policy_context;
}

static struct failure review_ticket(const struct worker *worker, const struct tenant *tenant)
{
    const char *problem =
        verifier_judge(worker->ticket_cache.verifier, &tenant->checked, audit_clock() / 1000);
    if (!problem && !policy_context_named(worker, tenant->policy))
        problem = "the ticket is for a policy that this proxy does not have";
    /* It would get that interface's approvals, and use up its limits. */
    if (!problem && tenant_is_interface(worker, tenant->policy, tenant->sandbox))
        problem = "the ticket has the name and the policy of a gateway; issue it to another name";
    return problem ? failure_of(REFUSAL_TICKET_REQUIRED, problem) : (struct failure){0};
}

struct failure tenant_review(const struct worker *worker, const struct tenant *tenant)
{
    if (!tenant && worker->ticket_cache.verifier)
        return failure_of(REFUSAL_TICKET_REQUIRED, NULL);
    if (tenant && tenant->ticket.length)
        return review_ticket(worker, tenant);
    if (tenant && !policy_context_named(worker, tenant->policy))
        return failure_of(REFUSAL_NOT_ALLOWED, "its policy has been removed");
    return (struct failure){0};
}
