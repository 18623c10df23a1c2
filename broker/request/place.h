/* Private to this folder: what the kinds of place share, then the entry to each. No I/O. */
#pragma once

#include "broker/request/rewrite.h"
#include "filter/credential.h"

/* Goes through the places of one kind that some secrets have. */
struct place_walk {
    const struct policy *policy;
    secret_set secrets;
    enum place_kind kind;
    size_t secret; /* the index of the secret whose place was last returned */
    size_t next;
};

struct place_walk place_walk_begin(const struct policy *policy, secret_set secrets,
                                   enum place_kind kind);
/* Null after the last. */
const struct place *place_walk_next(struct place_walk *walk);

/* The secret whose placeholder this part of a URL or form is, escaped or not; or NO_SECRET. */
size_t placeholder_find_escaped(const struct policy *policy, struct slice text, bool plus_is_space);

/* A secret's value, which counts as swapped from now on. */
struct slice place_use_secret(struct rewrite *rewrite, size_t index);

/* Moves text into the arena, and leaves the buffer empty. */
struct slice place_keep(struct rewrite *rewrite, struct buffer *text);

/* The failure for a place that holds somebody else's credential. */
struct failure place_refuse_foreign(struct rewrite *rewrite, const char *kind, struct slice name);

/* Swaps each usable placeholder that is a whole credential in one of its secret's places. */
void swap_headers(struct rewrite *rewrite, struct http_fields *fields);

/*
 * Refuses foreign keys and swaps placeholders in a path, which comes without its query. A segment
 * has no name to say what it holds, so it is a secret's place only where the secret's `to` matches.
 */
MUST_CHECK struct failure path_rewrite(struct rewrite *rewrite, struct slice *path);

/*
 * Refuses foreign keys and swaps placeholders in a query, without its question mark, or in a form.
 * `kind` says which. Every byte but those of a swapped value stays as it was.
 */
MUST_CHECK struct failure parameters_rewrite(struct rewrite *rewrite, enum place_kind kind,
                                             struct slice *parameters);

/*
 * Refuses foreign keys and swaps placeholders. Text that is not JSON, or repeats a name on the way
 * to a place, is refused on an exclusive host and left alone on any other.
 */
MUST_CHECK struct failure json_rewrite(struct rewrite *rewrite, struct slice *text);

/* Whether the head says that the body can hold a secret's place. */
bool body_is_needed(const struct rewrite *rewrite, const struct http_head *head);

/* Refuses foreign keys and swaps placeholders. `body` may be null unless it is needed. */
MUST_CHECK struct failure body_rewrite(struct rewrite *rewrite, const struct http_head *head,
                                       struct slice *body);

struct multipart;

/* In the rewrite's arena. Null unless the Content-Type names one boundary beyond doubt. */
struct multipart *multipart_new(const struct rewrite *rewrite, struct slice content_type);

/* The next piece of the body, which may go to the origin if this does not refuse it. */
MUST_CHECK struct failure multipart_check(struct multipart *form, struct slice data);
