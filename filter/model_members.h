/* What the members of a request to a model API mean, for filter/model_request.c. */
#pragma once

#include "lib/base/slice.h"

/* What a value is. The elements of an array are what the array is. */
enum part {
    PART_OTHER,
    PART_DATA, /* the client's own, such as a tool's arguments or schema: nothing in it is read */
    PART_REQUEST,
    PART_ENTRY, /* a request in a batch */
    PART_BATCH_INPUT,
    PART_SESSION, /* a WebSocket message that starts no call */
    PART_TURN,    /* one that does */
    PART_GENERATION,
    PART_ITEM, /* a message, or a piece of one */
    PART_RESULT,
    PART_TOOL,
    PART_NAME,
    PART_SERVER,
    PART_WEBHOOK,
    PART_TRANSPORT, /* more about the server that holds it */
    PART_ELSEWHERE, /* it leads somewhere other than the server's URL says */
    PART_CONTAINER,
    PART_ENVIRONMENT,
    PART_NETWORK,
    PART_PROMPT,
    PART_MODEL,
    PART_URL,
    PART_TYPED_URL, /* the type of the object that holds it says what it is for */
    PART_FILE,      /* data or an id, but a URL to some gateways */
    PART_STORED,    /* it names input that the vendor keeps */
    PART_PREVIOUS,  /* the same, by the id of a response */
    PART_LIVE,
    /* These can make a request count for less, so each has one spelling. */
    PART_SETTINGS,
    /* These are also never objects or arrays. */
    PART_TYPE,
    PART_WEB_ACCESS,
    PART_MAX_TOKENS,
    PART_CHOICES,
    PART_AMBIGUOUS, /* servers could differ on which member it is */
};

struct model_member {
    enum part part;
    const char *tool; /* that it stands for, or null */
    bool is_known;
};

struct model_member model_member_of(enum part holder, struct slice name);
