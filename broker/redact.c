/*
 * Overwrites every secret in a reply (broker/scrub/reply.h). It writes the result to the client
 * itself and passes nothing on, so no byte of the origin's can go round it.
 */
#include "broker/broker.h"
#include "broker/exchange.h"
#include "broker/scrub/valve.h"
#include "filter/record.h"
#include "policy/decision.h"

/* Milliseconds for which a stream's last line waits, in case a secret is wrapped onto the next. */
enum {
    LINE_WAIT = 200,
    LINE_WAIT_AFTER_PAUSE = 1000, /* the origin needs a round trip to start again */
};

static void drop_cookies(struct exchange *exchange, struct http_fields *fields)
{
    struct rewrite rewrite = broker_exchange_rewrite(exchange);
    if (rewrite_is_exclusive(&rewrite))
        http_fields_remove(fields, FIELD_SET_COOKIE);
}

static void let_go(struct keyring *keyring)
{
    if (keyring)
        keyring_return_scrubber(keyring);
    keyring_release(keyring);
}

static void let_go_captured(struct task *task)
{
    struct broker_exchange *own = CONTAINER_OF(task, struct broker_exchange, let_go_captured);
    captured_scrubber_release(own->captured);
    own->captured = NULL;
    own->scrub.later.captured = NULL;
}

/* For this turn of the loop only, or each idle stream would keep an old scrubber in memory. */
static void hold_captured(struct exchange *exchange)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    let_go_captured(&own->let_go_captured);
    own->captured = captured_scrubber_hold(exchange->policy->name);
    if (!own->captured)
        return;
    own->scrub.later.captured = own->captured->scrubber;
    own->let_go_captured.run = let_go_captured;
    task_schedule(exchange->worker->loop, &own->let_go_captured);
}

/*
 * A rotation or a reload may have brought values since the request went out. False, with the
 * exchange ended, if the reply cannot be searched for them.
 */
static bool update_scrub(struct exchange *exchange)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    struct policy_context *policy_context = exchange->policy_context;
    hold_captured(exchange);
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
        return exchange_survives(exchange, failure_of(REFUSAL_OVERLOADED, error.message));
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
    struct broker_exchange *own = broker_exchange_of(exchange);
    if (!exchange_survives(exchange, failure) || !exchange->client.peer)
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
        follow_up(exchange, reply_scrub_resume(&broker_exchange_of(exchange)->scrub));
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

static bool on_head(struct exchange *exchange, struct http_head *head)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    drop_cookies(exchange, &head->fields);
    if (!update_scrub(exchange) ||
        !exchange_survives(exchange, reply_scrub_head(&own->scrub, head)))
        return false;
    record_reply(exchange, head);
    timer_init(&own->line_wait, exchange->worker->loop, on_line_wait);
    if (own->scrub.compressed && exchange->origin.peer)
        own->valve = valve_insert(&exchange->origin, exchange->worker->loop, catch_up, exchange);
    return false;
}

static bool on_data(struct exchange *exchange, struct slice data)
{
    if (update_scrub(exchange))
        follow_up(exchange, reply_scrub_data(&broker_exchange_of(exchange)->scrub, data));
    return false;
}

static bool on_finish(struct exchange *exchange, struct http_fields *trailers)
{
    timer_cancel(&broker_exchange_of(exchange)->line_wait);
    drop_cookies(exchange, trailers);
    if (update_scrub(exchange))
        exchange_survives(exchange,
                          reply_scrub_finish(&broker_exchange_of(exchange)->scrub, trailers));
    return false;
}

static void on_end(struct exchange *exchange, struct failure *failure)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    (void)failure;
    /* An origin that breaks off has fallen silent too. A hit in its last lines keeps them back. */
    if (own->line_wait.deadline && !exchange->origin.peer && !own->was_paused &&
        !exchange->client.paused && update_scrub(exchange))
        exchange_survives(exchange, reply_scrub_release_lines(&own->scrub));
    timer_cancel(&own->line_wait);
    exchange->scrubbed = own->scrub.hits.secrets;
    exchange->record.scrub_hits = own->scrub.hits.count;
}

static void on_release(struct exchange *exchange)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    reply_scrub_free(&own->scrub);
    valve_free(own->valve);
    let_go(own->later_keyring);
    task_cancel(&own->let_go_captured);
    let_go_captured(&own->let_go_captured);
}

const struct filter redact_filter = {on_head, on_data, on_finish, on_end, on_release};
