#include "proxy/unbound.h"

#include "filter/credential.h"
#include "filter/record.h"
#include "filter/review.h"
#include "policy/unbound.h"

static struct slice keep_name(struct exchange *exchange, struct slice text)
{
    struct slice name = unbound_find_name(text);
    return name.length ? arena_copy(&exchange->arena, name) : name;
}

static struct slice find_name(struct exchange *exchange, const struct http_head *head)
{
    struct slice name =
        keep_name(exchange, slice_drop(head->target, slice_find(head->target, '?')));
    for (size_t i = 0; !name.length && i < head->fields.count; i++) {
        const struct http_field *field = &head->fields.items[i];
        if (!header_holds_credentials(exchange->policy, ~(secret_set)0, field->name))
            continue;
        struct credential credential;
        credential_read(exchange->policy, field, &credential);
        name = keep_name(exchange,
                         credential.is_basic ? buffer_slice(&credential.decoded) : field->value);
        credential_free(&credential);
    }
    return name;
}

/* A secret's `to` also allows its hosts, so binding cures not-allowed, but not a denial. */
static bool binding_would_help(const struct exchange *exchange, const struct http_head *head)
{
    struct request request = exchange_request(exchange, head);
    return !review_tenant(exchange).refusal &&
           policy_decide(exchange->policy, &request).refusal != REFUSAL_DENIED;
}

bool unbound_check_request(struct exchange *exchange, const struct http_head *head)
{
    struct slice name = find_name(exchange, head);
    if (!name.length || !binding_would_help(exchange, head))
        return true;
    record_request(exchange, head);
    exchange->record.unbound = name;
    return exchange_refuse(exchange, REFUSAL_SECRET_NOT_BOUND,
                           "%s is masked, and is not one of the policy's secrets", name.data);
}
