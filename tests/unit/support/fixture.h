/* Policies from text, decisions from URLs, and seeded random input. */
#pragma once

#include "config/policy.h"
#include "lib/url/url.h"
#include "policy/decision.h"
#include "tests/unit/support/unit.h"

/* The file p.yaml in /etc/keyhole, for a user whose home is /home/user. */
struct policy_source source_of(const char *text);
/* Fails the test if the policy is not valid. */
struct policy *policy_of(const char *text);

/* The request points into `url`, and both point into the text. */
struct request request_of(const char *method, const char *text, struct url *url);
struct decision decide(const struct policy *policy, const char *method, const char *text);

/* The same sequence on every run and every machine. */
size_t random_below(size_t limit);
#define RANDOM_ITEM(array) ((array)[random_below(COUNT_OF(array))])
