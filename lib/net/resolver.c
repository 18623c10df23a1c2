#include "lib/net/resolver.h"

#include <stdlib.h>

#include "lib/base/cache.h"
#include "lib/base/fair.h"
#include "lib/net/dns_client.h"
#include "lib/net/hosts.h"

enum {
    CACHE_LIMIT = 1024,
    /* In milliseconds. */
    LONGEST_LIFETIME = 5 * 60 * 1000,
    NEGATIVE_LIFETIME = 5 * 1000,
    FAILURE_LIFETIME = 1000,
    FAMILY_GRACE = 50, /* RFC 8305 section 3 */
};

struct resolver {
    struct loop *loop;
    struct hosts hosts;
    struct dns_client *client;
    struct cache answers;
    struct table joinable; /* look-ups, by name */
    struct list lookups;
    bool is_fair;
};

struct lookup {
    struct link link;
    uintptr_t asker;
    struct resolver *resolver;
    struct destination destination;
    struct dns_question ipv4;
    struct dns_question ipv6;
    unsigned open_questions;
    struct answer answer;
    enum dns_status status; /* the worst so far */
    uint64_t expiry;
    struct timer grace;
    bool grace_is_over;
    struct list resolutions;
};

static const char *const failure_details[] = {
    [DNS_ANSWERED] = "the name has no address",
    [DNS_NO_SUCH_NAME] = "the name does not exist",
    [DNS_FAILED] = "the resolver failed or could not be reached",
    [DNS_SILENT] = "the resolver did not answer",
    [DNS_OVERLOADED] = "there is no socket left for a look-up",
};

struct resolver *resolver_new(struct loop *loop, const struct policy *policy, struct error *error)
{
    struct resolver *resolver = allocate(sizeof *resolver);
    resolver->loop = loop;
    resolver->answers = (struct cache){.limit = CACHE_LIMIT, .release = free};
    if (hosts_read_system(&resolver->hosts, error))
        resolver->client = dns_client_new(loop, policy, error);
    if (resolver->client)
        return resolver;
    resolver_free(resolver);
    return NULL;
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    dns_client_free(resolver->client);
    REQUIRE(resolver->lookups.count == 0);
    table_free(&resolver->joinable);
    cache_clear(&resolver->answers);
    hosts_free(&resolver->hosts);
    free(resolver);
}

static void tell_resolutions(struct lookup *lookup)
{
    LIST_EACH (link, &lookup->resolutions) {
        struct resolution *resolution = CONTAINER_OF(link, struct resolution, link);
        if (lookup->answer.complete)
            list_remove(link);
        resolution->answered(resolution, &lookup->answer);
    }
}

static void on_grace_over(struct timer *timer)
{
    struct lookup *lookup = CONTAINER_OF(timer, struct lookup, grace);
    lookup->grace_is_over = true;
    tell_resolutions(lookup);
}

static void limit_lifetime(struct lookup *lookup, uint64_t milliseconds)
{
    uint64_t expiry = clock_now() + milliseconds;
    if (expiry < lookup->expiry)
        lookup->expiry = expiry;
}

static void complete_answer(struct lookup *lookup)
{
    struct answer *answer = &lookup->answer;
    answer->complete = true;
    if (!answer->addresses.count) {
        answer->refusal =
            lookup->status == DNS_OVERLOADED ? REFUSAL_OVERLOADED : REFUSAL_DNS_FAILED;
        answer->detail = failure_details[lookup->status];
        limit_lifetime(lookup, NEGATIVE_LIFETIME);
    }
    /* This covers an answer that lacks a family because of the failure, too. */
    if (lookup->status >= DNS_FAILED)
        limit_lifetime(lookup, lookup->status == DNS_OVERLOADED ? 0 : FAILURE_LIFETIME);
}

static void end_lookup(struct lookup *lookup)
{
    struct resolver *resolver = lookup->resolver;
    struct slice name = destination_host(&lookup->destination);
    complete_answer(lookup);
    if (clock_now() < lookup->expiry) {
        struct answer *copy = allocate(sizeof *copy);
        *copy = lookup->answer;
        cache_put(&resolver->answers, name, copy, lookup->expiry);
    }
    tell_resolutions(lookup);
    if (table_get(&resolver->joinable, name) == lookup)
        table_remove(&resolver->joinable, name);
    list_remove(&lookup->link);
    timer_cancel(&lookup->grace);
    free(lookup);
}

static void on_reply(struct dns_question *question, const struct dns_reply *reply)
{
    struct lookup *lookup = question->family == ADDRESS_IPV4
                                ? CONTAINER_OF(question, struct lookup, ipv4)
                                : CONTAINER_OF(question, struct lookup, ipv6);
    for (size_t i = 0; i < reply->addresses.count; i++)
        address_set_add(&lookup->answer.addresses, &reply->addresses.members[i]);
    if (reply->addresses.count)
        limit_lifetime(lookup, (uint64_t)reply->ttl * 1000);
    if (reply->status > lookup->status)
        lookup->status = reply->status;

    if (--lookup->open_questions == 0)
        end_lookup(lookup);
    else if (reply->addresses.count)
        timer_set(&lookup->grace, FAMILY_GRACE);
}

static void start_lookup(struct resolver *resolver, const struct destination *destination,
                         struct resolution *resolution)
{
    struct lookup *lookup = allocate(sizeof *lookup);
    lookup->resolver = resolver;
    lookup->destination = *destination;
    lookup->ipv4 = (struct dns_question){ADDRESS_IPV4, on_reply};
    lookup->ipv6 = (struct dns_question){ADDRESS_IPV6, on_reply};
    lookup->open_questions = 2;
    lookup->expiry = clock_now() + LONGEST_LIFETIME;
    timer_init(&lookup->grace, resolver->loop, on_grace_over);
    list_append(&lookup->resolutions, &resolution->link);
    table_put(&resolver->joinable, destination_host(&lookup->destination), lookup);
    lookup->asker = resolution->asker;
    list_append(&resolver->lookups, &lookup->link);
    dns_client_ask(resolver->client, destination->host, &lookup->ipv6);
    dns_client_ask(resolver->client, destination->host, &lookup->ipv4);
}

static bool join_lookup(struct resolver *resolver, struct slice name, struct resolution *resolution)
{
    struct lookup *lookup = table_get(&resolver->joinable, name);
    if (!lookup)
        return false;
    /* One family's addresses can expire while the other family is awaited. */
    if (lookup->grace_is_over && clock_now() >= lookup->expiry) {
        table_remove(&resolver->joinable, name);
        return false;
    }
    list_append(&lookup->resolutions, &resolution->link);
    if (lookup->grace_is_over)
        resolution->answered(resolution, &lookup->answer);
    return true;
}

static bool find_known(struct resolver *resolver, const struct destination *destination,
                       struct answer *answer)
{
    if (destination->address.family != ADDRESS_NONE) {
        address_set_add(&answer->addresses, &destination->address);
        return true;
    }
    struct slice name = destination_host(destination);
    if (hosts_find(&resolver->hosts, name, &answer->addresses))
        return true;
    const struct answer *cached = cache_get(&resolver->answers, name, clock_now());
    if (cached)
        *answer = *cached;
    return cached != NULL;
}

void resolver_be_fair(struct resolver *resolver)
{
    resolver->is_fair = true;
}

static bool has_room(const struct resolver *resolver, uintptr_t asker)
{
    size_t own = 0;
    if (resolver->is_fair) {
        LIST_EACH (link, &resolver->lookups)
            own += CONTAINER_OF(link, struct lookup, link)->asker == asker;
    }
    return fair_share_allows(own, 1, resolver->lookups.count, LOOKUP_LIMIT);
}

void resolution_start(struct resolver *resolver, const struct destination *destination,
                      struct resolution *resolution)
{
    struct answer answer = {.complete = true};
    if (find_known(resolver, destination, &answer)) {
        resolution->answered(resolution, &answer);
        return;
    }
    if (join_lookup(resolver, destination_host(destination), resolution))
        return;
    if (has_room(resolver, resolution->asker)) {
        start_lookup(resolver, destination, resolution);
        return;
    }
    answer.refusal = REFUSAL_OVERLOADED;
    answer.detail = "too many names are being looked up";
    resolution->answered(resolution, &answer);
}

void resolution_cancel(struct resolution *resolution)
{
    list_remove(&resolution->link);
}
