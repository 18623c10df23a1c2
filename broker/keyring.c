#include "broker/keyring.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "lib/base/locked.h"
#include "policy/decision.h"

enum {
    AWS_PARTS = 3,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list idle; /* keyrings whose scrubber nobody has borrowed, longest idle first */
static struct list borrowed;

static void drop_scrubber(struct keyring *keyring)
{
    list_remove(&keyring->link);
    scrubber_free(keyring->cached);
    keyring->cached = NULL;
}

/* False if there is none. */
static bool drop_idle_scrubber(void)
{
    pthread_mutex_lock(&lock);
    struct link *oldest = idle.first;
    if (oldest)
        drop_scrubber(CONTAINER_OF(oldest, struct keyring, link));
    pthread_mutex_unlock(&lock);
    return oldest != NULL;
}

/* Idle scrubbers make way for it. */
static void *allocate_locked(size_t size, struct error *error)
{
    void *memory = locked_allocate(size, error);
    while (!memory && drop_idle_scrubber())
        memory = locked_allocate(size, error);
    return memory;
}

/* Until this, the values still lie in the previous keyring and with the caller. */
static bool copy_values(struct keyring *keyring, size_t count, struct error *error)
{
    size_t size = 0;
    for (size_t age = 0; age < KEYRING_DEPTH; age++) {
        for (size_t i = 0; i < count; i++)
            size += keyring->values[age][i].length;
    }
    char *room = keyring->memory = allocate_locked(size, error);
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

static struct scrubber *make_scrubber(const struct keyring *keyring, struct error *error)
{
    struct scrub_value *list =
        resize_array(NULL, keyring->count * KEYRING_DEPTH * AWS_PARTS, sizeof *list);
    size_t count = 0;
    for (size_t age = 0; age < KEYRING_DEPTH; age++) {
        for (size_t i = 0; i < keyring->count; i++) {
            /* The parts of AWS credentials travel apart. No other value holds a newline. */
            char separator = (keyring->aws >> i & 1) ? ':' : '\n';
            struct slice rest = keyring->values[age][i];
            struct slice part;
            for (size_t j = 0; j < AWS_PARTS && slice_next(&rest, separator, &part); j++)
                list[count++] = (struct scrub_value){part, i};
        }
    }
    struct scrubber *scrubber = scrubber_new(list, count, error);
    while (!scrubber && drop_idle_scrubber())
        scrubber = scrubber_new(list, count, error);
    free(list);
    return scrubber;
}

/* Keeps `made`, which may be null, unless there is one already. */
static const struct scrubber *lend(struct keyring *keyring, struct scrubber *made)
{
    pthread_mutex_lock(&lock);
    if (!keyring->cached)
        keyring->cached = made;
    const struct scrubber *scrubber = keyring->cached;
    if (scrubber && keyring->borrowers++ == 0) {
        list_remove(&keyring->link);
        list_append(&borrowed, &keyring->link);
    }
    pthread_mutex_unlock(&lock);
    if (made != scrubber)
        scrubber_free(made);
    return scrubber;
}

static bool check_share(const struct keyring *keyring, struct error *error)
{
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    size_t used = 0;
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &borrowed) {
        const struct keyring *other = CONTAINER_OF(link, struct keyring, link);
        used += other->family == keyring->family ? scrubber_size(other->cached) : 0;
    }
    pthread_mutex_unlock(&lock);
    return used <= limit.rlim_cur / 2 ||
           error_set(error,
                     "this policy's open requests hold half of the locked memory for earlier "
                     "values of its secrets (see ulimit -l)");
}

const struct scrubber *keyring_borrow_scrubber(struct keyring *keyring, struct error *error)
{
    const struct scrubber *scrubber = lend(keyring, NULL);
    if (!scrubber && check_share(keyring, error))
        scrubber = lend(keyring, make_scrubber(keyring, error));
    return scrubber;
}

void keyring_return_scrubber(struct keyring *keyring)
{
    pthread_mutex_lock(&lock);
    if (--keyring->borrowers == 0) {
        list_remove(&keyring->link);
        list_append(&idle, &keyring->link);
    }
    pthread_mutex_unlock(&lock);
}

/* So that values which could never be scrubbed fail when they are loaded, and not when used. */
static bool scrubber_fits(const struct keyring *keyring, struct error *error)
{
    struct scrubber *scrubber = make_scrubber(keyring, error);
    bool fits = scrubber != NULL;
    scrubber_free(scrubber);
    return fits;
}

static struct keyring *keyring_new(const struct keyring *previous)
{
    static _Atomic uint64_t families;
    struct keyring *keyring = allocate(sizeof *keyring);
    atomic_init(&keyring->references, 1);
    keyring->family = previous ? previous->family : families++;
    return keyring;
}

/* Frees it on failure. */
static struct keyring *complete(struct keyring *keyring, const struct policy *policy,
                                struct error *error)
{
    keyring->count = policy->secret_count;
    for (size_t i = 0; i < keyring->count; i++)
        keyring->aws |= (secret_set)(policy->secrets[i].aws != NULL) << i;
    if (copy_values(keyring, keyring->count, error) && scrubber_fits(keyring, error))
        return keyring;
    keyring_release(keyring);
    return NULL;
}

struct keyring *keyring_empty(const struct policy *policy, struct error *error)
{
    return complete(keyring_new(NULL), policy, error);
}

struct keyring *keyring_rotate(const struct keyring *previous, const struct policy *policy,
                               size_t index, struct slice value, struct error *error)
{
    REQUIRE(index < policy->secret_count);
    struct keyring *keyring = keyring_new(previous);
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
        const struct secret *secret = policy_diff_find_secret(policy, ~(secret_set)0, before->name);
        /* AWS credentials have a form of their own, which the scrubber relies on. */
        if (!secret || !secret->aws != !before->aws || previous->values[0][old].length == 0)
            continue;
        keyring = keyring ? keyring : keyring_new(previous);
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
    pthread_mutex_lock(&lock);
    REQUIRE(keyring->borrowers == 0);
    drop_scrubber(keyring);
    pthread_mutex_unlock(&lock);
    locked_free(keyring->memory);
    free(keyring);
}
