/*
 * What inspectors share. An inspector reads operations out of a request and hands each to these
 * functions, so that the rules, the approval request and the log all see the same ones.
 */
#pragma once

#include "filter/exchange.h"
#include "policy/operation.h"

/* Of the texts of one request's operations. The operator is never asked about more. */
#define OPERATIONS_LIMIT ((size_t)256 * 1024)

/* As services_match(), but it reads the request's URL only once. */
const struct service_match *operation_services(struct exchange *exchange, enum protocol protocol);

/* Names an operation in the log and in an approval request, without judging it. */
void operation_note(struct exchange *exchange, struct operation operation);

/*
 * Notes it, and judges it by the rules of the policy's services. If one of those asks, the exchange
 * will wait at the approve phase. False if it is refused: `reason` then gains a clause that says
 * why, and the caller ends the exchange with REFUSAL_DENIED.
 */
MUST_CHECK bool operation_permits(struct exchange *exchange, struct operation operation,
                                  struct buffer *reason);
/* The same, but it ends the exchange itself. */
MUST_CHECK bool operation_check(struct exchange *exchange, struct operation operation);

/* Whether some server reads this name as "Content-" and the suffix. */
bool is_content_field(struct slice name, struct slice suffix);
/* Whether some server would decompress the body. */
bool declares_coding(const struct http_fields *fields);
/* Whether every server would take the body to be of this media type. */
bool declares_type(const struct http_fields *fields, struct slice media_type);

/*
 * Whether the fields say that the body is uncompressed JSON in UTF-8, of this media type, and leave
 * no server a doubt. One body can be both a harmless JSON text and a harmful form.
 */
bool declares_plain_json(const struct http_fields *fields, struct slice media_type);
/* Whether they leave a body of any type uncompressed, and its ASCII text as it is. */
bool declares_plain_text(const struct http_fields *fields);

/*
 * For an inspector's `end`: gives the client a refusal in the protocol's own form, with status 200,
 * in place of the usual one. Does nothing if a reply has begun. With REFUSAL_NONE it answers
 * for the origin, and the caller then ends the exchange.
 */
void operation_answer(struct exchange *exchange, enum refusal refusal, struct slice media_type,
                      struct slice body);
