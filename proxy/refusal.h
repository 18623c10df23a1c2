/* What a client is told when keyhole answers in the origin's place. No I/O. */
#pragma once

#include "ipc/audit_record.h"
#include "lib/http/end.h"
#include "lib/url/destination.h"

/* Each client shows its user one part of a failed reply, and drops the rest. */
enum refusal_form {
    FORM_TEXT,      /* curl, git, and any client that we do not know */
    FORM_PHRASE,    /* text, and the same in the status line: Java, apt, urllib */
    FORM_JSON,      /* `message` and `error.message`: model SDKs, agents, gh */
    FORM_CODEX,     /* the same, and for a limit that is used up, a field that it prints */
    FORM_NPM,       /* a string `error`, and the field npm-notice */
    FORM_CARGO,     /* `errors[].detail` */
    FORM_AWS_REST,  /* XML, as from S3 */
    FORM_AWS_QUERY, /* XML, as from STS */
    FORM_AWS_JSON,
    FORM_GRPC, /* status 200, with the failure in fields */
};

struct refusal_reply {
    struct http_head head;
    struct http_field fields[9];
    struct buffer phrase;
    struct buffer proxy_status;
    struct buffer retry_after;
    struct buffer notice; /* the message as a field's value */
    struct buffer body;
};

/*
 * Adds the sentences for a refusal: the request, the code, the cause, and what the operator could
 * change. `destination` has an empty host if it is not known.
 */
void refusal_explain(struct failure failure, const struct destination *destination,
                     const struct audit_record *record, bool is_in_sandbox, struct buffer *text);

/* The client chooses the form, so nothing but the wording may depend on it. */
enum refusal_form refusal_choose_form(const struct http_head *request);

/* The failure's detail is the text from refusal_explain(). */
void refusal_reply_write(struct refusal_reply *reply, enum refusal_form form,
                         struct failure failure);
void refusal_reply_free(struct refusal_reply *reply);
