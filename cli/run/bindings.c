#include "cli/run/bindings.h"

#include "config/policy.h"
#include "config/state.h"
#include "credentials/store/store.h"
#include "credentials/value.h"
#include "lib/base/file.h"
#include "lib/base/forked.h"
#include "sandbox/workspace/keys/bindings.h"

struct job {
    const struct policy *policy;
    const uint8_t *seed;
    const char *state;
    int store_key;
    int output;
};

/* An AWS secret is several values, which files have under the names that match it anyway. Only the
 * signer reads an SSH key. */
static bool is_matched_by_value(const struct secret *secret)
{
    return !secret_has_helper(secret) && !secret->aws && secret->protocol != SESSION_SSH;
}

/* Leaves `value` empty on failure, which the supervisor reports when it meets the same. */
static void read_secret(const struct job *job, const struct secret *secret, struct buffer *value)
{
    struct error ignored;
    struct lifetime lifetime;
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED_DESCRIPTOR file =
        secret->source == SOURCE_FILE ? file_open_regular(secret->file, &ignored) : -1;
    bool ok = file >= 0 && value_read(secret, file, value, &lifetime, &ignored);
    if (secret->source == SOURCE_STORE && job->store_key >= 0)
        ok = store_read_entry(job->state, job->store_key, secret->store_name, &text, &ignored) &&
             value_parse(secret, buffer_slice(&text), value, &lifetime, &ignored);
    if (!ok)
        buffer_clear(value);
}

static bool make_in_child(const void *argument, struct error *error)
{
    const struct job *job = argument;
    struct buffer buffers[POLICY_SECRET_LIMIT] = {0};
    struct slice values[POLICY_SECRET_LIMIT] = {0};
    for (size_t i = 0; i < job->policy->secret_count; i++) {
        if (is_matched_by_value(&job->policy->secrets[i]))
            read_secret(job, &job->policy->secrets[i], &buffers[i]);
        values[i] = buffer_slice(&buffers[i]);
    }

    SCOPED(buffer_free) struct buffer bindings = {0};
    bindings_make(job->policy, job->seed, values, &bindings);
    bool ok = write_and_seal(job->output, &bindings, error);
    for (size_t i = 0; i < job->policy->secret_count; i++)
        buffer_free(&buffers[i]);
    return ok;
}

/* Not if a secret is missing: nobody should type a passphrase only to be told that. */
static bool is_store_worth_unlocking(const struct policy *policy, const char *state)
{
    bool is_needed = false;
    for (size_t i = 0; state && i < policy->secret_count; i++) {
        const struct secret *secret = &policy->secrets[i];
        struct error ignored;
        bool found = false;
        if (secret->source != SOURCE_STORE)
            continue;
        if (!store_has(state, secret->store_name, &found, &ignored) || !found)
            return false;
        is_needed |= is_matched_by_value(secret);
    }
    return is_needed;
}

static bool read_and_make(const struct policy *policy, const uint8_t *seed,
                          struct store_access *store, struct buffer *bindings, struct error *error)
{
    SCOPED_STRING state = NULL;
    if (!state_folder_find(&state, error))
        return false;
    if (store->key < 0 && store->may_prompt && is_store_worth_unlocking(policy, state)) {
        store->key = store_open_key(state, error);
        if (store->key < 0)
            return false;
    }
    SCOPED_DESCRIPTOR output = memory_file_empty("keyhole-bindings", error);
    struct job job = {policy, seed, state, store->key, output};
    return output >= 0 && run_in_child(make_in_child, &job, error) &&
           descriptor_read_all(output, POLICY_FILE_LIMIT, bindings, error);
}

bool run_make_bindings(const struct policy *policy, const uint8_t seed[POLICY_SEED_SIZE],
                       struct store_access *store, bool without_secrets, struct buffer *bindings,
                       struct error *error)
{
    for (size_t i = 0; !without_secrets && i < policy->secret_count; i++) {
        if (is_matched_by_value(&policy->secrets[i]))
            return read_and_make(policy, seed, store, bindings, error);
    }
    if (policy->secret_count)
        bindings_make(policy, seed, NULL, bindings);
    return true;
}
