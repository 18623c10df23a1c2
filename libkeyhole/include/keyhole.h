/*
 * libkeyhole: keyhole's policy file, URL parser and decision, for other sandboxes and proxies.
 *
 * It opens no file and no socket, and reads no secret. Policies and decisions never change, so
 * threads may share them. Running out of memory aborts the process. Pointers must not be null,
 * except where a comment says so.
 */
#ifndef KEYHOLE_H
#define KEYHOLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct keyhole_policy;
struct keyhole_decision;

/* What a URL and a method do not say about a request. */
enum {
    KEYHOLE_HAS_BODY = 1 << 0,
    KEYHOLE_HAS_OVERRIDE = 1 << 1 /* a header such as X-HTTP-Method-Override or X-Original-URL */
};

/*
 * Parses the text of a policy file, and keeps no pointer to an argument. On failure it returns null
 * and writes "NAME:LINE:COLUMN: cause; fix" to `error`, cut to fit. With an `error_size` of 0,
 * `error` may be null.
 */
struct keyhole_policy *keyhole_policy_parse(const char *name, const char *text, size_t length,
                                            char *error, size_t error_size);
/* Takes null. Free the policy's decisions first. */
void keyhole_policy_free(struct keyhole_policy *policy);

/*
 * Judges a request, or a tunnel written as tls://HOST[:PORT] or tcp://HOST:PORT. The method of a
 * WebSocket upgrade is "WEBSOCKET". Never returns null: bad input, an unknown flag included, is a
 * refusal. So is whatever keyhole would have to read further, for the policy's rules on GraphQL,
 * git, MCP, server tools, SSH or Postgres. It keeps no pointer to `method` or `url`.
 */
struct keyhole_decision *keyhole_decide(const struct keyhole_policy *policy, const char *method,
                                        const char *url, size_t url_length, unsigned flags);
/* Takes null. The strings that the functions below return go with the decision. */
void keyhole_decision_free(struct keyhole_decision *decision);

bool keyhole_decision_allows(const struct keyhole_decision *decision);
/*
 * Whether an `ask` rule decided. The request is then not allowed, and the reason is "not-approved":
 * the library asks nobody.
 */
bool keyhole_decision_asks(const struct keyhole_decision *decision);
/* The refusal's code, such as "not-allowed". Null if the request is allowed. */
const char *keyhole_decision_reason(const struct keyhole_decision *decision);
/* The rule that decided, in canonical form. Null if none did. */
const char *keyhole_decision_rule(const struct keyhole_decision *decision);

/*
 * What was judged. Send the request to these: another parser may read the URL differently. They are
 * null or 0 unless the request is allowed. An IPv6 host is in brackets, and the target is the path
 * and the query.
 */
const char *keyhole_decision_scheme(const struct keyhole_decision *decision);
const char *keyhole_decision_host(const struct keyhole_decision *decision);
uint16_t keyhole_decision_port(const struct keyhole_decision *decision);
const char *keyhole_decision_target(const struct keyhole_decision *decision);

/*
 * Whether the request is allowed and its host may be dialled at `address`: a dotted quad, or IPv6
 * without brackets. Ask for each address that the host resolves to, and connect to that very
 * address. `is_own` says that it is one of the caller's machine, which counts as private.
 */
bool keyhole_decision_permits_address(const struct keyhole_decision *decision, const char *address,
                                      bool is_own);

#ifdef __cplusplus
}
#endif

#endif
