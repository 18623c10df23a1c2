/*
 * Acts on what a reply's head says about the request. A compressed body is decoded later, inside
 * redact, which searches the decoded text and passes the compressed bytes on as they are.
 */
#include "broker/broker.h"
#include "broker/exchange.h"

/* A part of a compressed body cannot be decoded, so this asks again for the whole object. */
static void fetch_from_start(struct exchange *exchange)
{
    struct http_head *head = broker_exchange_of(exchange)->repeatable;
    struct rewrite rewrite = broker_exchange_rewrite(exchange);
    struct slice body = {0};
    range_restart(&broker_exchange_of(exchange)->scrub.range, head);
    if (!exchange_survives(
            exchange,
            rewrite_request(&rewrite, head, broker_exchange_of(exchange)->has_body ? &body : NULL)))
        return;
    struct buffer authority = {0};
    destination_write_authority(&exchange->destination, &authority);
    head->authority = arena_copy(&exchange->arena, buffer_slice(&authority));
    buffer_free(&authority);

    http_close(&exchange->origin, (struct failure){0});
    http_link(&exchange->origin, upstream_open(exchange->policy_context->upstream,
                                               &exchange->destination, &exchange->report));
    pace_forward(exchange);
    http_send_head(&exchange->origin, head);
    http_send_finish(&exchange->origin, &(struct http_fields){0});
    http_set_full(&exchange->origin, exchange->client.paused);
}

/* The origin has turned down what was sent. A token that is still the current one is replaced. */
static void doubt_tokens(struct exchange *exchange)
{
    for (size_t i = 0; i < exchange->policy->secret_count; i++) {
        if ((exchange->swapped >> i & 1) && exchange->policy->secrets[i].token)
            secret_cache_doubt(secret_cache_of(exchange->policy_context), i,
                               broker_exchange_of(exchange)->sent_at);
    }
}

static bool on_head(struct exchange *exchange, struct http_head *head)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    if (own->repeatable && reply_scrub_needs_start(&own->scrub, head)) {
        fetch_from_start(exchange);
        return false;
    }
    if (head->status == 401)
        doubt_tokens(exchange);
    return true;
}

const struct filter decode_filter = {.head = on_head};
