/*
 * Makes the request that the origin gets from the one that the agent sent: refuses foreign keys,
 * and puts secrets where their placeholders are. No I/O.
 */
#pragma once

#include "lib/http/end.h"
#include "policy/decision.h"

/* Of a body that has to be read whole, and of one that is only hashed. Bedrock takes 25 MB. */
#define REWRITE_BODY_LIMIT ((size_t)1024 * 1024)
#define REWRITE_HASHED_BODY_LIMIT ((size_t)32 * 1024 * 1024)

/* What the body has yet to go through on its way out. Each is null or in the arena. */
struct rewrite_stream {
    struct multipart *form;
    struct aws_chunks *chunks;
};

struct rewrite {
    const struct policy *policy;
    const struct destination *destination;
    const struct decision *decision;
    const struct slice *values;   /* by the secret's index */
    struct arena *arena;          /* for new text, and for a failure's detail */
    secret_set swapped;           /* the result: the secrets that went in */
    struct rewrite_stream stream; /* also a result */
};

/* Whether any secret bound to the host claims it for itself. */
bool rewrite_is_exclusive(const struct rewrite *rewrite);

/* Whether rewrite_request() has to see this request's body. */
bool rewrite_needs_body(const struct rewrite *rewrite, const struct http_head *head);
/* How long such a body may be. */
size_t rewrite_body_limit(const struct rewrite *rewrite, const struct http_head *head);

/*
 * Changes the head in place. `body` is null unless it was needed; then it may be replaced, and the
 * caller corrects the length. With empty values this still says which secrets would go in.
 */
MUST_CHECK struct failure rewrite_request(struct rewrite *rewrite, struct http_head *head,
                                          struct slice *body);
/* Its check of the head's fields, for trailers. */
MUST_CHECK struct failure rewrite_check_fields(struct rewrite *rewrite, struct http_fields *fields);

/* Checks the next piece of the body, and sends `origin` what can go. */
MUST_CHECK struct failure rewrite_stream_data(struct rewrite_stream *stream, struct slice data,
                                              struct http_end *origin);
MUST_CHECK struct failure rewrite_stream_finish(const struct rewrite_stream *stream);
void rewrite_stream_free(struct rewrite_stream *stream);
