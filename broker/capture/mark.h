/*
 * Finds a capture's mark, such as OAuth's grant_type, among the parameters of a query, a form or a
 * JSON object. It reads a body piece by piece, in constant memory. No I/O.
 */
#pragma once

#include "lib/base/buffer.h"
#include "policy/capture.h"

/* Set the first two; the rest starts as zero. */
struct marks {
    const struct policy *policy;
    bool is_form; /* by its type; any other body is read only while it looks like a form or JSON */

    capture_set found;
    capture_set in_body; /* of those */
    /* The request has a parameter with the name of one of their values, which a reply may echo. */
    capture_set echoed;
    bool is_unreadable; /* the body is neither a JSON object nor a form */

    /* Private. */
    bool has_begun;
    struct json_stream *json; /* null for a form */
    bool is_in_value;
    size_t length;
    char name[128];
};

void marks_read_query(struct marks *marks, struct slice query);
/* A body that begins with a brace is read as JSON, and any other as a form. */
void marks_read_body(struct marks *marks, struct slice data);
void marks_free(struct marks *marks);
