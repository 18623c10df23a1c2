#include "broker/capture/table.h"

#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#include "broker/secret_cache.h"
#include "lib/base/encoding.h"
#include "lib/base/fair.h"
#include "lib/base/locked.h"
#include "lib/base/table.h"
#include "lib/url/url.h"

/* In seconds. */
enum {
    DEFAULT_LIFETIME = 24 * 60 * 60,
    LIFETIME_LIMIT = 90 * 24 * 60 * 60, /* which is also that of a refresh token */
    GRACE =
        60, /* for a retired value, and for scrubbing an expired one if nothing needs its room */
};

enum {
    /* What a scrubber takes for a value, and for each of its bytes. */
    VALUE_COST = 1024,
    BYTE_COST = 26,
    /* Once a tenant's values cost this much, only the end of a further one is scrubbed. */
    WHOLE_VALUES_COST = 512 * 1024,
    END_LENGTH = 64,
    AWS_PARTS = 3,
};

/* One policy's values. */
struct group {
    struct link link;
    struct slice policy;
    struct list values;
    struct table by_id;
    struct captured_scrubber *scrubber;
    struct arena arena;
};

/* A change takes both locks, and a reader either. A scrubber is made with only the first. */
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list groups;
static size_t total_cost;
static uint64_t reply_number;       /* of the one whose values are being added */
static _Atomic uint64_t next_sweep; /* 0 while the table is empty */

static struct slice id_of(const struct captured *captured)
{
    return slice_drop(captured->placeholder, captured->placeholder.length - CAPTURED_ID_LENGTH);
}

static struct group *find_group(struct slice policy)
{
    LIST_EACH (link, &groups) {
        struct group *group = CONTAINER_OF(link, struct group, link);
        if (slice_equal(group->policy, policy))
            return group;
    }
    return NULL;
}

void captured_release(struct captured *captured)
{
    if (atomic_fetch_sub(&captured->references, 1) > 1)
        return;
    locked_free(captured->memory);
    arena_free(&captured->arena);
    free(captured);
}

void captured_scrubber_release(struct captured_scrubber *scrubber)
{
    if (!scrubber || atomic_fetch_sub(&scrubber->references, 1) > 1)
        return;
    scrubber_free(scrubber->scrubber);
    free(scrubber);
}

static void remove_value(struct group *group, struct captured *captured)
{
    total_cost -= captured->cost;
    list_remove(&captured->link);
    table_remove(&group->by_id, id_of(captured));
    captured_release(captured);
}

static void remove_group(struct group *group)
{
    list_remove(&group->link);
    captured_scrubber_release(group->scrubber);
    table_free(&group->by_id);
    arena_free(&group->arena);
    free(group);
}

/* Removes what had expired by then. */
static void sweep(uint64_t then)
{
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &groups) {
        struct group *group = CONTAINER_OF(link, struct group, link);
        for (struct link *each = group->values.first, *next; each; each = next) {
            next = each->next;
            struct captured *captured = CONTAINER_OF(each, struct captured, link);
            if (captured->expires_at <= then)
                remove_value(group, captured);
        }
        if (!group->values.count)
            remove_group(group);
    }
    next_sweep = groups.count ? clock_with_sleep() + (uint64_t)GRACE * 1000 : 0;
    pthread_mutex_unlock(&lock);
}

/* A client may read a JWT's claims, so they stay, and the id takes the place of the signature. */
static struct slice claims_of(struct slice value)
{
    struct slice header;
    struct slice claims;
    struct slice signature;
    bool is_jwt = slice_starts_with(value, SLICE("eyJ")) && slice_is_alphanumeric(value, "-_.=") &&
                  slice_cut(value, '.', &header, &claims) &&
                  slice_cut(claims, '.', &claims, &signature) && signature.length &&
                  !slice_has(signature, '.');
    return slice_take(value, is_jwt ? value.length - signature.length : 0);
}

static struct slice make_placeholder(struct slice value, struct arena *arena)
{
    uint8_t random[(CAPTURED_ID_LENGTH - (sizeof CAPTURED_PREFIX - 1)) / 2];
    randombytes_buf(random, sizeof random);
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_append(&text, claims_of(value));
    buffer_append(&text, SLICE(CAPTURED_PREFIX));
    encode_hex(&text, slice_bytes(random, sizeof random));
    return arena_copy(arena, buffer_slice(&text));
}

struct slice captured_placeholder_at(const struct captured *captured,
                                     const struct destination *destination, struct slice target,
                                     struct arena *arena)
{
    if (!captured->has_href)
        return captured->placeholder;
    const char *url = arena_format(arena, "%s://%s:%u%.*s", scheme_name(destination->scheme),
                                   destination->host, destination->port, SLICE_PRINT(target));
    uint8_t mac[16];
    REQUIRE(crypto_generichash_blake2b(mac, sizeof mac, (const uint8_t *)url, strlen(url),
                                       captured->href_key, sizeof captured->href_key) == 0);
    SCOPED(buffer_free) struct buffer text = {0};
    encode_hex(&text, slice_bytes(mac, sizeof mac));
    buffer_append(&text, id_of(captured));
    return arena_copy(arena, buffer_slice(&text));
}

static struct captured *captured_new(const struct issue *issue, const struct minted *minted,
                                     struct error *error)
{
    char *memory = locked_allocate(minted->value.length, error);
    if (!memory)
        return NULL;
    struct captured *captured = allocate(sizeof *captured);
    struct arena *arena = &captured->arena;
    captured->references = 1;
    captured->memory = memcpy(memory, minted->value.data, minted->value.length);
    captured->value = slice_bytes(memory, minted->value.length);
    captured->placeholder = make_placeholder(minted->value, arena);
    captured->issue =
        (struct issue){arena_copy(arena, issue->policy), arena_copy(arena, issue->sandbox),
                       arena_copy(arena, issue->endpoint), arena_copy(arena, issue->issuers)};
    captured->capture = arena_copy(arena, minted->capture->key);
    captured->url = arena_copy(arena, minted->url);
    captured->header = arena_copy(arena, minted->header);
    captured->is_refresh = minted->is_refresh;
    captured->is_withheld = minted->is_withheld;
    captured->is_aws = minted->capture->is_aws;
    captured->has_href = minted->href.length > 0;
    randombytes_buf(captured->href_key, sizeof captured->href_key);
    return captured;
}

static bool is_same(const struct captured *captured, const struct issue *issue,
                    const struct minted *minted)
{
    return captured->value.length == minted->value.length &&
           captured->is_refresh == minted->is_refresh &&
           captured->is_withheld == minted->is_withheld &&
           slice_equal(captured->capture, minted->capture->key) &&
           slice_equal(captured->url, minted->url) &&
           slice_equal(captured->header, minted->header) &&
           captured->has_href == (minted->href.length > 0) &&
           slice_equal(captured->issue.issuers, issue->issuers) &&
           slice_equal(captured->issue.endpoint, issue->endpoint) &&
           sodium_memcmp(captured->value.data, minted->value.data, minted->value.length) == 0;
}

/* What one tenant has. */
struct holding {
    size_t count;
    size_t cost;
    struct captured *same;
    struct captured *stalest; /* of those that an earlier reply gave with an href */
};

static struct holding find_holding(const struct group *group, const struct issue *issue,
                                   const struct minted *minted)
{
    struct holding holding = {0};
    LIST_EACH (link, &group->values) {
        struct captured *captured = CONTAINER_OF(link, struct captured, link);
        if (!slice_equal(captured->issue.sandbox, issue->sandbox))
            continue;
        holding.count++;
        holding.cost += captured->cost;
        holding.same = is_same(captured, issue, minted) ? captured : holding.same;
        if (captured->has_href &&
            captured->last_reply < (holding.stalest ? holding.stalest->last_reply : reply_number))
            holding.stalest = captured;
    }
    return holding;
}

static size_t memory_capacity(void)
{
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    return size_min(limit.rlim_cur / 2, CAPTURED_MEMORY_LIMIT);
}

/* Origins often give the same token again, and it then keeps its placeholder. */
static struct captured *add_value(struct group *group, const struct issue *issue,
                                  const struct minted *minted, struct error *error)
{
    struct holding own = find_holding(group, issue, minted);
    if (own.same)
        return own.same;
    size_t length = minted->value.length;
    bool is_whole = own.cost < WHOLE_VALUES_COST || minted->capture->is_aws;
    size_t searched = is_whole ? length : size_min(length, END_LENGTH);
    searched = minted->is_withheld ? 0 : searched;
    size_t parts = minted->capture->is_aws ? AWS_PARTS : 1;
    size_t cost = parts * VALUE_COST + BYTE_COST * searched + length + minted->url.length +
                  minted->header.length + issue->endpoint.length;
    /* Git LFS finishes one batch before it asks for the next, so old headers can make room. */
    while (own.stalest &&
           !(fair_share_allows(own.count, 1, group->values.count, CAPTURED_POLICY_LIMIT) &&
             fair_share_allows(own.cost, cost, total_cost, memory_capacity()))) {
        pthread_mutex_lock(&lock);
        remove_value(group, own.stalest);
        pthread_mutex_unlock(&lock);
        own = find_holding(group, issue, minted);
    }
    if (!fair_share_allows(own.count, 1, group->values.count, CAPTURED_POLICY_LIMIT)) {
        error_format(error, "this sandbox has its share of captured credentials until some expire");
        return NULL;
    }
    if (!fair_share_allows(own.cost, cost, total_cost, memory_capacity())) {
        error_format(error, "this sandbox has its share of the memory for captured credentials "
                            "until some expire (see ulimit -l)");
        return NULL;
    }
    struct captured *captured = captured_new(issue, minted, error);
    if (!captured)
        return NULL;
    captured->searched = searched;
    captured->cost = cost;
    pthread_mutex_lock(&lock);
    total_cost += cost;
    list_append(&group->values, &captured->link);
    table_put(&group->by_id, id_of(captured), captured);
    pthread_mutex_unlock(&lock);
    return captured;
}

static bool renew_scrubber(struct group *group, struct error *error)
{
    struct scrub_value *list = resize_array(NULL, group->values.count * AWS_PARTS, sizeof *list);
    size_t count = 0;
    LIST_EACH (link, &group->values) {
        const struct captured *captured = CONTAINER_OF(link, struct captured, link);
        struct slice rest =
            slice_drop(captured->value, captured->value.length - captured->searched);
        struct slice part;
        for (size_t i = 0; i < AWS_PARTS && slice_next(&rest, captured->is_aws ? ':' : '\n', &part);
             i++) {
            if (part.length >= LEAST_SEARCHED)
                list[count++] = (struct scrub_value){part, POLICY_SECRET_LIMIT - 1};
        }
    }
    struct scrubber *made = NULL;
    if (count <= CAPTURED_POLICY_LIMIT)
        made = scrubber_new(list, count, error);
    else
        error_format(error, "this policy has too many captured credentials");
    free(list);
    if (!made)
        return false;

    struct captured_scrubber *old = group->scrubber;
    struct captured_scrubber *scrubber = allocate(sizeof *scrubber);
    scrubber->references = 1;
    scrubber->scrubber = made;
    pthread_mutex_lock(&lock);
    group->scrubber = scrubber;
    pthread_mutex_unlock(&lock);
    captured_scrubber_release(old);
    return true;
}

static struct group *open_group(struct slice policy)
{
    struct group *group = find_group(policy);
    if (group)
        return group;
    group = allocate(sizeof *group);
    group->policy = arena_copy(&group->arena, policy);
    pthread_mutex_lock(&lock);
    list_append(&groups, &group->link);
    pthread_mutex_unlock(&lock);
    return group;
}

static uint64_t lifetime_of(const struct minted *minted)
{
    uint64_t seconds = 0;
    if (!expiry_parse(minted->expiry, time(NULL), &seconds))
        seconds = minted->is_refresh ? LIFETIME_LIMIT : DEFAULT_LIFETIME;
    return 1000 * (seconds < LIFETIME_LIMIT ? seconds : LIFETIME_LIMIT);
}

/* A new value counts as expired until all are in, so the last sweep undoes a failure. */
bool captured_add(const struct issue *issue, struct minted *minted, size_t count,
                  struct arena *arena, struct error *error)
{
    struct captured **kept = arena_array(arena, count, sizeof(struct captured *));
    uint64_t now = clock_with_sleep();
    pthread_mutex_lock(&changing);
    sweep(now);
    struct group *group = open_group(issue->policy);
    reply_number++;
    bool has_new = false;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        if (!minted[i].placeholder.length)
            ok = (kept[i] = add_value(group, issue, &minted[i], error)) != NULL;
        if (kept[i]) {
            has_new |= !kept[i]->last_reply;
            kept[i]->last_reply = reply_number;
        }
    }
    ok = ok && (!has_new || renew_scrubber(group, error));
    for (size_t i = 0; ok && i < count; i++) {
        if (!kept[i])
            continue;
        kept[i]->expires_at = now + lifetime_of(&minted[i]);
        struct url href = {0};
        REQUIRE(!kept[i]->has_href || !url_parse(minted[i].href, &href));
        minted[i].placeholder = arena_copy(
            arena, captured_placeholder_at(kept[i], &href.destination, href.target, arena));
    }
    sweep(0);
    pthread_mutex_unlock(&changing);
    return ok;
}

static bool is_live(const struct captured *captured, const struct issue *tenant)
{
    return slice_equal(captured->issue.sandbox, tenant->sandbox) &&
           captured->expires_at > clock_with_sleep();
}

struct captured *captured_find(const struct issue *tenant, struct slice id)
{
    pthread_mutex_lock(&lock);
    const struct group *group = find_group(tenant->policy);
    struct captured *captured = group ? table_get(&group->by_id, id) : NULL;
    captured = captured && is_live(captured, tenant) ? captured : NULL;
    if (captured)
        captured->references++;
    pthread_mutex_unlock(&lock);
    return captured;
}

void captured_retire(struct captured *captured)
{
    uint64_t soon = clock_with_sleep() + (uint64_t)GRACE * 1000;
    if (captured->expires_at > soon)
        captured->expires_at = soon;
}

bool captured_is_empty(void)
{
    return next_sweep == 0;
}

capture_set captured_find_endpoint(const struct issue *issue, const struct policy *policy)
{
    capture_set found = 0;
    pthread_mutex_lock(&lock);
    const struct group *group = find_group(issue->policy);
    for (struct link *link = group ? group->values.first : NULL; link; link = link->next) {
        const struct captured *captured = CONTAINER_OF(link, struct captured, link);
        if (!captured->is_refresh || captured->is_withheld ||
            !slice_equal(captured->issue.endpoint, issue->endpoint) || !is_live(captured, issue))
            continue;
        const struct capture *capture = capture_find(policy, captured->capture);
        found |= capture ? (capture_set)1 << capture->number : 0;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

struct captured_scrubber *captured_scrubber_hold(struct slice policy)
{
    if (captured_is_empty())
        return NULL;
    uint64_t now = clock_with_sleep();
    if (now >= next_sweep && pthread_mutex_trylock(&changing) == 0) {
        sweep(now - size_min(now, (size_t)GRACE * 1000));
        pthread_mutex_unlock(&changing);
    }
    pthread_mutex_lock(&lock);
    const struct group *group = find_group(policy);
    struct captured_scrubber *scrubber = group ? group->scrubber : NULL;
    if (scrubber)
        scrubber->references++;
    pthread_mutex_unlock(&lock);
    return scrubber;
}

void captured_free_all(void)
{
    sweep(UINT64_MAX);
}
