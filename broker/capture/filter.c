/*
 * The capture phase. It holds a reply that may mint credentials until that is whole, keeps the
 * values, and passes the reply on with placeholders. Redact then overwrites any other copy.
 */
#include <sodium.h>

#include "broker/capture/export.h"
#include "broker/exchange.h"
#include "filter/credential.h"
#include "filter/record.h"

#define BODY_LIMIT ((size_t)1024 * 1024)

enum {
    STATUS_PARTIAL_CONTENT = 206,
    WITHHELD_LIMIT = 16, /* in one reply, which bounds the locked memory of the search for them */
};

static bool refuse(struct exchange *exchange, const char *reason)
{
    return exchange_survives(exchange, failure_of(REFUSAL_CAPTURE_FAILED, reason));
}

/* Those whose values a successful reply is expected to hold. */
static capture_set find_expected(const struct capturing *capturing, const struct http_head *head)
{
    return head->status < 300 ? capturing->named | capturing->marks.found : 0;
}

static bool may_hold_parameters(const struct http_head *head)
{
    struct slice type = {0};
    http_fields_count(&head->fields, SLICE("Content-Type"), &type);
    type = slice_trim(slice_before(type, ';'));
    return slice_equal_fold(type, SLICE("application/json")) ||
           slice_equal_fold(type, SLICE("text/xml")) ||
           slice_ends_with_fold(type, SLICE("urlencoded"));
}

/* In doubt, a reply is read only if it says that it is JSON, a form or STS's XML, so streams flow.
 */
static capture_set find_possible(struct exchange *exchange, const struct http_head *head)
{
    const struct capturing *capturing = capturing_of(exchange);
    capture_set doubtful = capturing->perhaps;
    bool is_unread = capturing->marks.is_unreadable && !capturing->is_opaque;
    for (size_t i = 0; is_unread && i < exchange->policy->capture_count; i++)
        doubtful |= (capture_set)(exchange->policy->captures[i]->mark.length > 0) << i;
    return capturing->named | capturing->marks.found |
           (doubtful && may_hold_parameters(head) ? doubtful : 0);
}

/* The agent may do so by fetching a file with a mark in the query, or by having a value echoed. */
static bool may_be_chosen(struct exchange *exchange, const struct capture *capture)
{
    const struct capturing *capturing = capturing_of(exchange);
    bool is_post = slice_is(exchange->request.method, "POST");
    /* A server may ignore a method override, and serve a file at that path. */
    if (!is_post && capture->methods &&
        !(capture->methods & method_find_fold(exchange->request.method)))
        return true;
    capture_set trusted = capturing->named | (is_post ? capturing->marks.in_body : 0);
    trusted &= ~capturing->marks.echoed;
    return !(trusted >> capture->number & 1);
}

/* A value passes as its issuer's own on an exclusive host, so a chosen one has no such issuer. */
static secret_set find_issuers(struct exchange *exchange, const struct minting_reply *reply)
{
    const struct capturing *capturing = capturing_of(exchange);
    const struct policy *policy = exchange->policy;
    bool is_trusted = capturing->issuers != 0;
    for (size_t i = 0; i < reply->count; i++) {
        const struct capture *capture = reply->minted[i].capture;
        is_trusted &= !may_be_chosen(exchange, capture);
        /* Any other service of AWS may hand back a key that the agent has put there. */
        is_trusted &= !capture->is_aws || !capture->is_built_in || capture->service.length;
    }
    if (is_trusted)
        return capturing->issuers;
    secret_set open = 0;
    for (size_t i = 0; i < policy->secret_count; i++)
        open |= (secret_set)!policy->secrets[i].exclusive << i;
    return open & (capturing->issuers ? capturing->issuers : exchange->decision.bound);
}

/* A stored secret keeps its own placeholder, and gains no destination by being echoed. */
static bool check_against_secrets(struct exchange *exchange, struct minted *minted)
{
    struct broker_exchange *own = broker_exchange_of(exchange);
    for (size_t i = 0; i < exchange->policy->secret_count; i++) {
        struct slice value = own->keyring->values[0][i];
        if (value.length == minted->value.length &&
            sodium_memcmp(value.data, minted->value.data, value.length) == 0) {
            minted->placeholder = exchange->policy->secrets[i].placeholder;
            return true;
        }
    }
    SCOPED(buffer_free) struct buffer masked = {0};
    struct scrub_hits hits = {0};
    scrubber_mask(own->scrub.scrubber, minted->value, minted->value.length, &masked, &hits);
    return !hits.count || !minted->capture->to.first_written ||
           refuse(exchange, "it holds one of the policy's secrets");
}

/* Such as oauth:access_token, each once. */
static void record_minted(struct exchange *exchange, const struct minting_reply *reply)
{
    SCOPED(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < reply->count; i++) {
        const struct minted *minted = &reply->minted[i];
        if (i && minted->place == minted[-1].place)
            continue;
        struct slice name = {0};
        for (struct slice rest = minted->place->name; rest.length;)
            slice_next(&rest, '/', &name);
        buffer_printf(&names, "%s%s:%.*s", i ? "," : "", minted->capture->name.data,
                      SLICE_PRINT(name));
    }
    exchange->record.captured = arena_copy(&exchange->arena, buffer_slice(&names));
}

static bool keep_values(struct exchange *exchange, struct minting_reply *reply)
{
    for (size_t i = 0; i < reply->count; i++) {
        if (!check_against_secrets(exchange, &reply->minted[i]))
            return false;
    }
    SCOPED(buffer_free) struct buffer issuers = {0};
    record_name_secrets(exchange, find_issuers(exchange, reply), &issuers);
    /*
     * Scrubbing a text of the agent's choice would blot it out of every tenant's replies. It would
     * also tell the agent whether "Bearer a" is how the echo of a token begins.
     */
    for (struct minted *each = reply->minted; each < reply->minted + reply->count; each++)
        each->is_withheld = !buffer_length(&issuers) && !each->capture->to.first_written &&
                            !each->capture->is_aws && may_be_chosen(exchange, each->capture);
    struct issue issue = capture_issue(exchange);
    issue.issuers = buffer_slice(&issuers);
    struct error error;
    if (!captured_add(&issue, reply->minted, reply->count, reply->arena, &error))
        return refuse(exchange, error.message);
    capture_retire_carried(capturing_of(exchange), reply);
    record_minted(exchange, reply);
    return true;
}

/* A path that a built-in capture names may be something else, so there a value must be named. */
static bool check_format(struct exchange *exchange, const struct http_head *head,
                         const struct minting_reply *reply)
{
    for (capture_set rest = find_expected(capturing_of(exchange), head); rest; rest &= rest - 1) {
        const struct capture *capture = exchange->policy->captures[__builtin_ctzll(rest)];
        bool is_unread = reply->unread >> __builtin_ctzll(rest) & 1;
        if ((is_unread && (!capture->is_built_in || (capture->is_aws && capture->service.length) ||
                           capture_is_named_in(capture, reply->body))) ||
            (capture->is_aws && !reply->count && slice_contains(reply->body, "SecretAccessKey")))
            return refuse(exchange, "the reply is malformed, or not in the expected format");
    }
    return true;
}

/* Redact knows no withheld value. What it does know is hidden first, so no guess is confirmed. */
static bool check_for_copies(struct exchange *exchange, const struct minting_reply *reply,
                             struct slice body)
{
    struct scrub_value *values = arena_array(reply->arena, reply->count, sizeof *values);
    size_t count = 0;
    for (size_t i = 0; i < reply->count; i++) {
        if (reply->minted[i].is_withheld && reply->minted[i].value.length >= LEAST_SEARCHED)
            values[count++].value = reply->minted[i].value;
    }
    if (!count)
        return true;
    if (count > WITHHELD_LIMIT)
        return refuse(exchange, "it holds too many");
    struct error error;
    struct scrubber *withheld = scrubber_new(values, count, &error);
    if (!withheld)
        return refuse(exchange, error.message);

    SCOPED(buffer_free) struct buffer whole = {0};
    buffer_append(&whole, body);
    for (size_t i = 0; i < reply->fields->count; i++)
        buffer_printf(&whole, "\n%.*s", SLICE_PRINT(reply->fields->items[i].value));
    struct slice text = buffer_slice(&whole);
    SCOPED(buffer_free) struct buffer hidden = {0};
    buffer_append(&hidden, text);
    struct scrub_hits known = {0};
    scrubber_mask(broker_exchange_of(exchange)->scrub.scrubber, text, text.length, &hidden, &known);
    struct captured_scrubber *captured = captured_scrubber_hold(exchange->policy->name);
    if (captured)
        scrubber_mask(captured->scrubber, text, text.length, &hidden, &known);
    captured_scrubber_release(captured);

    struct scrub_hits copies = {0};
    buffer_clear(&whole);
    scrubber_mask(withheld, buffer_slice(&hidden), buffer_length(&hidden), &whole, &copies);
    scrubber_free(withheld);
    return !copies.count || refuse(exchange, "the reply has another copy of it");
}

static void drop_digests(struct http_fields *fields)
{
    static const char *const names[] = {"Content-MD5", "Content-Digest", "Repr-Digest", "Digest",
                                        "ETag"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        http_fields_drop(fields, slice_of(names[i]));
}

/* Changes the head's fields, and adds the new body. False if it has refused the reply. */
static bool replace_values(struct exchange *exchange, struct http_head *head, struct slice body,
                           struct buffer *output, struct arena *arena)
{
    SCOPED(minting_reply_free) struct minting_reply reply = {arena, &head->fields, .body = body};
    const char *problem =
        minting_reply_read(&reply, exchange->policy, find_possible(exchange, head));
    if (problem)
        return refuse(exchange, problem);
    if (!check_format(exchange, head, &reply) || (reply.count && !keep_values(exchange, &reply)))
        return false;
    minting_reply_write(&reply, output);
    if (reply.count)
        drop_digests(&head->fields);
    return check_for_copies(exchange, &reply, buffer_slice(output));
}

static bool on_head(struct exchange *exchange, struct http_head *head)
{
    struct capturing *capturing = capturing_of(exchange);
    capture_set possible = http_is_interim(head) ? 0 : find_possible(exchange, head);
    bool reads_body = false;
    for (capture_set rest = possible; rest; rest &= rest - 1)
        reads_body |= capture_reads_body(exchange->policy->captures[__builtin_ctzll(rest)]);
    if (!reads_body || (!head->has_body && !head->is_websocket)) {
        SCOPED(buffer_free) struct buffer none = {0};
        return !possible ||
               replace_values(exchange, head, (struct slice){0}, &none, &exchange->arena);
    }
    enum coding coding = reply_coding(&head->fields);
    if (head->is_websocket || head->status == STATUS_PARTIAL_CONTENT || coding == CODING_UNREADABLE)
        return refuse(exchange, "the reply is a part, a WebSocket, or in an unknown coding");

    capturing->charge.account = exchange->pace.itself.account;
    capturing->head = arena_array(&exchange->arena, 1, sizeof *head);
    *capturing->head = http_head_copy(head, &exchange->arena);
    if (coding != CODING_IDENTITY) {
        capturing->decoder = decoder_new(coding, capturing->charge.account);
        http_fields_drop(&capturing->head->fields, SLICE("Content-Encoding"));
    }
    return false;
}

static void pass_on(struct exchange *exchange, struct slice body)
{
    struct http_head *head = capturing_of(exchange)->head;
    capturing_of(exchange)->head = NULL;
    chain_reply_head(exchange, PHASE_EDIT, head);
    if (body.length && exchange->state != EXCHANGE_ENDED)
        chain_reply_data(exchange, PHASE_EDIT, body);
}

static void let_go(struct capturing *capturing)
{
    buffer_free(&capturing->body);
    charge_set(&capturing->charge, 0);
}

/* A capture for all of an AWS service also meets its long lists, which name no value. */
static bool expects_value_in(struct exchange *exchange, struct slice start)
{
    const struct capturing *capturing = capturing_of(exchange);
    bool expects = false;
    for (capture_set rest = find_expected(capturing, capturing->head); rest; rest &= rest - 1) {
        const struct capture *capture = exchange->policy->captures[__builtin_ctzll(rest)];
        expects |= !capture->service.length || capture_is_named_in(capture, start);
    }
    return expects;
}

/* False once it holds no more. What is too long for a token reply passes if none was expected. */
static bool hold(struct exchange *exchange, struct slice text)
{
    struct capturing *capturing = capturing_of(exchange);
    buffer_append(&capturing->body, text);
    if (buffer_length(&capturing->body) <= BODY_LIMIT)
        return charge_try(&capturing->charge, capturing->body.capacity, BUDGET_KEEP) ||
               exchange_refuse(exchange, REFUSAL_OVERLOADED, "too many bodies are waiting");
    if (capturing->decoder || expects_value_in(exchange, buffer_slice(&capturing->body)))
        return refuse(exchange, "the reply is over 1 MiB");
    pass_on(exchange, buffer_slice(&capturing->body));
    let_go(capturing);
    return false;
}

static bool on_data(struct exchange *exchange, struct slice data)
{
    struct capturing *capturing = capturing_of(exchange);
    if (!capturing->head)
        return true;
    if (!capturing->decoder) {
        hold(exchange, data);
        return false;
    }
    for (bool goes_on = true; goes_on;) {
        struct decoded step = decoder_step(capturing->decoder, data);
        data = slice_drop(data, step.consumed);
        if (step.fault)
            return refuse(exchange, "the compressed reply cannot be decoded");
        goes_on = hold(exchange, step.text) && (data.length || step.has_more);
    }
    return false;
}

static bool on_finish(struct exchange *exchange, struct http_fields *trailers)
{
    struct capturing *capturing = capturing_of(exchange);
    struct http_head *head = capturing->head;
    if (!head)
        return true;
    if (capturing->decoder && decoder_is_unfinished(capturing->decoder))
        return refuse(exchange, "the compressed reply is cut short");
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(buffer_free) struct buffer body = {0};
    if (!replace_values(exchange, head, buffer_slice(&capturing->body), &body, &arena) ||
        !export_login(exchange, head->status, buffer_slice(&capturing->body)))
        return false;
    drop_digests(trailers);
    if (head->length != HTTP_LENGTH_UNKNOWN) {
        head->length = buffer_length(&body);
        head->has_body = head->length > 0;
    }
    pass_on(exchange, buffer_slice(&body));
    let_go(capturing);
    return exchange->state != EXCHANGE_ENDED;
}

static void on_release(struct exchange *exchange)
{
    struct capturing *capturing = capturing_of(exchange);
    let_go(capturing);
    if (capturing->decoder)
        decoder_free(capturing->decoder);
    marks_free(&capturing->marks);
    capture_release_carried(capturing);
}

const struct filter capture_filter = {on_head, on_data, on_finish, .release = on_release};
