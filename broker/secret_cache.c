#include "broker/secret_cache.h"

#include <sodium.h>
#include <time.h>

#include "broker/broker.h"
#include "credentials/value.h"
#include "policy/login.h"
#include "policy/upstream_proxy.h"

enum {
    /* Milliseconds for which a failure stands, so that an agent cannot set off helpers at will. */
    FAILURE_LIFETIME = 1000,
    /* And between renewals for a 401, which an agent can also bring about. */
    DOUBT_INTERVAL = 10 * 1000,
};

struct update {
    uint32_t generation;
    struct keyring *keyring;
    size_t index;
    enum {
        ANSWER_VALUE,
        ANSWER_FAILURE,
        ANSWER_PUT_OFF, /* another has been asked for */
    } answer;
    struct lifetime lifetime;
};

uint64_t clock_with_sleep(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static secret_set bit(size_t index)
{
    return (secret_set)1 << index;
}

static size_t lowest(secret_set secrets)
{
    return (size_t)__builtin_ctzll(secrets);
}

secret_set secret_cache_find_expired(const struct secret_cache *secret_cache, secret_set secrets)
{
    uint64_t now = secrets ? clock_with_sleep() : 0;
    secret_set expired = 0;
    for (; secrets; secrets &= secrets - 1) {
        const struct freshness *freshness = &secret_cache->freshness[lowest(secrets)];
        if (now >= freshness->expires_at || freshness->doubted)
            expired |= bit(lowest(secrets));
    }
    return expired;
}

secret_set secret_cache_find_failed(const struct secret_cache *secret_cache, secret_set secrets)
{
    secret_set failed = 0;
    for (; secrets; secrets &= secrets - 1) {
        if (secret_cache->freshness[lowest(secrets)].failed)
            failed |= bit(lowest(secrets));
    }
    return secret_cache_find_expired(secret_cache, failed);
}

static void ask(uint32_t generation, size_t index, uint32_t answers, const char *rejected)
{
    control_tell_about(generation, CONTROL_REFRESH, control_refresh_number(index, answers),
                       rejected);
}

secret_set secret_cache_refresh(struct secret_cache *secret_cache, secret_set secrets)
{
    uint64_t now = secrets ? clock_with_sleep() : 0;
    secret_set coming = 0;
    for (; secrets; secrets &= secrets - 1) {
        size_t index = lowest(secrets);
        struct freshness *freshness = &secret_cache->freshness[index];
        if (!freshness->asked && now >= freshness->refresh_at) {
            freshness->asked = true;
            /* Instances share a login's token, so its helper must know which one failed. */
            struct token_fingerprint rejected = {0};
            if (freshness->doubted)
                rejected = token_fingerprint(secret_cache->keyring->values[0][index]);
            ask(secret_cache->generation, index, freshness->answers, rejected.text);
        }
        if (freshness->asked && (now >= freshness->expires_at || freshness->doubted))
            coming |= bit(index);
    }
    return coming;
}

void secret_cache_doubt(struct secret_cache *secret_cache, size_t index, uint64_t update_count)
{
    struct freshness *freshness = &secret_cache->freshness[index];
    uint64_t now = clock_with_sleep();
    if (freshness->renewed_at > update_count || freshness->failed || now < freshness->trusted_until)
        return;
    freshness->trusted_until = now + DOUBT_INTERVAL;
    freshness->doubted = true;
    freshness->refresh_at = now;
    secret_cache_refresh(secret_cache, bit(index));
}

void secret_cache_await(struct secret_cache *secret_cache, secret_set missing,
                        struct secret_cache_wait *wait)
{
    REQUIRE(missing);
    wait->missing = missing;
    list_append(&secret_cache->waits, &wait->link);
}

static void wake(struct secret_cache *secret_cache, size_t index)
{
    struct list ready = {0};
    LIST_EACH (link, &secret_cache->waits) {
        struct secret_cache_wait *wait = CONTAINER_OF(link, struct secret_cache_wait, link);
        wait->missing &= ~bit(index);
        if (!wait->missing) {
            list_remove(link);
            list_append(&ready, link);
        }
    }
    for (struct link *link = NULL; (link = list_shift(&ready));) {
        struct secret_cache_wait *wait = CONTAINER_OF(link, struct secret_cache_wait, link);
        wait->ready(wait);
    }
}

/* After a failure, the old value still serves until it expires. */
static void renew(struct freshness *freshness, const struct update *update)
{
    uint64_t now = clock_with_sleep();
    freshness->failed = update->answer == ANSWER_FAILURE;
    freshness->refresh_at = now + (freshness->failed ? FAILURE_LIFETIME : update->lifetime.refresh);
    if (!freshness->failed)
        freshness->expires_at = now + update->lifetime.expiry;
}

static void apply(struct secret_cache *secret_cache, const struct update *update)
{
    keyring_release(secret_cache->keyring);
    secret_cache->keyring = keyring_hold(update->keyring);

    struct freshness *freshness = &secret_cache->freshness[update->index];
    freshness->answers++;
    freshness->asked = update->answer == ANSWER_PUT_OFF;
    if (!freshness->asked) {
        freshness->doubted = false;
        freshness->renewed_at = ++secret_cache->update_count;
        renew(freshness, update);
        wake(secret_cache, update->index);
    }
}

static void take_update(struct worker *worker, const void *message)
{
    const struct update *update = message;
    struct policy_context *policy_context = policy_context_find(worker, update->generation);
    if (policy_context)
        apply(secret_cache_of(policy_context), update);
    keyring_release(update->keyring);
}

static bool is_current(const struct keyring *keyring, size_t index, struct slice value)
{
    return keyring && keyring->values[0][index].length == value.length &&
           sodium_memcmp(keyring->values[0][index].data, value.data, value.length) == 0;
}

/* RFC 7617 section 2. */
static bool check_login(const struct upstream_proxy *upstream_proxy, size_t index,
                        struct slice value, struct error *error)
{
    return !upstream_proxy_is_login(upstream_proxy, index) || upstream_proxy->is_service ||
           slice_has(value, ':') || error_set(error, "it must have the form name:password");
}

/* An origin may still echo what it was sent under the last policy. What is inherited is expired. */
static bool inherit(struct broker_version *own, struct error *error)
{
    const struct policy *policy = own->version.policy;
    const struct policy_context *in_force =
        policy_context_named(own->version.process->workers[0], policy->name);
    const struct keyring *previous =
        in_force ? broker_version_of(in_force->version)->keyring : NULL;
    return own->keyring || !previous ||
           keyring_inherit(previous, in_force->policy, policy, &own->keyring, error);
}

/* Replaces the policy version's keyring if the value is a new one. */
static bool load(struct broker_version *own, int descriptor, struct update *update,
                 struct error *error)
{
    const struct policy *policy = own->version.policy;
    struct buffer value = {0};
    bool ok =
        value_read(&policy->secrets[update->index], descriptor, &value, &update->lifetime, error) &&
        check_login(policy->upstream_proxy, update->index, buffer_slice(&value), error) &&
        inherit(own, error);
    if (ok && !is_current(own->keyring, update->index, buffer_slice(&value))) {
        struct keyring *rotated =
            keyring_rotate(own->keyring, policy, update->index, buffer_slice(&value), error);
        ok = rotated != NULL;
        if (ok) {
            keyring_release(own->keyring);
            own->keyring = rotated;
        }
    }
    buffer_free(&value);
    return ok;
}

static bool take_answer(struct broker_version *own, const struct control_message *message,
                        struct update *update, struct error *error)
{
    if (message->type == CONTROL_SECRET_UNCHANGED) {
        update->lifetime = LIFETIME_OF_A_FILE;
        /* The supervisor may not yet have heard that its last answer failed. */
        return (own->loaded & bit(update->index)) ||
               error_set(error, "its last value could not be used");
    }
    if (message->descriptor >= 0)
        return load(own, message->descriptor, update, error);
    return error_set(error, "%s",
                     message->text[0] ? message->text : "the broker is out of descriptors");
}

/* A file that is rewritten in place may have been emptied since the supervisor opened it. */
static bool deserves_second_look(const struct broker_version *own,
                                 const struct control_message *message)
{
    const struct secret *secret = &own->version.policy->secrets[message->number];
    return message->descriptor >= 0 && secret->file && !secret->token &&
           !(own->reread & bit(message->number));
}

/* The first worker comes last: it sends a new value at once, and the others must scrub it. */
static void publish(const struct broker_version *own, struct update update)
{
    const struct child_process *process = own->version.process;
    for (size_t i = process->worker_count; i-- > 0;) {
        update.keyring = keyring_hold(own->keyring);
        worker_post(process->workers[i], take_update, &update, sizeof update);
    }
}

void secret_cache_receive(struct policy_version *version, const struct control_message *message)
{
    struct broker_version *own = broker_version_of(version);
    size_t index = message->number;
    REQUIRE(index < version->policy->secret_count);
    struct update update = {.generation = version->generation, .index = index};
    struct error error;
    if (!take_answer(own, message, &update, &error))
        update.answer = deserves_second_look(own, message) ? ANSWER_PUT_OFF : ANSWER_FAILURE;
    own->loaded =
        update.answer == ANSWER_VALUE ? own->loaded | bit(index) : own->loaded & ~bit(index);
    own->answers[index]++;
    publish(own, update);

    if (update.answer == ANSWER_PUT_OFF) {
        own->reread |= bit(index);
        ask(version->generation, index, own->answers[index], NULL);
    } else {
        own->reread &= ~bit(index);
        control_tell_about(version->generation, CONTROL_SECRET_TAKEN, message->number,
                           update.answer == ANSWER_FAILURE ? error.message : NULL);
    }
}
