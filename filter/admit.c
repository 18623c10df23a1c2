/* Refuses an allowed exchange if there is no room for it, or if it could go unrecorded. */
#include "filter/exchange.h"
#include "worker/child_process.h"

/* Each may need a socket to its origin, and those have a quarter of the descriptors. */
static bool take_quota(struct exchange *exchange)
{
    const struct child_process *process = exchange->worker->process;
    if (!process->tenant_connections)
        return true;
    size_t capacity =
        size_min(WIRE_EXCHANGE_LIMIT, process->descriptor_limit / 4 / process->worker_count);
    struct tenant_quota *quota =
        tenant_quota_hold(&exchange->worker->quotas, exchange->policy->name, exchange->sandbox);
    if (tenant_quota_take(quota, RESOURCE_EXCHANGES, 1, capacity))
        exchange->quota = quota;
    else
        tenant_quota_release(quota);
    return exchange->quota != NULL;
}

static bool admit(struct exchange *exchange, struct http_head *head)
{
    if (exchange->worker->exchanges.count > WIRE_EXCHANGE_LIMIT)
        return exchange_refuse(exchange, REFUSAL_OVERLOADED, "too many requests are open");
    if (!take_quota(exchange))
        return exchange_refuse(exchange, REFUSAL_OVERLOADED,
                               "this tenant has its share of the requests open");
    if (!pace_admit(exchange, head))
        return false;
    return !worker_audit_is_failing(exchange->worker) ||
           exchange_survives(exchange, failure_of(REFUSAL_AUDIT_FAILED, NULL));
}

static void release(struct exchange *exchange)
{
    pace_close(exchange);
    if (exchange->quota)
        tenant_quota_give_back(exchange->quota, RESOURCE_EXCHANGES, 1);
    tenant_quota_release(exchange->quota);
}

const struct filter admit_filter = {
    .head = admit, .data = pace_request_data, .finish = pace_request_finish, .release = release};
