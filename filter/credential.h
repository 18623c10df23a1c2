/* Finds placeholders in header fields. It knows no secret's value, and does no I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/message.h"
#include "policy/policy.h"

#define NO_SECRET SIZE_MAX

/* A field's value taken apart. Only a whole part can be a placeholder. */
struct credential {
    struct slice prefix; /* the scheme with its spaces, if there is one */
    bool is_basic;       /* the parts are the name and the password, from `decoded` */
    size_t part_count;
    struct slice parts[2];
    size_t secrets[2]; /* the index of the secret whose placeholder each part is, or NO_SECRET */
    struct buffer decoded;
};

static inline bool secret_set_has(secret_set set, size_t index)
{
    return index < POLICY_SECRET_LIMIT && (set >> index & 1);
}

void credential_read(const struct policy *policy, const struct http_field *field,
                     struct credential *credential);
void credential_free(struct credential *credential);

/* The index of the secret with exactly this placeholder, or NO_SECRET. */
size_t placeholder_find(const struct policy *policy, struct slice text);

/*
 * The AWS secret whose placeholder is the access key in this Authorization field, or NO_SECRET.
 * credential_read() gives that placeholder as the one part of such a field.
 */
size_t credential_find_signer(const struct policy *policy, const struct http_field *field);

/* Whether a secret may be put into the field of this name. An AWS secret only signs. */
bool secret_goes_in_header(const struct secret *secret, struct slice name);

/*
 * Whether an origin might take a credential from this field: it is a credential header, or a place
 * of one of `secrets`. Gateways in the manner of CGI read _ as -, and so does this.
 */
bool header_holds_credentials(const struct policy *policy, secret_set secrets, struct slice name);

/* The first secret outside `usable` whose placeholder is in a credential header, or NO_SECRET. */
size_t credential_find_unbound(const struct policy *policy, secret_set usable,
                               const struct http_fields *fields);

/* Whether a credential header holds the placeholder of a captured credential. */
bool credential_is_captured(const struct policy *policy, const struct http_fields *fields);

/*
 * The secrets that a request means to use, as far as its head shows. One of `bound` that goes in a
 * body is assumed to be there.
 */
secret_set credential_find_carried(const struct policy *policy, secret_set bound,
                                   const struct http_head *head);

/* Whether an override header or a _method parameter asks the origin to echo the request. */
bool request_overrides_to_trace(const struct http_head *head);
