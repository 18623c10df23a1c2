/* What a client is told when keyhole answers in the origin's place. No I/O. */
#pragma once

#include "config/destination.h"
#include "lib/audit/record.h"
#include "lib/http/end.h"

struct refusal_reply {
    struct http_head head;
    struct http_field fields[5];
    struct buffer proxy_status;
    struct buffer body;
};

/*
 * Adds the sentences for a refusal: the request, the code, the cause, and what the operator could
 * change. `destination` has an empty host if it is not known.
 */
void refusal_explain(struct failure failure, const struct destination *destination,
                     const struct audit_record *record, struct buffer *text);

/* The failure's detail is the text from refusal_explain(). */
void refusal_reply_make(struct refusal_reply *reply, struct failure failure);
void refusal_reply_free(struct refusal_reply *reply);
