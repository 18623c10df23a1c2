#include "connector/resolver.h"

#include <stdlib.h>

#include "connector/dns_client.h"
#include "lib/base/cache.h"
#include "lib/base/fair.h"
#include "lib/net/hosts.h"
#include "lib/net/resolv_conf.h"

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
    struct resolv_conf conf; /* all zero under upstream.dns */
    struct cache answers;
    struct table joinable; /* look-ups, by key */
    struct list lookups;
    size_t channels; /* 0 until resolver_share() */
};

/* A name, with a dot after it if it is searched for: the two can have different answers. */
struct key {
    char text[HOST_LIMIT + 2];
};

struct lookup {
    struct link link;
    uintptr_t asker;
    struct resolver *resolver;
    struct destination destination;
    struct key key;
    bool may_search;
    size_t next_domain;
    bool is_last_name; /* the one being asked for is the name as it was written */
    struct timer next_name;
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
    [DNS_INTERRUPTED] = "the resolvers changed during the look-up",
};

struct resolver *resolver_new(struct loop *loop, const struct policy *policy, struct error *error)
{
    struct resolver *resolver = allocate(sizeof *resolver);
    resolver->loop = loop;
    resolver->answers = (struct cache){.limit = CACHE_LIMIT, .release = free};
    if (policy->dns_count == 0) {
        struct buffer text = {0};
        resolv_conf_read_system(&text);
        resolv_conf_parse(buffer_slice(&text), &resolver->conf);
        buffer_free(&text);
    }
    if (hosts_read_system(&resolver->hosts, error))
        resolver->client = dns_client_new(loop, policy, error);
    if (resolver->client)
        return resolver;
    resolver_free(resolver);
    return NULL;
}

static void end_lookup(struct lookup *lookup);

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    dns_client_free(resolver->client);
    /* These were between two names. */
    LIST_EACH (link, &resolver->lookups)
        end_lookup(CONTAINER_OF(link, struct lookup, link));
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
        limit_lifetime(lookup, lookup->status >= DNS_OVERLOADED ? 0 : FAILURE_LIFETIME);
}

static void end_lookup(struct lookup *lookup)
{
    struct resolver *resolver = lookup->resolver;
    struct slice name = slice_of(lookup->key.text);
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
    timer_cancel(&lookup->next_name);
    free(lookup);
}

/* After a failure the name might exist, and a later domain's host must not stand in for it. */
static bool has_next_name(const struct lookup *lookup)
{
    return !lookup->answer.addresses.count &&
           (lookup->status == DNS_INTERRUPTED ||
            (lookup->status <= DNS_NO_SUCH_NAME && !lookup->is_last_name));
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

    if (--lookup->open_questions == 0 && has_next_name(lookup))
        timer_set(&lookup->next_name, 0);
    else if (lookup->open_questions == 0)
        end_lookup(lookup);
    else if (reply->addresses.count)
        timer_set(&lookup->grace, FAMILY_GRACE);
}

/* Each search domain in turn, and then the name as it was written. May free the look-up. */
static void ask_next_name(struct timer *timer)
{
    struct lookup *lookup = CONTAINER_OF(timer, struct lookup, next_name);
    struct dns_client *client = lookup->resolver->client;
    const struct resolv_conf *conf = &lookup->resolver->conf;
    const char *host = lookup->destination.host;
    lookup->is_last_name = !lookup->may_search || lookup->next_domain >= conf->domain_count;
    char *name = lookup->is_last_name
                     ? copy_string(host)
                     : format_string("%s.%s", host, conf->domains[lookup->next_domain++]);
    lookup->status = DNS_ANSWERED;
    lookup->open_questions = 2;
    dns_client_ask(client, name, &lookup->ipv6);
    dns_client_ask(client, name, &lookup->ipv4);
    free(name);
}

void resolver_follow(struct resolver *resolver, struct slice text)
{
    struct resolv_conf conf;
    resolv_conf_parse(text, &conf);
    if (resolver->conf.server_count == 0 || resolv_conf_equal(&conf, &resolver->conf))
        return;
    resolver->conf = conf;
    dns_client_set_servers(resolver->client, conf.servers, conf.server_count);
    LIST_EACH (link, &resolver->lookups)
        CONTAINER_OF(link, struct lookup, link)->next_domain = 0;
    cache_clear(&resolver->answers);
}

/* RFC 6761 section 6.3: localhost is never somebody else's host. */
static bool is_searched(const struct destination *destination, const struct resolution *resolution)
{
    struct slice name = destination_host(destination);
    return resolution->may_search && !slice_has(name, '.') && !slice_is(name, "localhost");
}

static struct key key_of(const struct destination *destination, const struct resolution *resolution)
{
    struct key key = {0};
    memcpy(key.text, destination->host, destination->host_length);
    if (is_searched(destination, resolution))
        key.text[destination->host_length] = '.';
    return key;
}

static void start_lookup(struct resolver *resolver, const struct destination *destination,
                         struct resolution *resolution)
{
    struct lookup *lookup = allocate(sizeof *lookup);
    lookup->resolver = resolver;
    lookup->destination = *destination;
    lookup->ipv4 = (struct dns_question){ADDRESS_IPV4, on_reply};
    lookup->ipv6 = (struct dns_question){ADDRESS_IPV6, on_reply};
    lookup->key = key_of(destination, resolution);
    lookup->may_search = is_searched(destination, resolution);
    timer_init(&lookup->next_name, resolver->loop, ask_next_name);
    lookup->expiry = clock_now() + LONGEST_LIFETIME;
    timer_init(&lookup->grace, resolver->loop, on_grace_over);
    list_append(&lookup->resolutions, &resolution->link);
    table_put(&resolver->joinable, slice_of(lookup->key.text), lookup);
    lookup->asker = resolution->asker;
    list_append(&resolver->lookups, &lookup->link);
    ask_next_name(&lookup->next_name);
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
                       struct slice key, struct answer *answer)
{
    if (destination->address.family != ADDRESS_NONE) {
        address_set_add(&answer->addresses, &destination->address);
        return true;
    }
    struct slice name = destination_host(destination);
    if (hosts_find(&resolver->hosts, name, &answer->addresses))
        return true;
    const struct answer *cached = cache_get(&resolver->answers, key, clock_now());
    if (cached)
        *answer = *cached;
    return cached != NULL;
}

void resolver_share(struct resolver *resolver, size_t channels)
{
    resolver->channels = channels;
}

static bool has_room(const struct resolver *resolver, uintptr_t asker)
{
    size_t own = 0;
    if (resolver->channels) {
        LIST_EACH (link, &resolver->lookups)
            own += CONTAINER_OF(link, struct lookup, link)->asker == asker;
    }
    return fair_share_allows(own, 1, resolver->lookups.count,
                             LOOKUP_LIMIT * size_max(1, resolver->channels));
}

void resolution_start(struct resolver *resolver, const struct destination *destination,
                      struct resolution *resolution)
{
    struct answer answer = {.complete = true};
    struct key key = key_of(destination, resolution);
    if (find_known(resolver, destination, slice_of(key.text), &answer)) {
        resolution->answered(resolution, &answer);
        return;
    }
    if (join_lookup(resolver, slice_of(key.text), resolution))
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
