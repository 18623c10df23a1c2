#include "broker/keyring.h"

#include <stdlib.h>

#include "config/succession.h"
#include "lib/base/locked.h"

enum {
    AWS_PARTS = 3,
};

/* Until this, the values still lie in the previous keyring and with the caller. */
static bool copy_values(struct keyring *keyring, size_t count, struct error *error)
{
    size_t size = 0;
    for (size_t age = 0; age < KEYRING_DEPTH; age++) {
        for (size_t i = 0; i < count; i++)
            size += keyring->values[age][i].length;
    }
    char *room = keyring->memory = locked_allocate(size, error);
    for (size_t age = 0; room && age < KEYRING_DEPTH; age++) {
        for (size_t i = 0; i < count; i++) {
            struct slice *value = &keyring->values[age][i];
            if (value->length)
                value->data = memcpy(room, value->data, value->length);
            room += value->length;
        }
    }
    return room != NULL;
}

static bool make_scrubber(struct keyring *keyring, const struct policy *policy, struct error *error)
{
    struct scrub_value *list =
        resize_array(NULL, policy->secret_count * KEYRING_DEPTH * AWS_PARTS, sizeof *list);
    size_t count = 0;
    for (size_t age = 0; age < KEYRING_DEPTH; age++) {
        for (size_t i = 0; i < policy->secret_count; i++) {
            /* The parts of AWS credentials travel apart. No other value holds a newline. */
            char separator = policy->secrets[i].aws ? ':' : '\n';
            struct slice rest = keyring->values[age][i];
            struct slice part;
            for (size_t j = 0; j < AWS_PARTS && slice_next(&rest, separator, &part); j++)
                list[count++] = (struct scrub_value){part, i};
        }
    }
    keyring->scrubber = scrubber_new(list, count, error);
    free(list);
    return keyring->scrubber != NULL;
}

static struct keyring *keyring_new(void)
{
    struct keyring *keyring = allocate(sizeof *keyring);
    atomic_init(&keyring->references, 1);
    return keyring;
}

/* Frees it on failure. */
static struct keyring *complete(struct keyring *keyring, const struct policy *policy,
                                struct error *error)
{
    if (copy_values(keyring, policy->secret_count, error) && make_scrubber(keyring, policy, error))
        return keyring;
    keyring_release(keyring);
    return NULL;
}

struct keyring *keyring_rotate(const struct keyring *previous, const struct policy *policy,
                               size_t index, struct slice value, struct error *error)
{
    REQUIRE(index < policy->secret_count);
    struct keyring *keyring = keyring_new();
    if (previous)
        memcpy(keyring->values, previous->values, sizeof keyring->values);
    for (size_t age = KEYRING_DEPTH - 1; age > 0; age--)
        keyring->values[age][index] = keyring->values[age - 1][index];
    keyring->values[0][index] = value;
    return complete(keyring, policy, error);
}

bool keyring_inherit(const struct keyring *previous, const struct policy *previous_policy,
                     const struct policy *policy, struct keyring **result, struct error *error)
{
    struct keyring *keyring = NULL;
    for (size_t old = 0; old < previous_policy->secret_count; old++) {
        const struct secret *before = &previous_policy->secrets[old];
        const struct secret *secret = succession_find_secret(policy, ~(secret_set)0, before->name);
        /* AWS credentials have a form of their own, which the scrubber relies on. */
        if (!secret || !secret->aws != !before->aws || previous->values[0][old].length == 0)
            continue;
        keyring = keyring ? keyring : keyring_new();
        for (size_t age = 0; age < KEYRING_DEPTH; age++)
            keyring->values[age][secret - policy->secrets] = previous->values[age][old];
    }
    *result = keyring ? complete(keyring, policy, error) : NULL;
    return !keyring || *result;
}

struct keyring *keyring_hold(struct keyring *keyring)
{
    if (keyring)
        atomic_fetch_add_explicit(&keyring->references, 1, memory_order_relaxed);
    return keyring;
}

void keyring_release(struct keyring *keyring)
{
    if (!keyring || atomic_fetch_sub_explicit(&keyring->references, 1, memory_order_acq_rel) > 1)
        return;
    scrubber_free(keyring->scrubber);
    locked_free(keyring->memory);
    free(keyring);
}
