/*
 * The only place where secrets enter a request. Each place of a key is checked for somebody else's
 * key, and then has its placeholder replaced (broker/request/rewrite.h).
 */
#include "broker/aws/chunks.h"
#include "broker/broker.h"
#include "broker/exchange.h"
#include "filter/hold.h"

struct rewrite broker_exchange_rewrite(struct exchange *exchange)
{
    static const struct slice no_values[POLICY_SECRET_LIMIT];
    const struct keyring *keyring = broker_exchange_of(exchange)->keyring;
    struct rewrite rewrite = {.policy = exchange->policy,
                              .destination = &exchange->destination,
                              .decision = &exchange->decision,
                              .values = keyring ? keyring->values[0] : no_values,
                              .arena = &exchange->arena};
    capture_extend(&broker_exchange_of(exchange)->capturing, &rewrite, keyring != NULL);
    return rewrite;
}

/* Looks up the captured credentials in the head, and in the body if that is needed and is here. */
static bool find_captured(struct exchange *exchange, const struct http_head *head)
{
    if (!capture_prepare(exchange, head, NULL))
        return false;
    struct rewrite rewrite = broker_exchange_rewrite(exchange);
    if (!exchange->hold || !hold_is_whole(exchange) || !rewrite_needs_body(&rewrite, head))
        return true;
    struct slice body = hold_body(exchange);
    return capture_prepare(exchange, head, &body);
}

/* Rewrites a copy with empty values, to learn which secrets it uses and whether it is refused. */
static bool rehearse(struct exchange *exchange, const struct http_head *head)
{
    struct rewrite trial = broker_exchange_rewrite(exchange);
    struct http_head copy = http_head_copy(head, &exchange->arena);
    bool has_body = rewrite_needs_body(&trial, head);
    struct slice body = has_body ? hold_body(exchange) : (struct slice){0};
    struct failure failure = rewrite_request(&trial, &copy, has_body ? &body : NULL);
    exchange->wanted = capture_translate(&broker_exchange_of(exchange)->capturing, trial.swapped);
    return exchange_survives(exchange, failure);
}

/* The operator is not asked about what would be refused anyway, and is told which secrets go in. */
static bool rehearse_for_approval(struct exchange *exchange, struct http_head *head)
{
    return !exchange_needs_approval(exchange) ||
           (hold_for_approval(exchange, head) && find_captured(exchange, head) &&
            rehearse(exchange, head));
}

/* No secret goes into trailers, so they are checked once, here. */
static bool check_trailers(struct exchange *exchange, struct http_fields *trailers)
{
    if (trailers->count == 0)
        return true;
    struct rewrite rewrite = broker_exchange_rewrite(exchange);
    return exchange_survives(exchange, rewrite_check_fields(&rewrite, trailers));
}

const struct filter rehearse_filter = {.head = rehearse_for_approval, .finish = check_trailers};

/* Those of the host's secrets that were never loaded, so that a reply could not be scrubbed. */
static secret_set find_unknown(const struct exchange *exchange)
{
    const struct keyring *keyring = secret_cache_of(exchange->policy_context)->keyring;
    secret_set unknown = 0;
    for (size_t i = 0; i < exchange->policy->secret_count; i++)
        unknown |= (secret_set)(!keyring || keyring->values[0][i].length == 0) << i;
    return unknown & exchange->decision.bound;
}

/* A file may hold a new key that this reply will echo, and looking costs next to nothing. */
static secret_set find_cheap(const struct exchange *exchange)
{
    secret_set cheap = 0;
    for (size_t i = 0; i < exchange->policy->secret_count; i++)
        cheap |= (secret_set)!secret_has_helper(&exchange->policy->secrets[i]) << i;
    return cheap & exchange->decision.bound;
}

static void on_secrets_answered(struct secret_cache_wait *wait)
{
    chain_resume(&CONTAINER_OF(wait, struct broker_exchange, wait)->exchange);
}

/* False while it waits. It waits once, and for the helper of no secret that it does not use. */
static bool has_fresh_secrets(struct exchange *exchange, const struct http_head *head)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    struct secret_cache *secret_cache = secret_cache_of(exchange->policy_context);
    if (!own->has_waited) {
        if (!secret_cache_find_expired(
                secret_cache, policy_own_secrets(exchange->policy, exchange->decision.bound)))
            return true;
        if (!rehearse(exchange, head))
            return false;
        own->has_waited = true;
        secret_set coming = secret_cache_refresh(
            secret_cache, policy_own_secrets(exchange->policy, exchange->wanted) |
                              find_cheap(exchange) | find_unknown(exchange));
        if (coming) {
            own->wait.ready = on_secrets_answered;
            secret_cache_await(secret_cache, coming, &own->wait);
            return false;
        }
    }
    secret_set lacking = secret_cache_find_failed(
                             secret_cache, policy_own_secrets(exchange->policy, exchange->wanted)) |
                         find_unknown(exchange);
    return !lacking ||
           exchange_refuse(exchange, REFUSAL_SECRET_UNAVAILABLE, "the source of %s is failing",
                           exchange->policy->secrets[__builtin_ctzll(lacking)].name.data);
}

static void prepare_for_reply(struct exchange *exchange, struct http_head *head)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    head->is_sensitive = true;
    capture_expect_reply(exchange, head);
    /* A range's margin has to cover the captured values too. */
    struct captured_scrubber *captured = captured_scrubber_hold(exchange->policy->name);
    own->scrub.extra_margin = captured ? scrubber_longest(captured->scrubber) : 0;
    captured_scrubber_release(captured);
    reply_scrub_prepare_request(&own->scrub, head, &exchange->arena);
    if (own->scrub.range.kind == RANGE_WIDENED && slice_is(head->method, "GET") &&
        !head->has_body) {
        own->repeatable = arena_array(&exchange->arena, 1, sizeof *own->repeatable);
        *own->repeatable = http_head_copy(head, &exchange->arena);
    }
}

static bool put_secrets_in(struct exchange *exchange, struct http_head *head)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    struct secret_cache *secret_cache = secret_cache_of(exchange->policy_context);
    REQUIRE(!exchange->decision.usable || exchange->destination.scheme == SCHEME_HTTPS);
    struct error error;
    if (!secret_cache->keyring)
        secret_cache->keyring = keyring_empty(exchange->policy, &error);
    const struct scrubber *scrubber =
        secret_cache->keyring ? keyring_borrow_scrubber(secret_cache->keyring, &error) : NULL;
    if (!scrubber)
        return exchange_survives(exchange, failure_of(REFUSAL_OVERLOADED, error.message));
    own->keyring = keyring_hold(secret_cache->keyring);
    own->scrub = (struct reply_scrub){.scrubber = scrubber,
                                      .client = &exchange->client,
                                      .account = exchange->pace.itself.account};

    struct rewrite rewrite = broker_exchange_rewrite(exchange);
    struct slice body = own->has_body ? hold_body(exchange) : (struct slice){0};
    prepare_for_reply(exchange, head);
    if (!exchange_survives(exchange, rewrite_request(&rewrite, head, own->has_body ? &body : NULL)))
        return false;
    if (own->has_body)
        hold_replace_body(exchange, body);
    own->stream = rewrite.stream;
    if (own->stream.chunks)
        own->stream.chunks->memory.account = exchange->pace.itself.account;
    own->sent_at = secret_cache->update_count;
    capture_note_swapped(&own->capturing, rewrite.swapped);
    exchange->swapped = capture_translate(&own->capturing, rewrite.swapped);
    secret_cache_refresh(secret_cache, policy_own_secrets(exchange->policy, exchange->swapped));
    return true;
}

static bool on_head(struct exchange *exchange, struct http_head *head)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    if (!find_captured(exchange, head))
        return false;
    struct rewrite rewrite = broker_exchange_rewrite(exchange);
    own->has_body = rewrite_needs_body(&rewrite, head);
    if (own->has_body && !hold_whole_body(exchange, head, rewrite_body_limit(&rewrite, head)))
        return false;
    return has_fresh_secrets(exchange, head) && put_secrets_in(exchange, head);
}

static bool on_data(struct exchange *exchange, struct slice data)
{
    struct rewrite_stream *stream = &broker_exchange_of(exchange)->stream;
    struct capturing *capturing = &broker_exchange_of(exchange)->capturing;
    if (capturing->reads_body)
        marks_read_body(&capturing->marks, data);
    exchange_survives(exchange, rewrite_stream_data(stream, data, &exchange->origin));
    return false;
}

static bool on_finish(struct exchange *exchange, struct http_fields *trailers)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    (void)trailers;
    /* The decode phase has sent a whole request again, and an HTTP/2 client may end its own later.
     */
    return own->scrub.range.kind != RANGE_FROM_START &&
           exchange_survives(exchange, rewrite_stream_finish(&own->stream));
}

static void on_end(struct exchange *exchange, struct failure *failure)
{
    (void)failure;
    list_remove(&broker_exchange_of(exchange)->wait.link);
}

static void on_release(struct exchange *exchange)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    rewrite_stream_free(&own->stream);
    if (own->keyring)
        keyring_return_scrubber(own->keyring);
    keyring_release(own->keyring);
}

const struct filter inject_filter = {on_head, on_data, on_finish, on_end, on_release};
