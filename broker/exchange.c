#include "broker/exchange.h"

#include "broker/aws/chunks.h"
#include "broker/broker.h"
#include "broker/request/rewrite.h"
#include "broker/scrub/reply.h"
#include "broker/scrub/valve.h"
#include "filter/exchange.h"
#include "filter/hold.h"
#include "policy/policy_diff.h"

/* Milliseconds for which a stream's last line waits, in case a secret is wrapped onto the next. */
enum {
    LINE_WAIT = 200,
    LINE_WAIT_AFTER_PAUSE = 1000, /* the origin needs a round trip to start again */
};

struct broker_exchange {
    struct exchange exchange;
    bool has_body; /* it was needed, and is held whole */
    struct secret_cache_wait wait;
    secret_set wanted; /* while waiting: the secrets that would go in */
    struct keyring *keyring;
    struct rewrite_stream stream;
    uint64_t sent_at; /* the supply's `update_count` when the secrets went in */
    struct reply_scrub scrub;
    struct keyring *later_keyring; /* the newest, if it is not `keyring` */
    struct http_head *repeatable;  /* a GET for a range, as it was before the swap; or null */
    struct valve *valve;           /* null unless the reply is compressed */
    struct timer line_wait;
    bool was_paused;
};

static struct broker_exchange *ours(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct broker_exchange, exchange);
}

static struct rewrite rewrite_of(struct exchange *exchange)
{
    static const struct slice no_values[POLICY_SECRET_LIMIT];
    const struct keyring *keyring = ours(exchange)->keyring;
    return (struct rewrite){.policy = exchange->policy,
                            .destination = &exchange->destination,
                            .decision = &exchange->decision,
                            .values = keyring ? keyring->values[0] : no_values,
                            .arena = &exchange->arena};
}

static bool survives(struct exchange *exchange, struct failure failure)
{
    if (failure.refusal)
        exchange_end(exchange, failure);
    return !failure.refusal;
}

/* Those of the host's secrets that were never loaded, so that a reply could not be scrubbed. */
static secret_set find_unknown(const struct exchange *exchange)
{
    const struct keyring *keyring = secret_cache_of(exchange->policy_context)->keyring;
    secret_set unknown = 0;
    for (size_t i = 0; i < exchange->policy->secret_count; i++)
        unknown |= (secret_set)(!keyring || keyring->values[0][i].length == 0) << i;
    return unknown & exchange->decision.bound;
}

static void prepare_for_reply(struct exchange *exchange, struct http_head *head)
{
    struct broker_exchange *own = ours(exchange);
    head->is_sensitive = true;
    reply_scrub_prepare_request(&own->scrub, head, &exchange->arena);
    if (own->scrub.range.kind == RANGE_WIDENED && slice_is(head->method, "GET") &&
        !head->has_body) {
        own->repeatable = arena_array(&exchange->arena, 1, sizeof *own->repeatable);
        *own->repeatable = http_head_copy(head, &exchange->arena);
    }
}

static void send_request(struct exchange *exchange, struct http_head *head)
{
    struct broker_exchange *own = ours(exchange);
    struct secret_cache *secret_cache = secret_cache_of(exchange->policy_context);
    REQUIRE(!exchange->decision.usable || exchange->destination.scheme == SCHEME_HTTPS);
    struct error error;
    const struct scrubber *scrubber = keyring_borrow_scrubber(secret_cache->keyring, &error);
    if (!scrubber) {
        exchange_end(exchange, failure_of(REFUSAL_OVERLOADED, error.message));
        return;
    }
    own->keyring = keyring_hold(secret_cache->keyring);
    own->scrub = (struct reply_scrub){.scrubber = scrubber,
                                      .client = &exchange->client,
                                      .account = exchange->pace.itself.account};

    struct rewrite rewrite = rewrite_of(exchange);
    struct slice body = own->has_body ? hold_body(exchange) : (struct slice){0};
    prepare_for_reply(exchange, head);
    if (!survives(exchange, rewrite_request(&rewrite, head, own->has_body ? &body : NULL)))
        return;
    if (own->has_body)
        hold_replace_body(exchange, body);
    own->stream = rewrite.stream;
    if (own->stream.chunks)
        own->stream.chunks->memory.account = exchange->pace.itself.account;
    own->sent_at = secret_cache->update_count;
    exchange->swapped = rewrite.swapped;
    secret_cache_refresh(secret_cache, rewrite.swapped);
    exchange_forward_to_origin(exchange, head);
}

static void on_supplied(struct secret_cache_wait *wait)
{
    struct broker_exchange *own = CONTAINER_OF(wait, struct broker_exchange, wait);
    struct exchange *exchange = &own->exchange;
    secret_set lacking =
        secret_cache_find_failed(secret_cache_of(exchange->policy_context), own->wanted) |
        find_unknown(exchange);
    if (lacking)
        exchange_refuse(exchange, REFUSAL_SECRET_UNAVAILABLE, "the source of %s is failing",
                        exchange->policy->secrets[__builtin_ctzll(lacking)].name.data);
    else
        send_request(exchange, hold_head(exchange));
}

/* A file may hold a new key that this reply will echo, and looking costs next to nothing. */
static secret_set find_cheap(const struct exchange *exchange)
{
    secret_set cheap = 0;
    for (size_t i = 0; i < exchange->policy->secret_count; i++)
        cheap |= (secret_set)!secret_has_helper(&exchange->policy->secrets[i]) << i;
    return cheap & exchange->decision.bound;
}

/* Shows which secrets the held request uses, and leaves it as it is. */
static bool try_without_values(struct exchange *exchange, secret_set *used)
{
    struct rewrite trial = rewrite_of(exchange);
    struct http_head head = http_head_copy(hold_head(exchange), &exchange->arena);
    struct slice body = hold_body(exchange);
    struct failure failure =
        rewrite_request(&trial, &head, ours(exchange)->has_body ? &body : NULL);
    *used = trial.swapped;
    return survives(exchange, failure);
}

/* It waits for the helper of no secret that the request does not use. */
static void wait_for_secrets(struct exchange *exchange)
{
    struct broker_exchange *own = ours(exchange);
    if (!try_without_values(exchange, &own->wanted))
        return;

    struct secret_cache *secret_cache = secret_cache_of(exchange->policy_context);
    own->wait.ready = on_supplied;
    secret_set coming = secret_cache_refresh(secret_cache, own->wanted | find_cheap(exchange) |
                                                               find_unknown(exchange));
    if (coming)
        secret_cache_await(secret_cache, coming, &own->wait);
    else
        on_supplied(&own->wait);
}

static void proceed(struct exchange *exchange, struct http_head *head)
{
    if (!secret_cache_find_expired(secret_cache_of(exchange->policy_context),
                                   exchange->decision.bound)) {
        send_request(exchange, head);
        return;
    }
    hold_request(exchange, head);
    wait_for_secrets(exchange);
}

static void on_body(struct exchange *exchange)
{
    ours(exchange)->has_body = true;
    proceed(exchange, hold_head(exchange));
}

/* What the swap would refuse is not worth a question. */
static bool rehearse(struct exchange *exchange, secret_set *secrets)
{
    struct rewrite rewrite = rewrite_of(exchange);
    ours(exchange)->has_body = rewrite_needs_body(&rewrite, hold_head(exchange));
    return try_without_values(exchange, secrets);
}

static void on_approved(struct exchange *exchange)
{
    proceed(exchange, hold_head(exchange));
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
    return exchange_check_binding(exchange, head);
}

static void on_request_head(struct exchange *exchange, struct http_head *head)
{
    static const struct ask_steps steps = {rehearse, on_approved};
    if (!admit(exchange, head))
        return;
    struct rewrite rewrite = rewrite_of(exchange);
    if (ask_is_owed(exchange))
        ask_about_request(exchange, head, &steps);
    else if (rewrite_needs_body(&rewrite, head))
        hold_whole_request(exchange, head, rewrite_body_limit(&rewrite, head), on_body);
    else
        proceed(exchange, head);
}

static void on_request_trailers(struct exchange *exchange, struct http_fields *trailers)
{
    struct rewrite rewrite = rewrite_of(exchange);
    survives(exchange, rewrite_trailers(&rewrite, trailers));
}

static void on_request_data(struct exchange *exchange, struct slice data)
{
    if (exchange->origin.peer)
        survives(exchange, rewrite_stream_data(&ours(exchange)->stream, data, &exchange->origin));
}

static void on_request_finish(struct exchange *exchange, struct http_fields *trailers)
{
    /* fetch_from_start() has finished its request, and an HTTP/2 client may end its own later. */
    if (ours(exchange)->scrub.range.kind == RANGE_FROM_START)
        return;
    if (survives(exchange, rewrite_stream_finish(&ours(exchange)->stream)))
        http_send_finish(&exchange->origin, trailers);
}

/* The origin has turned down what was sent. A token that is still the current one is replaced. */
static void doubt_tokens(struct exchange *exchange)
{
    for (size_t i = 0; i < exchange->policy->secret_count; i++) {
        if ((exchange->swapped >> i & 1) && exchange->policy->secrets[i].token)
            secret_cache_doubt(secret_cache_of(exchange->policy_context), i,
                               ours(exchange)->sent_at);
    }
}

static void drop_cookies(struct exchange *exchange, struct http_fields *fields)
{
    struct rewrite rewrite = rewrite_of(exchange);
    if (rewrite_is_exclusive(&rewrite))
        http_fields_remove(fields, FIELD_SET_COOKIE);
}

static void let_go(struct keyring *keyring)
{
    if (keyring)
        keyring_return_scrubber(keyring);
    keyring_release(keyring);
}

/*
 * A rotation or a reload may have brought values since the request went out. False, with the
 * exchange ended, if the reply cannot be searched for them.
 */
static bool update_scrub(struct exchange *exchange)
{
    struct broker_exchange *own = ours(exchange);
    struct policy_context *policy_context = exchange->policy_context;
    struct policy_context *successor =
        policy_context->is_retired ? policy_context_named(exchange->worker, exchange->policy->name)
                                   : NULL;
    if (successor && secret_cache_of(successor)->keyring)
        policy_context = successor;
    struct keyring *newest = secret_cache_of(policy_context)->keyring;
    if (newest == own->keyring || newest == own->later_keyring)
        return true;

    struct error error;
    const struct scrubber *scrubber = keyring_borrow_scrubber(newest, &error);
    if (!scrubber)
        return survives(exchange, failure_of(REFUSAL_OVERLOADED, error.message));
    let_go(own->later_keyring);
    own->later_keyring = keyring_hold(newest);
    own->scrub.later.scrubber = scrubber;
    for (size_t i = 0; i < policy_context->policy->secret_count; i++) {
        const struct secret *same = policy_diff_find_secret(
            exchange->policy, ~(secret_set)0, policy_context->policy->secrets[i].name);
        own->scrub.later.secrets[i] =
            (uint8_t)(same ? same - exchange->policy->secrets : POLICY_SECRET_LIMIT);
    }
    return true;
}

/* Follows each piece of work on the body: arranges for whatever has been put off. */
static void follow_up(struct exchange *exchange, struct failure failure)
{
    struct broker_exchange *own = ours(exchange);
    if (!survives(exchange, failure) || !exchange->client.peer)
        return;
    if (reply_scrub_has_enough(&own->scrub)) {
        http_send_finish(&exchange->client, &(struct http_fields){0});
        exchange_end(exchange, (struct failure){0});
        return;
    }
    own->was_paused |= exchange->client.paused;
    if (reply_scrub_holds_lines(&own->scrub))
        timer_set(&own->line_wait, LINE_WAIT);
    else
        timer_cancel(&own->line_wait);
    if (own->valve)
        valve_set(own->valve, reply_scrub_is_busy(&own->scrub));
}

static void catch_up(void *exchange)
{
    if (update_scrub(exchange))
        follow_up(exchange, reply_scrub_resume(&ours(exchange)->scrub));
}

/* Only the origin's own silence counts. A client could otherwise cause one by not reading. */
static void on_line_wait(struct timer *timer)
{
    struct broker_exchange *own = CONTAINER_OF(timer, struct broker_exchange, line_wait);
    struct exchange *exchange = &own->exchange;
    if (own->was_paused || exchange->client.paused) {
        own->was_paused = exchange->client.paused;
        timer_set(timer, LINE_WAIT_AFTER_PAUSE);
    } else if (update_scrub(exchange)) {
        follow_up(exchange, reply_scrub_release_lines(&own->scrub));
    }
}

/* Drops the reply, and sends the request again for the whole object. */
static void fetch_from_start(struct exchange *exchange)
{
    struct http_head *head = ours(exchange)->repeatable;
    struct rewrite rewrite = rewrite_of(exchange);
    struct slice body = {0};
    range_restart(&ours(exchange)->scrub.range, head);
    if (!survives(exchange,
                  rewrite_request(&rewrite, head, ours(exchange)->has_body ? &body : NULL)))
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

static bool on_reply_head(struct exchange *exchange, struct http_head *head)
{
    struct broker_exchange *own = ours(exchange);
    if (own->repeatable && reply_scrub_needs_start(&own->scrub, head)) {
        fetch_from_start(exchange);
        return false;
    }
    if (head->status == 401)
        doubt_tokens(exchange);
    drop_cookies(exchange, &head->fields);
    if (!update_scrub(exchange) || !survives(exchange, reply_scrub_head(&own->scrub, head)))
        return false;
    timer_init(&own->line_wait, exchange->worker->loop, on_line_wait);
    if (own->scrub.compressed && exchange->origin.peer)
        own->valve = valve_insert(&exchange->origin, exchange->worker->loop, catch_up, exchange);
    return true;
}

static void on_reply_data(struct exchange *exchange, struct slice data)
{
    if (update_scrub(exchange))
        follow_up(exchange, reply_scrub_data(&ours(exchange)->scrub, data));
}

static void on_reply_finish(struct exchange *exchange, struct http_fields *trailers)
{
    timer_cancel(&ours(exchange)->line_wait);
    drop_cookies(exchange, trailers);
    if (update_scrub(exchange))
        survives(exchange, reply_scrub_finish(&ours(exchange)->scrub, trailers));
}

static void on_ending(struct exchange *exchange)
{
    struct broker_exchange *own = ours(exchange);
    list_remove(&own->wait.link);
    /* An origin that breaks off has fallen silent too. A hit in its last lines keeps them back. */
    if (own->line_wait.deadline && !exchange->origin.peer && !own->was_paused &&
        !exchange->client.paused && update_scrub(exchange))
        survives(exchange, reply_scrub_release_lines(&own->scrub));
    timer_cancel(&own->line_wait);
    exchange->scrubbed = own->scrub.hits.secrets;
    exchange->record.scrub_hits = own->scrub.hits.count;
}

static void on_release(struct exchange *exchange)
{
    rewrite_stream_free(&ours(exchange)->stream);
    reply_scrub_free(&ours(exchange)->scrub);
    valve_free(ours(exchange)->valve);
    let_go(ours(exchange)->later_keyring);
    let_go(ours(exchange)->keyring);
}

/*
 * The proxy hears of a reload after the broker, so it may name a policy version that has been
 * retired. That holds only briefly, or a compromised proxy could keep an old policy's secrets in
 * use.
 */
static struct policy_context *find_policy_context(const struct worker *worker,
                                                  const struct opening *opening)
{
    struct policy_context *in_force = policy_context_named(worker, opening->policy);
    if (in_force && in_force->version->generation == opening->generation)
        return in_force;
    struct policy_context *named = policy_context_find(worker, opening->generation);
    if (named && policy_context_has_just_retired(named) &&
        slice_equal(named->policy->name, opening->policy))
        return named;
    return in_force && opening->generation < in_force->version->generation ? in_force : NULL;
}

/* Nothing shows that it did come by that interface, so only the supervisor's gates are believed. */
static bool may_lack_ticket(const struct worker *worker, const struct opening *opening)
{
    const struct child_process *process = worker->process;
    if (!process->tenant_connections)
        return slice_is(opening->sandbox, process->sandbox);
    return tenant_is_interface(worker, opening->policy, opening->sandbox);
}

/*
 * The sandbox and the policy are the ticket's, whatever the proxy says. A bad one is no breach,
 * since the proxy hears of a reload later: its exchange is refused when it is judged.
 */
static struct policy_context *find_by_ticket(struct worker *worker, struct opening opening,
                                             struct tenant **tenant)
{
    if (!worker->ticket_cache.verifier)
        return NULL;
    if (ticket_cache_admit(worker, opening.ticket, tenant).refusal)
        return tenant_policy_context(worker, *tenant);
    opening.policy = (*tenant)->policy;
    struct policy_context *policy_context = find_policy_context(worker, &opening);
    return policy_context ? policy_context : tenant_policy_context(worker, *tenant);
}

static struct policy_context *find_by_name(const struct worker *worker,
                                           const struct opening *opening, struct tenant **tenant)
{
    struct policy_context *policy_context =
        may_lack_ticket(worker, opening) ? find_policy_context(worker, opening) : NULL;
    if (policy_context && worker->process->tenant_connections)
        *tenant = tenant_new(opening->policy, opening->sandbox);
    return policy_context;
}

struct http_end *broker_exchange_accept(void *worker, const struct opening *opening)
{
    static const struct exchange_type type = {
        .size = sizeof(struct broker_exchange),
        .request_head = on_request_head,
        .request_trailers = on_request_trailers,
        .request_data = on_request_data,
        .request_finish = on_request_finish,
        .reply_head = on_reply_head,
        .reply_data = on_reply_data,
        .reply_finish = on_reply_finish,
        .ending = on_ending,
        .release = on_release,
    };
    struct tenant *tenant = NULL;
    struct policy_context *policy_context = opening->ticket.length
                                                ? find_by_ticket(worker, *opening, &tenant)
                                                : find_by_name(worker, opening, &tenant);
    if (!policy_context)
        return NULL;
    struct exchange *exchange = exchange_new(policy_context, tenant, &type);
    tenant_release(tenant);
    exchange->record.id = policy_context->worker->next_wire_id++;
    /* Only the proxy knows where a request came from. All that can be checked is the form. */
    struct address client;
    if (address_parse(opening->client, &client))
        exchange_note_client(exchange, opening->client);
    exchange->destination.scheme = opening->secure ? SCHEME_HTTPS : SCHEME_HTTP;
    return &exchange->client;
}
