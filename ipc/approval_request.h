/*
 * What a worker and the supervisor say about requests that an `ask` rule holds. Each worker has a
 * stream of its own for this, on which every message follows its 32-bit length. No I/O, and a
 * message owns none of its text.
 */
#pragma once

#include "lib/base/buffer.h"
#include "policy/policy.h"

#define APPROVAL_REQUEST_BODY_LIMIT ((size_t)1024 * 1024)
#define APPROVAL_ID_LENGTH 10

/* A request as the agent sent it, so with placeholders. All of its text needs escaping. */
struct approval_request {
    struct slice sandbox;
    struct slice policy;
    struct slice rule;
    struct slice method;     /* WEBSOCKET for that upgrade, and CONNECT for a tunnel */
    struct slice url;        /* with its query; tls://HOST:PORT or tcp://HOST:PORT for a tunnel */
    struct slice headers;    /* lines of the form "Name: value\n" */
    struct slice trailers;   /* the same */
    struct slice secrets;    /* the names of those that would go in, separated by commas */
    struct slice operations; /* that inspectors have found, each on a line */
    struct slice body;
    bool is_body_opaque; /* it is not here, since the operations are all that it does */
    bool has_override;   /* a header may stand in for the method or the URL */
    bool lacks_allow;    /* without the ask rule it would be refused */
    uint32_t timeout;    /* in milliseconds */
};

/* The members that are text, for the codecs. */
enum {
    APPROVAL_TEXT_COUNT = 10
};
extern const struct approval_text {
    const char *name;
    size_t offset;
} approval_texts[APPROVAL_TEXT_COUNT];
struct slice *approval_request_text(struct approval_request *request, size_t index);

enum verdict {
    VERDICT_APPROVED,
    VERDICT_REFUSED,
    VERDICT_EXPIRED,
    VERDICT_QUEUE_FULL,
    VERDICT_UNRECORDED, /* it was approved, but the audit log cannot say so */
    VERDICT_COUNT,
};

enum approval_message_type {
    APPROVAL_ASK,      /* from a worker */
    APPROVAL_WITHDRAW, /* from a worker; the verdict may be on its way already */
    APPROVAL_VERDICT,  /* from the supervisor */
    APPROVAL_MESSAGE_TYPE_COUNT,
};

struct approval_message {
    enum approval_message_type type;
    uint64_t number;                 /* chosen by the worker, and never used twice */
    struct approval_request request; /* with APPROVAL_ASK */
    enum verdict verdict;            /* with APPROVAL_VERDICT */
    struct slice id;                 /* with it too: of the answer in the audit log, or empty */
};

enum approval_reading {
    APPROVAL_READ,
    APPROVAL_INCOMPLETE,
    APPROVAL_INVALID,
};

void approval_message_write(const struct approval_message *message, struct buffer *output);
/* Takes one message off the front of `input`, into which its text points. */
MUST_CHECK enum approval_reading approval_message_read(struct slice *input,
                                                       struct approval_message *message);
