#include "broker/aws/signing.h"

#include <time.h>

#include "broker/aws/authorization.h"
#include "broker/aws/chunks.h"
#include "broker/aws/signature.h"
#include "filter/credential.h"
#include "lib/base/encoding.h"

#define DATE_FIELD SLICE("x-amz-date")
#define PAYLOAD_FIELD SLICE("x-amz-content-sha256")
#define SIGNED_CHUNKS "STREAMING-" AWS_ALGORITHM "-PAYLOAD"
#define TOKEN_FIELD SLICE("x-amz-security-token")
#define EXPRESS_TOKEN_FIELD SLICE("x-amz-s3session-token")

/* In seconds. An origin may echo a signature, so none is made that would be of use later on. */
enum {
    AHEAD_LIMIT = 5 * 60,
    BEHIND_LIMIT = 15 * 60,
};

/* What a request asks to have signed. */
struct claim {
    size_t secret;
    struct aws_authorization authorization;
    struct slice timestamp;
    struct slice payload_hash; /* empty if the request states none */
};

static const char *const object_services[] = {"s3", "s3-object-lambda", "s3-outposts", "s3express",
                                              NULL};
static const char *const chunked_payloads[] = {SIGNED_CHUNKS, SIGNED_CHUNKS "-TRAILER", NULL};
static const char *const unsigned_payloads[] = {"UNSIGNED-PAYLOAD",
                                                "STREAMING-UNSIGNED-PAYLOAD-TRAILER", NULL};

static size_t find_signer(const struct rewrite *rewrite, const struct http_head *head)
{
    for (size_t i = 0; i < head->fields.count; i++) {
        size_t secret = credential_find_signer(rewrite->policy, &head->fields.items[i]);
        if (secret_set_has(rewrite->decision->usable, secret))
            return secret;
    }
    return NO_SECRET;
}

static bool is_presigned(const struct rewrite *rewrite, struct slice target)
{
    bool found = false;
    struct slice query = slice_drop(target, slice_find(target, '?') + 1);
    for (struct slice piece, name, value; !found && slice_next(&query, '&', &piece);) {
        slice_cut(piece, '=', &name, &value);
        if (!slice_is(name, "X-Amz-Credential") && !slice_is(name, "AWSAccessKeyId"))
            continue;
        struct buffer decoded = {0};
        decode_percent(&decoded, value, true);
        value = buffer_slice(&decoded);
        size_t secret =
            placeholder_find(rewrite->policy, slice_take(value, slice_find(value, '/')));
        found = secret != NO_SECRET && rewrite->policy->secrets[secret].aws;
        buffer_free(&decoded);
    }
    return found;
}

static bool signs_header(const struct claim *claim, struct slice wanted)
{
    struct slice names = claim->authorization.signed_headers;
    for (struct slice name; slice_next(&names, ';', &name);) {
        if (slice_equal(name, wanted))
            return true;
    }
    return false;
}

/* Each of these three gives the problem, or null. */
static const char *read_authorization(const struct http_head *head, struct claim *claim)
{
    struct slice value = {0};
    if (http_fields_count(&head->fields, SLICE("authorization"), &value) != 1)
        return "a signed request must have one Authorization field";
    if (!slice_starts_with(value, SLICE(AWS_ALGORITHM " ")))
        return "keyhole signs only with " AWS_ALGORITHM ", not SigV4a; use a regional endpoint";
    if (!aws_authorization_parse(value, &claim->authorization))
        return "its Authorization is not a well-formed AWS Signature Version 4";
    if (!signs_header(claim, SLICE("host")) || signs_header(claim, SLICE("authorization")))
        return "its SignedHeaders must include host, and not authorization";
    return NULL;
}

static const char *read_timestamp(const struct http_head *head, struct claim *claim)
{
    int64_t seconds = 0;
    if (http_fields_count(&head->fields, DATE_FIELD, &claim->timestamp) != 1 ||
        !aws_timestamp_parse(claim->timestamp, &seconds) ||
        !slice_equal(slice_take(claim->timestamp, 8), claim->authorization.day))
        return "it must have one X-Amz-Date, as YYYYMMDDTHHMMSSZ, on the day of its Credential";
    int64_t ahead = seconds - time(NULL);
    if (ahead > AHEAD_LIMIT || ahead < -BEHIND_LIMIT)
        return "its X-Amz-Date is over 5 minutes ahead of keyhole's clock or over 15 behind";
    return NULL;
}

static const char *read_payload_hash(const struct http_head *head, struct claim *claim)
{
    size_t count = http_fields_count(&head->fields, PAYLOAD_FIELD, &claim->payload_hash);
    if (count == 1 && slice_is_among(claim->payload_hash, chunked_payloads))
        return head->has_body ? NULL : "it announces signed chunks, and has no body";
    if (count == 0 || (count == 1 && (aws_is_digest(claim->payload_hash) ||
                                      slice_is_among(claim->payload_hash, unsigned_payloads))))
        return NULL;
    return "keyhole cannot sign events; X-Amz-Content-SHA256 must be one hex digest, "
           "UNSIGNED-PAYLOAD, or one of S3's words for chunks";
}

/* Leaves the buffer empty. */
static struct slice move_to_arena(struct buffer *text, struct arena *arena)
{
    struct slice copy = arena_copy(arena, buffer_slice(text));
    buffer_free(text);
    return copy;
}

static struct failure refuse_scope(const struct rewrite *rewrite, const struct secret *secret,
                                   const char *list)
{
    struct buffer detail = {0};
    buffer_printf(&detail, "%.*s signs only for what secrets.%.*s.aws.%s lists",
                  SLICE_PRINT(secret->name), SLICE_PRINT(secret->name), list);
    return (struct failure){.refusal = REFUSAL_SECRET_NOT_BOUND,
                            .detail = move_to_arena(&detail, rewrite->arena)};
}

/* A captured key's token has the key's own placeholder. */
static bool has_other_token(const struct http_head *head, struct slice name,
                            const struct secret *secret)
{
    struct slice value = {0};
    size_t count = http_fields_count(&head->fields, name, &value);
    return count > 1 || (count == 1 && !slice_equal(value, secret->placeholder));
}

static struct failure read_claim(const struct rewrite *rewrite, const struct http_head *head,
                                 struct claim *claim)
{
    const char *problem = read_authorization(head, claim);
    problem = problem ? problem : read_timestamp(head, claim);
    problem = problem ? problem : read_payload_hash(head, claim);
    if (problem)
        return failure_of(REFUSAL_MALFORMED, problem);

    const struct secret *secret = &rewrite->policy->secrets[claim->secret];
    /* Only a captured key can be without these lists. */
    if (secret->aws->services &&
        !slice_is_among(claim->authorization.service, secret->aws->services))
        return refuse_scope(rewrite, secret, "services");
    if (secret->aws->regions && !slice_is_among(claim->authorization.region, secret->aws->regions))
        return refuse_scope(rewrite, secret, "regions");
    if (has_other_token(head, TOKEN_FIELD, secret) ||
        has_other_token(head, EXPRESS_TOKEN_FIELD, secret))
        return failure_of(REFUSAL_FOREIGN_CREDENTIAL,
                          "keyhole adds X-Amz-Security-Token itself; unset AWS_SESSION_TOKEN");
    return (struct failure){0};
}

static void add_token(struct http_fields *fields, struct slice token, struct arena *arena)
{
    struct http_field *items = arena_array(arena, fields->count + 1, sizeof *items);
    memcpy(items, fields->items, fields->count * sizeof *items);
    items[fields->count] = http_field_make(SLICE("X-Amz-Security-Token"), token);
    *fields = (struct http_fields){items, fields->count + 1};
}

static void list_if_present(struct buffer *list, const struct http_head *head, struct slice name)
{
    if (!slice_is(name, "host") && http_fields_count(&head->fields, name, NULL) == 0)
        return;
    if (buffer_length(list))
        buffer_put_u8(list, ';');
    buffer_append(list, name);
}

/*
 * The agent's list, less the fields that keyhole has dropped (Expect, Cookie and the hop-by-hop
 * ones), and with the token in its place in the order.
 */
static struct slice list_signed_headers(const struct http_head *head, struct slice names,
                                        struct arena *arena)
{
    struct buffer list = {0};
    struct slice name;
    bool more = slice_next(&names, ';', &name);
    for (; more && aws_compare(name, TOKEN_FIELD) < 0; more = slice_next(&names, ';', &name))
        list_if_present(&list, head, name);
    list_if_present(&list, head, TOKEN_FIELD);
    for (; more; more = slice_next(&names, ';', &name)) {
        if (!slice_equal(name, TOKEN_FIELD))
            list_if_present(&list, head, name);
    }
    return move_to_arena(&list, arena);
}

/* `authorization` ends in the signature that the first chunk's builds on. */
static struct aws_chunks *begin_chunks(const struct claim *claim, struct slice secret_key,
                                       struct slice authorization, struct arena *arena)
{
    struct aws_chunks *chunks = arena_array(arena, 1, sizeof *chunks);
    chunks->signer = (struct aws_signer){secret_key, arena_copy(arena, claim->timestamp),
                                         arena_copy(arena, claim->authorization.scope)};
    memcpy(chunks->signature,
           slice_drop(authorization, authorization.length - AWS_DIGEST_LENGTH).data,
           AWS_DIGEST_LENGTH);
    chunks->has_trailer = !slice_is(claim->payload_hash, SIGNED_CHUNKS);
    return chunks;
}

static void sign(struct rewrite *rewrite, const struct claim *claim, struct http_head *head,
                 const struct slice *body)
{
    struct arena *arena = rewrite->arena;
    struct aws_credentials credentials = aws_credentials_split(rewrite->values[claim->secret]);
    http_fields_drop(&head->fields, TOKEN_FIELD);
    if (http_fields_count(&head->fields, EXPRESS_TOKEN_FIELD, NULL))
        http_fields_replace(&head->fields, EXPRESS_TOKEN_FIELD, credentials.session_token);
    else if (credentials.session_token.length)
        add_token(&head->fields, credentials.session_token, arena);

    struct buffer text = {0};
    struct http_head sent = *head;
    destination_write_authority(rewrite->destination, &text);
    sent.authority = move_to_arena(&text, arena);
    if (body)
        sent.length = body->length;

    struct aws_request request = {
        .head = &sent,
        .signed_headers = list_signed_headers(head, claim->authorization.signed_headers, arena),
        .payload_hash = claim->payload_hash,
        .path_is_object_key = slice_is_among(claim->authorization.service, object_services),
    };
    if (request.payload_hash.length == 0) {
        REQUIRE(body || !head->has_body);
        aws_write_digest(&text, body ? *body : SLICE(""));
        request.payload_hash = move_to_arena(&text, arena);
    }
    aws_write_authorization(&text, &request, &credentials, claim->timestamp,
                            claim->authorization.scope);
    if (slice_is_among(claim->payload_hash, chunked_payloads))
        rewrite->stream.chunks =
            begin_chunks(claim, credentials.secret_key, buffer_slice(&text), arena);
    http_fields_find(&head->fields, FIELD_AUTHORIZATION)->value = move_to_arena(&text, arena);
}

bool aws_needs_body(const struct rewrite *rewrite, const struct http_head *head)
{
    return head->has_body && find_signer(rewrite, head) != NO_SECRET &&
           http_fields_count(&head->fields, PAYLOAD_FIELD, NULL) == 0;
}

struct failure aws_sign(struct rewrite *rewrite, struct http_head *head, const struct slice *body)
{
    if (is_presigned(rewrite, head->target))
        return failure_of(REFUSAL_SECRET_NOT_BOUND,
                          "keyhole does not sign presigned URLs; sign in the Authorization field");
    struct claim claim = {.secret = find_signer(rewrite, head)};
    if (claim.secret == NO_SECRET)
        return (struct failure){0};
    struct failure failure = read_claim(rewrite, head, &claim);
    if (failure.refusal)
        return failure;
    /* A trial has no values, and need not hash the body. */
    if (rewrite->values[claim.secret].length)
        sign(rewrite, &claim, head, body);
    rewrite->swapped |= (secret_set)1 << claim.secret;
    return failure;
}
