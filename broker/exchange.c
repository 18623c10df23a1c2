#include "broker/exchange.h"

#include "broker/broker.h"
#include "broker/foreign.h"
#include "broker/swap.h"
#include "role/exchange.h"

static bool is_exclusive(const struct exchange *exchange)
{
    return foreign_is_refused(exchange->policy, exchange->decision.bound);
}

static bool refuse_foreign(struct exchange *exchange, struct slice name)
{
    return exchange_refuse(exchange, REFUSAL_FOREIGN_CREDENTIAL,
                           "%.*s holds something other than a placeholder", SLICE_PRINT(name));
}

static bool check_fields(struct exchange *exchange, struct http_fields *fields)
{
    if (!is_exclusive(exchange))
        return true;
    http_fields_remove(fields, FIELD_COOKIE);
    struct slice name = foreign_find_field(exchange->policy, exchange->decision.bound, fields);
    return name.length == 0 || refuse_foreign(exchange, name);
}

static bool check_query(struct exchange *exchange, struct slice target)
{
    if (!is_exclusive(exchange))
        return true;
    struct slice name = foreign_find_parameter(exchange->policy, target);
    return name.length == 0 || refuse_foreign(exchange, name);
}

static bool admit(struct exchange *exchange, struct http_head *head)
{
    struct destination destination;
    enum refusal refusal =
        destination_parse(exchange->destination.scheme, head->authority, &destination);
    if (refusal)
        return exchange_refuse(exchange, refusal, "its host is not valid");
    exchange->destination = destination;
    if (!exchange_judge(exchange, head))
        return false;
    /* A hostile server on a wildcard rule must never reach this process's parsers. */
    if (!exchange->decision.bound)
        return exchange_refuse(exchange, REFUSAL_NOT_ALLOWED, "no secret is bound to its host");
    return exchange_check_binding(exchange, head) && check_fields(exchange, &head->fields) &&
           check_query(exchange, head->target);
}

static void on_request_head(struct exchange *exchange, struct http_head *head)
{
    if (!admit(exchange, head))
        return;
    REQUIRE(!exchange->decision.usable || exchange->destination.scheme == SCHEME_HTTPS);
    exchange->swapped = swap_headers(exchange->policy, broker_of(exchange->worker)->vault,
                                     exchange->decision.usable, &head->fields, &exchange->arena);
    exchange_forward_to_origin(exchange, head);
}

static void on_request_trailers(struct exchange *exchange, struct http_fields *trailers)
{
    (void)check_fields(exchange, trailers);
}

static void on_reply_fields(struct exchange *exchange, struct http_fields *fields)
{
    if (is_exclusive(exchange))
        http_fields_remove(fields, FIELD_SET_COOKIE);
}

struct http_end *broker_exchange_accept(void *worker, const struct opening *opening)
{
    static const struct exchange_type type = {
        .size = sizeof(struct exchange),
        .request_head = on_request_head,
        .request_trailers = on_request_trailers,
        .reply_fields = on_reply_fields,
    };
    const struct role *role = ((struct worker *)worker)->role;
    if (!slice_is(opening->sandbox, role->sandbox) ||
        !slice_equal(opening->policy, role->policy->name) ||
        opening->generation != role->generation)
        return NULL;
    struct exchange *exchange = exchange_new(worker, &type);
    exchange->destination.scheme = opening->secure ? SCHEME_HTTPS : SCHEME_HTTP;
    return &exchange->client;
}
