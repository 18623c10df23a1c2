/*
 * Bindings let a masker recognise the policy's secrets without holding them. For each secret they
 * have its names, its placeholder and a digest of its value, keyed with the seed. No I/O.
 */
#pragma once

#include "lib/base/buffer.h"
#include "policy/policy.h"

#define BINDING_DIGEST_SIZE 16
/* Besides its own name, a secret has those that presets give it, such as GH_TOKEN. A Postgres
 * secret has its rules for names. */
#define BINDING_LIMIT (4 * POLICY_SECRET_LIMIT)

/* `values` has one for each secret, empty if it is not known. Null means that none is known. */
void bindings_make(const struct policy *policy, const uint8_t seed[POLICY_SEED_SIZE],
                   const struct slice *values, struct buffer *bindings);

/* It points into the bytes that it was read from, and to the seed. */
struct bindings {
    const uint8_t *seed;
    size_t count;
    struct binding {
        struct slice name;
        struct slice placeholder;
        struct slice digest; /* empty if the value is not known */
    } each[BINDING_LIMIT];
};

/* No bytes are no bindings. So are bytes that are damaged or of another version, with false. */
bool bindings_read(struct slice bytes, const uint8_t *seed, struct bindings *bindings);

/* Each gives the secret's placeholder, or empty. */
struct slice bindings_find_name(const struct bindings *bindings, struct slice name);
struct slice bindings_find_value(const struct bindings *bindings, struct slice value);

/* The length of the placeholder, bound or unbound, that `text` starts with; or 0. */
size_t placeholder_length(const struct bindings *bindings, struct slice text);

/* A digest of several strings. The first says what it is for. */
void keyed_digest(const uint8_t *seed, const struct slice *parts, size_t count,
                  uint8_t digest[BINDING_DIGEST_SIZE]);
