/* The reasons for which keyhole refuses or fails a request. The codes are a public contract. */
#pragma once

#include <stdbool.h>

enum refusal {
    REFUSAL_NONE,
    REFUSAL_MALFORMED,
    REFUSAL_USERINFO,
    REFUSAL_AMBIGUOUS_PATH,
    REFUSAL_BODY_TOO_LARGE, /* these three share the code too-large */
    REFUSAL_TARGET_TOO_LARGE,
    REFUSAL_HEAD_TOO_LARGE,
    REFUSAL_NOT_ALLOWED,
    REFUSAL_DENIED,
    REFUSAL_ADDRESS_BLOCKED,
    REFUSAL_HOST_MISMATCH,
    REFUSAL_SECRET_NOT_BOUND,
    REFUSAL_FOREIGN_CREDENTIAL,
    REFUSAL_NOT_APPROVED,
    REFUSAL_LIMIT,
    REFUSAL_DNS_FAILED,
    REFUSAL_CONNECT_FAILED,
    REFUSAL_ORIGIN_UNTRUSTED,
    REFUSAL_ORIGIN_MALFORMED,
    REFUSAL_SECRET_ECHOED,
    REFUSAL_TIMEOUT,
    REFUSAL_BROKER_DOWN,
    REFUSAL_SECRET_UNAVAILABLE,
    REFUSAL_AUDIT_FAILED,
    REFUSAL_OVERLOADED,
    REFUSAL_CLIENT_NOT_ALLOWED,
    REFUSAL_TICKET_REQUIRED,
    REFUSAL_CA_UNTRUSTED,
    REFUSAL_COUNTS_FAILED,
    REFUSAL_CAPTURE_FAILED,
    REFUSAL_CREDENTIAL_EXPIRED,
    REFUSAL_COUNT,
};

/* Such as "not-allowed". Null for REFUSAL_NONE. */
const char *refusal_code(enum refusal refusal);
/* The HTTP status. */
unsigned refusal_status(enum refusal refusal);
/* The error type for Proxy-Status (RFC 9209 section 2.3). */
const char *refusal_proxy_error(enum refusal refusal);
/* What the code means, as a clause with no full stop. */
const char *refusal_meaning(enum refusal refusal);
/* Whether the request was allowed, and it was the origin or the way there that failed. */
bool refusal_blames_origin(enum refusal refusal);
