#include "lib/base/refusal.h"

#include <stddef.h>

#include "lib/base/error.h"

struct description {
    const char *code;
    unsigned status;
    const char *proxy_error;
    const char *meaning;
};

static const struct description descriptions[REFUSAL_COUNT] = {
    [REFUSAL_MALFORMED] = {"malformed", 400, "http_request_error", "the request is malformed"},
    [REFUSAL_USERINFO] = {"userinfo", 400, "http_request_error",
                          "a URL may not have a name or password before its host"},
    [REFUSAL_AMBIGUOUS_PATH] = {"ambiguous-path", 400, "http_request_error",
                                "servers disagree on what this request names"},
    [REFUSAL_BODY_TOO_LARGE] = {"too-large", 400, "http_request_error", "the body is too large"},
    [REFUSAL_TARGET_TOO_LARGE] = {"too-large", 414, "http_request_error", "the URL is too long"},
    [REFUSAL_HEAD_TOO_LARGE] = {"too-large", 431, "http_request_error",
                                "the header fields are too large or too many"},
    [REFUSAL_NOT_ALLOWED] = {"not-allowed", 403, "http_request_denied",
                             "no rule of the policy allows it"},
    [REFUSAL_DENIED] = {"denied", 403, "http_request_denied", "a deny rule of the policy matches"},
    [REFUSAL_ADDRESS_BLOCKED] = {"address-blocked", 403, "destination_ip_prohibited",
                                 "the host's address is not a public one"},
    [REFUSAL_HOST_MISMATCH] = {"host-mismatch", 403, "http_request_denied",
                               "the request and its connection name different hosts"},
    [REFUSAL_SECRET_NOT_BOUND] = {"secret-not-bound", 403, "http_request_denied",
                                  "it carries the placeholder of a secret that may not go there"},
    [REFUSAL_FOREIGN_CREDENTIAL] = {"foreign-credential", 403, "http_request_denied",
                                    "it carries a credential that is not one of the policy's"},
    [REFUSAL_NOT_APPROVED] = {"not-approved", 403, "http_request_denied", "it needs approval"},
    [REFUSAL_LIMIT] = {"limit", 429, "http_request_denied", "a limit of the policy is used up"},
    [REFUSAL_DNS_FAILED] = {"dns-failed", 502, "dns_error", "the host's name did not resolve"},
    [REFUSAL_CONNECT_FAILED] = {"connect-failed", 502, "destination_unavailable",
                                "the connection to the origin failed"},
    [REFUSAL_ORIGIN_UNTRUSTED] = {"origin-untrusted", 502, "tls_certificate_error",
                                  "the origin could not be verified"},
    [REFUSAL_ORIGIN_MALFORMED] = {"origin-malformed", 502, "http_protocol_error",
                                  "the origin's reply is malformed or incomplete"},
    [REFUSAL_SECRET_ECHOED] = {"secret-echoed", 502, "http_protocol_error",
                               "the reply holds a secret that cannot be masked"},
    [REFUSAL_CAPTURE_FAILED] = {"capture-failed", 502, "http_protocol_error",
                                "the reply may hold a new credential that keyhole cannot capture"},
    [REFUSAL_CREDENTIAL_EXPIRED] = {"credential-expired", 401, "http_request_denied",
                                    "it carries the placeholder of a captured credential that has "
                                    "expired, or that keyhole does not hold for this sandbox"},
    [REFUSAL_TIMEOUT] = {"timeout", 504, "http_response_timeout", "it took too long"},
    [REFUSAL_BROKER_DOWN] = {"broker-down", 503, "proxy_internal_error",
                             "the process that holds the secrets is not running"},
    [REFUSAL_SECRET_UNAVAILABLE] = {"secret-unavailable", 503, "proxy_configuration_error",
                                    "a secret that it needs could not be loaded"},
    [REFUSAL_AUDIT_FAILED] = {"audit-failed", 503, "proxy_internal_error",
                              "the audit log cannot be written"},
    [REFUSAL_COUNTS_FAILED] = {"counts-failed", 503, "proxy_internal_error",
                               "the counts for the policy's limits cannot be read or written"},
    [REFUSAL_OVERLOADED] = {"overloaded", 503, "connection_limit_reached",
                            "keyhole is at one of its limits"},
    [REFUSAL_CLIENT_NOT_ALLOWED] = {"client-not-allowed", 403, "http_request_denied",
                                    "the client is another user, or is not in --clients"},
    [REFUSAL_TICKET_REQUIRED] = {"ticket-required", 407, "http_request_denied",
                                 "this proxy needs a valid ticket"},
    [REFUSAL_CA_UNTRUSTED] = {"ca-untrusted", 400, "tls_alert_received",
                              "the client broke off TLS at keyhole's certificate; have it trust "
                              "the CA that `keyhole ca` prints, or use a tls:// rule if it pins"},
};

static const struct description *describe(enum refusal refusal)
{
    REQUIRE((unsigned)refusal < REFUSAL_COUNT);
    return &descriptions[refusal];
}

const char *refusal_code(enum refusal refusal)
{
    return describe(refusal)->code;
}

unsigned refusal_status(enum refusal refusal)
{
    return describe(refusal)->status;
}

const char *refusal_proxy_error(enum refusal refusal)
{
    return describe(refusal)->proxy_error;
}

const char *refusal_meaning(enum refusal refusal)
{
    return describe(refusal)->meaning;
}

bool refusal_blames_origin(enum refusal refusal)
{
    return refusal_status(refusal) == 502 || refusal_status(refusal) == 504;
}
