#include "sandbox/workspace/keys/bindings.h"

#include <sodium.h>

#include "lib/base/reader.h"
#include "policy/session_target.h"
#include "policy/unbound.h"

enum {
    BINDINGS_VERSION = 1,
};

void keyed_digest(const uint8_t *seed, const struct slice *parts, size_t count,
                  uint8_t digest[BINDING_DIGEST_SIZE])
{
    SCOPED(buffer_free) struct buffer text = {0};
    for (size_t i = 0; i < count; i++)
        buffer_put_string(&text, parts[i]);
    struct slice input = buffer_slice(&text);
    REQUIRE(crypto_generichash_blake2b(digest, BINDING_DIGEST_SIZE, (const uint8_t *)input.data,
                                       input.length, seed, POLICY_SEED_SIZE) == 0);
}

static void digest_value(const uint8_t *seed, struct slice value, uint8_t *digest)
{
    keyed_digest(seed, (struct slice[]){SLICE("binding"), value}, 2, digest);
}

static void put_binding(struct buffer *bytes, struct binding binding)
{
    buffer_put_string(bytes, binding.name);
    buffer_put_string(bytes, binding.placeholder);
    buffer_put_string(bytes, binding.digest);
}

void bindings_make(const struct policy *policy, const uint8_t seed[POLICY_SEED_SIZE],
                   const struct slice *values, struct buffer *bindings)
{
    buffer_put_u8(bindings, BINDINGS_VERSION);
    for (size_t i = 0; i < policy->secret_count; i++) {
        const struct secret *secret = &policy->secrets[i];
        uint8_t digest[BINDING_DIGEST_SIZE];
        struct binding binding = {.name = secret->name, .placeholder = secret->placeholder};
        struct slice value = values ? values[i] : SLICE("");
        SCOPED(buffer_free) struct buffer password = {0};
        /* Its name is that of a whole URL, and its placeholder stands only for the password. */
        if (secret->protocol == SESSION_POSTGRES) {
            binding.name = session_target_of(policy, i)->text;
            value = postgres_password_of(value, &password) ? buffer_slice(&password) : SLICE("");
        }
        if (value.length) {
            digest_value(seed, value, digest);
            binding.digest = slice_bytes(digest, sizeof digest);
        }
        put_binding(bindings, binding);
    }

    size_t count = policy->secret_count;
    for (const struct session_target *each = policy->targets; each && count < BINDING_LIMIT;
         each = each->next) {
        if (each->protocol != SESSION_POSTGRES)
            continue;
        put_binding(bindings, (struct binding){.name = each->text,
                                               policy->secrets[each->secret].placeholder});
        count++;
    }
    for (size_t i = 0; i < policy->variable_count; i++) {
        const struct variable *variable = &policy->variables[i];
        for (size_t j = 0; j < policy->secret_count && count < BINDING_LIMIT; j++) {
            const struct secret *secret = &policy->secrets[j];
            if (!slice_equal(variable->value, secret->placeholder) ||
                slice_equal(variable->name, secret->name))
                continue;
            put_binding(bindings,
                        (struct binding){.name = variable->name, .placeholder = variable->value});
            count++;
        }
    }
}

bool bindings_read(struct slice bytes, const uint8_t *seed, struct bindings *bindings)
{
    bindings->seed = seed;
    bindings->count = 0;
    struct reader reader = reader_of(bytes);
    if (bytes.length && reader_u8(&reader) != BINDINGS_VERSION)
        return false;
    size_t count = 0;
    while (reader.rest.length && count < BINDING_LIMIT) {
        struct binding *binding = &bindings->each[count++];
        binding->name = reader_string(&reader);
        binding->placeholder = reader_string(&reader);
        binding->digest = reader_string(&reader);
    }
    if (!reader_done(&reader))
        return false;
    bindings->count = count;
    return true;
}

struct slice bindings_find_name(const struct bindings *bindings, struct slice name)
{
    for (size_t i = 0; i < bindings->count; i++) {
        if (slice_equal(bindings->each[i].name, name))
            return bindings->each[i].placeholder;
    }
    return (struct slice){0};
}

struct slice bindings_find_value(const struct bindings *bindings, struct slice value)
{
    uint8_t digest[BINDING_DIGEST_SIZE];
    if (bindings->count)
        digest_value(bindings->seed, value, digest);
    for (size_t i = 0; i < bindings->count; i++) {
        if (slice_equal(bindings->each[i].digest, slice_bytes(digest, sizeof digest)))
            return bindings->each[i].placeholder;
    }
    return (struct slice){0};
}

size_t placeholder_length(const struct bindings *bindings, struct slice text)
{
    size_t length = unbound_length(text);
    for (size_t i = 0; i < bindings->count; i++) {
        struct slice placeholder = bindings->each[i].placeholder;
        if (placeholder.length > length && slice_starts_with(text, placeholder))
            length = placeholder.length;
    }
    return length;
}
