#include "proxy/dns_names.h"

#include <sodium.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/net/loop.h"
#include "policy/decision.h"

enum {
    NAME_LIMIT = 1024,
    ATTEMPT_LIMIT = 8,
    LIFETIME = 60 * 60 * 1000, /* milliseconds; clients keep answers for longer than their TTL */
};

static struct slice key_of(const struct address *address)
{
    return slice_bytes(address->bytes, sizeof address->bytes);
}

static struct address derive_address(const struct address *gateway, struct slice name,
                                     uint8_t attempt)
{
    const uint8_t key[crypto_shorthash_KEYBYTES] = {attempt};
    uint8_t hash[crypto_shorthash_BYTES];
    crypto_shorthash(hash, (const uint8_t *)name.data, name.length, key);
    /* Some clients take a final 0 or 255 for a network or a broadcast. */
    return (struct address){ADDRESS_IPV4,
                            {gateway->bytes[0], (uint8_t)(gateway->bytes[1] + 1), hash[0],
                             (uint8_t)(1 + hash[1] % 254)}};
}

/* Passes over addresses that other names have. */
static struct address choose_address(struct dns_names *names, const struct address *gateway,
                                     struct slice name)
{
    for (int attempt = 0; attempt < ATTEMPT_LIMIT; attempt++) {
        struct address address = derive_address(gateway, name, (uint8_t)attempt);
        const char *known = cache_get(&names->by_address, key_of(&address), clock_now());
        if (!known || slice_is(name, known))
            return address;
    }
    return *gateway;
}

static bool needs_named_port(const struct policy *policy, struct destination host)
{
    for (size_t i = 0; policy && i < policy->port_count; i++) {
        host.port = policy->ports[i];
        if (!port_is_web(host.port) && policy_names_destination(policy, &host))
            return true;
    }
    return false;
}

/* An empty name says that several have the address. */
static void remember(struct dns_names *names, const struct address *address, const char *name)
{
    names->by_address.limit = NAME_LIMIT;
    names->by_address.release = free;
    const char *known = cache_get(&names->by_address, key_of(address), clock_now());
    char *kept = copy_string(known && strcmp(known, name) != 0 ? "" : name);
    cache_put(&names->by_address, key_of(address), kept, clock_now() + LIFETIME);
}

struct address dns_names_assign(struct dns_names *names, const struct address *gateway,
                                const struct policy *policy, struct slice name)
{
    struct destination host;
    if (destination_parse(SCHEME_TCP, name, &host) || host.port_was_written ||
        host.address.family != ADDRESS_NONE) {
        remember(names, gateway, "");
        return *gateway;
    }
    struct address address = needs_named_port(policy, host)
                                 ? *gateway
                                 : choose_address(names, gateway, destination_host(&host));
    remember(names, &address, host.host);
    return address;
}

bool dns_names_find(struct dns_names *names, const struct endpoint *dialled,
                    struct destination *destination)
{
    if (dialled->address.family != ADDRESS_IPV4)
        return false;
    const char *name = cache_get(&names->by_address, key_of(&dialled->address), clock_now());
    if (!name || !name[0])
        return false;
    REQUIRE(!destination_parse(SCHEME_TCP, slice_of(name), destination));
    destination->port = dialled->port;
    return true;
}

void dns_names_free(struct dns_names *names)
{
    cache_clear(&names->by_address);
}
