/*
 * The key `capture`: which replies mint credentials, where those lie, and where they may go. The
 * broker keeps each value and gives the agent a placeholder (broker/capture/). No I/O.
 */
#pragma once

#include "policy/decision.h"
#include "policy/rule_index.h"

#define CAPTURE_LIMIT 64

/*
 * Each rule of a capture's `to` is also among the policy's rules, bound to this bit, which no
 * secret then has. So its host counts as one with a secret, and its requests go to the broker.
 */
#define CAPTURED_SECRET ((secret_set)1 << (POLICY_SECRET_LIMIT - 1))

/* The prefix and hex digits make 48 characters, which can also be a JWT's signature in base64. */
#define CAPTURED_PREFIX "keyhole-capture-"
#define CAPTURED_ID_LENGTH 48

/* Bit N stands for policy->captures[N]. */
typedef uint64_t capture_set;

struct places {
    const struct place *items;
    size_t count;
};

/* What a reply holds at a place. */
enum capture_part {
    CAPTURE_VALUE,
    CAPTURE_REFRESH, /* a value that goes back only to the URL that issued it */
    CAPTURE_EXPIRY,
    CAPTURE_URL,  /* the values go only to its host */
    CAPTURE_HREF, /* the values go only to this very URL */
    CAPTURE_PART_COUNT,
};

struct capture {
    struct slice name;
    struct slice key; /* its name and first rule, by which a later policy knows it */
    size_t number;    /* in policy->captures */
    bool is_built_in; /* these come first. A process has one copy, which all its policies share */

    struct rule_index from; /* in the form of deny rules */
    method_set methods;     /* of all those */
    struct slice mark;      /* a request with this parameter counts too, at any path; or empty */
    struct slice service;   /* only requests that are signed for this one of AWS count; or empty */
    struct places parts[CAPTURE_PART_COUNT]; /* in a JSON pointer, * is any member or element */
    bool is_aws;   /* the values are the parts of one key: its id, its secret and its token */
    bool is_login; /* a value is USER:PASSWORD in base64, and only the password is kept */

    struct rule_index to;  /* besides the issuing secret's */
    struct places in;      /* of a request that uses a value */
    struct places back_in; /* of a request to the endpoint that issues them */
    bool exclusive;        /* of the hosts in `to` */
    bool keeps_range;      /* where a value is used, Range does not select bytes of the reply */

    struct position position; /* not in child processes */
};

enum capture_match {
    CAPTURE_NO,
    CAPTURE_PERHAPS, /* there is no telling */
    CAPTURE_YES,
};

/* Whether some server may read the request as one that `from` names. */
enum capture_match capture_match(const struct capture *capture, const struct request *request);

/* What `to` alone says of a request: `bound` and `usable` are CAPTURED_SECRET or nothing. */
struct decision capture_decide(const struct capture *capture, const struct request *request);

/* Null if there is none. */
const struct capture *capture_find(const struct policy *policy, struct slice key);

/* Moves the next id of a captured value's placeholder out of `rest`. False if there is none. */
bool captured_id_next(struct slice *rest, struct slice *id);
