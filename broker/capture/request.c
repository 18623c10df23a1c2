#include "broker/aws/authorization.h"
#include "broker/exchange.h"
#include "broker/request/place.h"
#include "filter/credential.h"
#include "filter/operation.h"
#include "lib/url/url.h"
#include "policy/model_api.h"

/* The copy of the policy. Its further secrets take the places of those that the host has not. */
struct carried {
    struct policy policy;
    struct decision decision;
    struct secret secrets[POLICY_SECRET_LIMIT];
    secret_set added;
    struct slice values[POLICY_SECRET_LIMIT];
    /* These three are for the added ones that stand for a captured credential. */
    struct captured *captured[POLICY_SECRET_LIMIT];
    secret_set issuers[POLICY_SECRET_LIMIT];
    secret_set grounds[POLICY_SECRET_LIMIT]; /* whose rules let it go with this request */
};

struct issue capture_issue(struct exchange *exchange)
{
    const struct destination *destination = &exchange->destination;
    const char *endpoint = arena_format(
        &exchange->arena, "%s://%s:%u%.*s", scheme_name(destination->scheme), destination->host,
        destination->port, SLICE_PRINT(slice_before(exchange->request.target, '?')));
    return (struct issue){exchange->policy->name, exchange->sandbox,
                          .endpoint = slice_of(endpoint)};
}

/* Null, with the request refused, if there is no room. */
static struct secret *add_secret(struct exchange *exchange, const struct capture *capture)
{
    struct capturing *capturing = capturing_of(exchange);
    struct carried *carried = capturing->carried;
    if (!carried) {
        carried = capturing->carried = arena_array(&exchange->arena, 1, sizeof *carried);
        carried->policy = *exchange->policy;
        carried->policy.secrets = carried->secrets;
        for (size_t i = 0; i < exchange->policy->secret_count; i++)
            carried->secrets[i] = exchange->policy->secrets[i];
        carried->decision = exchange->decision;
    }
    size_t index = carried->policy.secret_count;
    if (index < POLICY_SECRET_LIMIT - 1) {
        carried->policy.secret_count++;
    } else if (~(carried->decision.bound | CAPTURED_SECRET)) {
        index = (size_t)__builtin_ctzll(~carried->decision.bound);
    } else {
        exchange_refuse(exchange, REFUSAL_OVERLOADED,
                        "its host has too many secrets and captured credentials");
        return NULL;
    }
    carried->added |= (secret_set)1 << index;
    carried->decision.bound |= (secret_set)1 << index;
    carried->decision.usable |= (secret_set)1 << index;
    /* An empty placeholder would match empty text. This one stands for nothing, and is no key. */
    carried->secrets[index] = (struct secret){.name = capture->name, .placeholder = SLICE("\n")};
    return &carried->secrets[index];
}

static void add_places(struct secret *secret, struct places more, struct arena *arena)
{
    struct place *all = arena_array(arena, secret->place_count + more.count, sizeof *all);
    for (size_t i = 0; i < secret->place_count + more.count; i++)
        all[i] = i < secret->place_count ? secret->places[i] : more.items[i - secret->place_count];
    secret->places = all;
    secret->place_count += more.count;
}

/* Whether its values go in a body, and this host issues some. No header would tell of those. */
static bool may_come_in_body(const struct capture *capture, const struct destination *destination)
{
    bool has_place = false;
    for (size_t i = 0; i < capture->in.count; i++)
        has_place |=
            capture->in.items[i].kind == PLACE_FORM || capture->in.items[i].kind == PLACE_JSON;
    if (!has_place)
        return false;
    struct host_entries entries;
    rule_index_find(&capture->from, destination, &entries);
    return rule_cursor_next(&(struct rule_cursor){.entries = &entries}) != NULL;
}

/* A capture's places are read, and checked for foreign keys, whatever the request carries. */
static bool add_capture(struct exchange *exchange, const struct capture *capture, bool is_named)
{
    bool is_destination = (exchange->decision.bound & CAPTURED_SECRET) &&
                          capture_decide(capture, &exchange->request).bound;
    bool goes_in = is_destination || may_come_in_body(capture, &exchange->destination);
    if (!goes_in && !(is_named && capture->back_in.count))
        return true;
    struct secret *secret = add_secret(exchange, capture);
    if (!secret)
        return false;
    secret->exclusive = is_destination && capture->exclusive;
    if (goes_in)
        add_places(secret, capture->in, &exchange->arena);
    if (is_named)
        add_places(secret, capture->back_in, &exchange->arena);
    return true;
}

static secret_set find_issuers(const struct policy *policy, const struct captured *captured)
{
    secret_set issuers = 0;
    for (struct slice name, rest = captured->issue.issuers; slice_next(&rest, ',', &name);) {
        const struct secret *secret = policy_diff_find_secret(policy, ~(secret_set)0, name);
        issuers |= secret ? (secret_set)1 << (secret - policy->secrets) : 0;
    }
    return issuers;
}

/* The secrets, or CAPTURED_SECRET, whose rules let a value go with this request. */
static secret_set find_grounds(struct exchange *exchange, const struct captured *captured,
                               const struct capture *capture, secret_set issuers)
{
    const struct request *request = &exchange->request;
    secret_set usable = exchange->decision.usable;
    struct url url;
    if (captured->is_withheld || request->destination->scheme != SCHEME_HTTPS ||
        (captured->url.length && (url_parse(captured->url, &url) ||
                                  !destination_equal(&url.destination, request->destination))))
        return 0;
    if (captured->is_refresh) {
        if (!slice_equal(captured->issue.endpoint, capture_issue(exchange).endpoint))
            return 0;
        return captured->issue.issuers.length && !issuers ? 0 : CAPTURED_SECRET;
    }
    if (usable & issuers)
        return usable & issuers;
    return usable & capture_decide(capture, request).usable;
}

static bool add_captured(struct exchange *exchange, struct captured *captured, struct slice text,
                         bool is_strict)
{
    const struct policy *policy = exchange->policy;
    const struct capture *capture = capture_find(policy, captured->capture);
    secret_set issuers = find_issuers(policy, captured);
    secret_set grounds = capture ? find_grounds(exchange, captured, capture, issuers) : 0;
    if (!grounds && is_strict)
        return exchange_refuse(
            exchange, REFUSAL_SECRET_NOT_BOUND, "a credential that was captured from %s %s",
            captured->issue.endpoint.data,
            captured->is_withheld
                ? "goes nowhere, unless a `capture` in the policy names that request"
            : captured->is_refresh ? "goes back only there"
                                   : "goes only where its issuing secret's `to`, or the `to` of a "
                                     "`capture` in the policy, says");
    struct slice placeholder = captured_placeholder_at(captured, &exchange->destination,
                                                       exchange->request.target, &exchange->arena);
    if (captured->has_href && slice_search(text, placeholder) == text.length)
        return !is_strict || exchange_refuse(exchange, REFUSAL_SECRET_NOT_BOUND,
                                             "a credential that was captured from %s goes only to "
                                             "the URL that came with it",
                                             captured->issue.endpoint.data);
    struct secret *secret = grounds ? add_secret(exchange, capture) : NULL;
    if (!secret)
        return !grounds;

    struct capturing *capturing = capturing_of(exchange);
    struct carried *carried = capturing->carried;
    size_t index = (size_t)(secret - carried->secrets);
    captured->references++;
    carried->captured[index] = captured;
    carried->issuers[index] = issuers;
    carried->grounds[index] = grounds;
    secret->placeholder = placeholder;
    capturing->keeps_range |= capture->keeps_range;
    if (capturing->named >> capture->number & 1)
        add_places(secret, capture->back_in, &exchange->arena);
    if (!captured->is_refresh)
        add_places(secret, capture->in, &exchange->arena);
    if (captured->header.length)
        add_places(secret,
                   (struct places){&(struct place){PLACE_HEADER, .name = captured->header}, 1},
                   &exchange->arena);
    /* With no AWS secret behind a key, the capture's `to` is its only bound. */
    static const struct aws_scope any_scope = {0};
    if (captured->is_aws && grounds == CAPTURED_SECRET)
        secret->aws = &any_scope;
    for (size_t i = 0; !captured->is_refresh && i < policy->secret_count; i++) {
        const struct secret *issuer = &policy->secrets[i];
        if (!secret_set_has(issuers, i))
            continue;
        if (captured->is_aws && issuer->aws)
            secret->aws = issuer->aws;
        else if (secret_set_has(grounds, i))
            add_places(secret, (struct places){issuer->places, issuer->place_count},
                       &exchange->arena);
    }
    return !captured->is_aws || secret->aws ||
           exchange_refuse(
               exchange, REFUSAL_SECRET_NOT_BOUND,
               "a captured AWS key signs only for what its issuing secret's `aws` lists");
}

static bool is_carried(const struct carried *carried, struct slice id)
{
    for (size_t i = 0; carried && i < POLICY_SECRET_LIMIT; i++) {
        if (carried->captured[i] && slice_ends_with(carried->captured[i]->placeholder, id))
            return true;
    }
    return false;
}

/* Unless it `is_strict`, a placeholder that cannot be used is plain text. */
static bool add_each_in(struct exchange *exchange, struct slice text, bool is_strict)
{
    struct issue tenant = {exchange->policy->name, .sandbox = exchange->sandbox};
    bool ok = true;
    for (struct slice id, rest = text; ok && captured_id_next(&rest, &id);) {
        if (is_carried(capturing_of(exchange)->carried, id))
            continue;
        struct captured *captured = captured_find(&tenant, id);
        ok = captured
                 ? add_captured(exchange, captured, text, is_strict)
                 : !is_strict ||
                       exchange_survives(exchange, failure_of(REFUSAL_CREDENTIAL_EXPIRED, NULL));
        if (captured)
            captured_release(captured);
    }
    return ok;
}

static bool add_each_in_field(struct exchange *exchange, const struct http_field *field)
{
    if (field->value.length < CAPTURED_ID_LENGTH)
        return true;
    if (field->kind != FIELD_AUTHORIZATION ||
        !slice_equal_fold(slice_take(field->value, 6), SLICE("Basic ")))
        return add_each_in(exchange, field->value, true);
    SCOPED(credential_free) struct credential credential = {0};
    credential_read(exchange->policy, field, &credential);
    return add_each_in(
        exchange, credential.is_basic ? buffer_slice(&credential.decoded) : field->value, true);
}

/* AWS checks this name, so it tells STS from the others on any host. Empty if there is none. */
static struct slice find_signed_service(const struct http_head *head)
{
    const struct http_field *field = http_fields_find(&head->fields, FIELD_AUTHORIZATION);
    struct aws_authorization authorization;
    return field && aws_authorization_parse(field->value, &authorization) ? authorization.service
                                                                          : (struct slice){0};
}

/* Any other host may ignore a signature, so there one proves nothing. */
static bool goes_to_aws(const struct exchange *exchange)
{
    bool found = false;
    for (size_t i = 0; i < exchange->policy->secret_count; i++)
        found |= exchange->policy->secrets[i].aws && secret_set_has(exchange->decision.usable, i);
    return found;
}

static enum capture_match match_capture(const struct exchange *exchange,
                                        const struct capture *capture, struct slice service)
{
    if (capture->service.length && !slice_equal(capture->service, service))
        return CAPTURE_NO;
    if (capture->service.length && !capture->from.first_written)
        return CAPTURE_YES;
    /* In a bucket, a path such as /token is only a file's name. */
    if (capture->is_built_in && !capture->service.length &&
        slice_starts_with(service, SLICE("s3")) && goes_to_aws(exchange))
        return CAPTURE_NO;
    return capture_match(capture, &exchange->request);
}

static void match_captures(struct exchange *exchange, const struct http_head *head)
{
    struct capturing *capturing = capturing_of(exchange);
    const struct policy *policy = exchange->policy;
    capturing->named = capturing->perhaps = 0;
    if (exchange->request.has_body && !captured_is_empty()) {
        struct issue issue = capture_issue(exchange);
        capturing->named = captured_find_endpoint(&issue, policy);
    }
    struct slice service = find_signed_service(head);
    for (size_t i = 0; i < policy->capture_count; i++) {
        enum capture_match match = match_capture(exchange, policy->captures[i], service);
        capturing->named |= (capture_set)(match == CAPTURE_YES) << i;
        capturing->perhaps |= (capture_set)(match == CAPTURE_PERHAPS) << i;
    }
}

bool capture_prepare(struct exchange *exchange, const struct http_head *head,
                     const struct slice *body)
{
    struct capturing *capturing = capturing_of(exchange);
    const struct policy *policy = exchange->policy;
    if (body)
        return add_each_in(exchange, *body, capturing->named != 0);
    capture_release_carried(capturing);
    match_captures(exchange, head);
    bool ok = true;
    for (size_t i = 0; ok && i < policy->capture_count; i++)
        ok = add_capture(exchange, policy->captures[i], capturing->named >> i & 1);
    for (size_t i = 0; ok && i < head->fields.count; i++)
        ok = add_each_in_field(exchange, &head->fields.items[i]);
    return ok && add_each_in(exchange, head->target, true);
}

void capture_extend(const struct capturing *capturing, struct rewrite *rewrite, bool has_values)
{
    struct carried *carried = capturing->carried;
    if (!carried)
        return;
    for (size_t i = 0; i < POLICY_SECRET_LIMIT; i++) {
        if (!secret_set_has(carried->added, i))
            carried->values[i] = rewrite->values[i];
        else if (carried->captured[i] && has_values)
            carried->values[i] = carried->captured[i]->value;
    }
    rewrite->policy = &carried->policy;
    rewrite->decision = &carried->decision;
    rewrite->values = carried->values;
}

static secret_set translate(const struct carried *carried, secret_set swapped,
                            const secret_set *meanings)
{
    secret_set own = swapped & ~carried->added;
    for (size_t i = 0; i < POLICY_SECRET_LIMIT; i++)
        own |= secret_set_has(swapped, i) ? meanings[i] : 0;
    return own;
}

secret_set capture_translate(const struct capturing *capturing, secret_set swapped)
{
    const struct carried *carried = capturing->carried;
    return carried ? translate(carried, swapped, carried->grounds) : swapped;
}

void capture_note_swapped(struct capturing *capturing, secret_set swapped)
{
    const struct carried *carried = capturing->carried;
    capturing->issuers = carried ? translate(carried, swapped, carried->issuers) : swapped;
}

/* Whether a server might take parameters from the body: as a form, as JSON, or in doubt. */
static void choose_body_reading(struct exchange *exchange, const struct http_head *head)
{
    struct capturing *capturing = capturing_of(exchange);
    struct slice type = {0};
    size_t count = http_fields_count(&head->fields, SLICE("Content-Type"), &type);
    bool is_plain = count <= 1 && !slice_has(type, ',') && declares_plain_text(&head->fields);
    type = slice_before(slice_trim(slice_before(type, ';')), ' ');
    capturing->marks.is_form = slice_ends_with_fold(type, SLICE("urlencoded"));
    if (!is_plain || slice_equal_fold(slice_take(type, 10), SLICE("multipart/"))) {
        capturing->marks.is_unreadable = true;
        return;
    }
    /* Many servers parse a body whatever its type says. */
    capturing->reads_body = true;
    capturing->is_opaque = type.length && !slice_ends_with_fold(type, SLICE("json")) &&
                           !capturing->marks.is_form &&
                           !slice_equal_fold(type, SLICE("text/plain"));
}

/*
 * A registry's client repeats its login's name as `account`, and some servers compare the two. The
 * parameter is optional, so it is left out where it holds a placeholder.
 */
static void drop_account(struct exchange *exchange, struct http_head *head)
{
    struct slice path;
    struct slice query;
    if (!slice_cut(head->target, '?', &path, &query))
        return;
    for (struct slice pair, name, value, rest = query; slice_next(&rest, '&', &pair);) {
        if (!slice_cut(pair, '=', &name, &value) || !slice_is(name, "account") ||
            placeholder_find_escaped(exchange->policy, value, true) == NO_SECRET)
            continue;
        struct slice before = slice_take(head->target, (size_t)(pair.data - head->target.data));
        before.length -= !rest.length;
        head->target = slice_of(arena_format(&exchange->arena, "%.*s%.*s", SLICE_PRINT(before),
                                             (int)rest.length, rest.length ? rest.data : ""));
        return;
    }
}

void capture_expect_reply(struct exchange *exchange, struct http_head *head)
{
    struct capturing *capturing = capturing_of(exchange);
    if (capturing->named)
        drop_account(exchange, head);
    capturing->marks.policy = exchange->policy;
    marks_read_query(&capturing->marks,
                     slice_drop(head->target, slice_find(head->target, '?') + 1));
    /* A model's API has its token endpoint at a path that a rule names, and long bodies. */
    if (head->has_body &&
        (capturing->named ||
         model_api_of(exchange->policy, &exchange->destination) == MODEL_API_NONE))
        choose_body_reading(exchange, head);
    bool reads_reply = false;
    for (capture_set rest = capturing->named | capturing->perhaps | capturing->marks.found; rest;
         rest &= rest - 1)
        reads_reply |= capture_reads_body(exchange->policy->captures[__builtin_ctzll(rest)]);
    if (capturing->keeps_range)
        broker_exchange_of(exchange)->scrub.range.kind = RANGE_UNTOUCHED;
    if (reads_reply) {
        http_fields_drop(&head->fields, SLICE("Range"));
        http_fields_drop(&head->fields, SLICE("x-ms-range"));
    }
}

void capture_retire_carried(const struct capturing *capturing, const struct minting_reply *reply)
{
    for (size_t i = 0; capturing->carried && i < POLICY_SECRET_LIMIT; i++) {
        struct captured *old = capturing->carried->captured[i];
        for (size_t j = 0; old && old->is_refresh && j < reply->count; j++) {
            if (reply->minted[j].is_refresh &&
                !slice_equal(reply->minted[j].placeholder, old->placeholder))
                captured_retire(old);
        }
    }
}

void capture_release_carried(struct capturing *capturing)
{
    for (size_t i = 0; capturing->carried && i < POLICY_SECRET_LIMIT; i++) {
        if (capturing->carried->captured[i])
            captured_release(capturing->carried->captured[i]);
    }
    capturing->carried = NULL;
}
