/* A waiting request as it crosses a control socket. */
#pragma once

#include <jansson.h>

#include "supervisor/approvals.h"

/* The client's copy. {0} is none. */
struct held_request {
    struct approval approval; /* its text points into `texts` */
    struct buffer texts[APPROVAL_TEXT_COUNT];
    uint64_t pid; /* of the instance */
};

json_t *request_encode(const struct approval *approval);
/* Into an empty request. Whether or not this succeeds, free it. */
MUST_CHECK bool request_decode(const json_t *message, struct held_request *held);
void request_free(struct held_request *held);

uint64_t request_milliseconds_left(const struct held_request *held);
/* Whether its body is UTF-8 with no NUL. */
bool request_body_is_text(const struct held_request *held);
