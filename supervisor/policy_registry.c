#include "supervisor/policy_registry.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "policy/upstream_proxy.h"

enum {
    TIDY_PAUSE = 1000, /* milliseconds, while a retired policy's helper finishes */
};

struct listing {
    struct link link;
    uint32_t generation;
    const struct policy *policy;
    struct loaded_policy own; /* empty in the first set */
    int file;
    uint8_t digest[crypto_generichash_BYTES];
    struct provision provision;
    bool is_in_force;
    bool is_proposed;
    bool is_in_broker; /* which may still want its secrets */
    bool awaits_provision;
};

static struct listing *listing_of(struct link *link)
{
    return CONTAINER_OF(link, struct listing, link);
}

static bool is_selected(const struct listing *listing, enum selection selection)
{
    return selection == SELECT_IN_FORCE ? listing->is_in_force
                                        : listing->is_proposed && !listing->is_in_force;
}

static void listing_free(struct listing *listing)
{
    list_remove(&listing->link);
    provision_close(&listing->provision);
    descriptor_close(&listing->file);
    loaded_policy_free(&listing->own);
    free(listing);
}

/* The first listing stays: a gateway and the resolvers were made for it. */
static void tidy(struct timer *timer)
{
    struct catalogue *catalogue = CONTAINER_OF(timer, struct catalogue, tidy);
    LIST_EACH (link, &catalogue->listings) {
        struct listing *listing = listing_of(link);
        if (listing->is_in_force || listing->is_proposed || listing->is_in_broker ||
            link == catalogue->listings.first)
            continue;
        if (sources_are_idle(listing->provision.sources))
            listing_free(listing);
        else
            timer_set(timer, TIDY_PAUSE);
    }
}

/* One policy in a turn, so that the broker's answers are read in between. */
static void provide_next(struct timer *timer)
{
    struct catalogue *catalogue = CONTAINER_OF(timer, struct catalogue, provide);
    bool has_begun = false;
    LIST_EACH (link, &catalogue->listings) {
        struct listing *listing = listing_of(link);
        if (!listing->awaits_provision)
            continue;
        if (has_begun) {
            timer_set(timer, 0);
            return;
        }
        listing->awaits_provision = false;
        provision_begin(&listing->provision);
        has_begun = listing->policy->secret_count > 0;
    }
}

void catalogue_open(struct catalogue *catalogue)
{
    catalogue->store = (struct store_access){.key = -1, .may_prompt = true};
    timer_init(&catalogue->provide, catalogue->loop, provide_next);
    timer_init(&catalogue->tidy, catalogue->loop, tidy);
}

void catalogue_close(struct catalogue *catalogue)
{
    timer_cancel(&catalogue->provide);
    timer_cancel(&catalogue->tidy);
    LIST_EACH (link, &catalogue->listings)
        listing_free(listing_of(link));
    descriptor_close(&catalogue->store.key);
}

static bool encode(const struct loaded_policy *loaded, struct buffer *encoded, struct error *error)
{
    struct buffer roots = {0};
    bool ok = policy_read_ca_file(loaded->policy, &roots, error);
    control_write_policy(&loaded->source, buffer_slice(&roots), encoded);
    buffer_free(&roots);
    return ok;
}

/* A confined role cannot set up another resolver. */
static bool check_dns(const struct catalogue *catalogue, const struct loaded_policy *loaded,
                      struct error *error)
{
    struct link *first = catalogue->listings.first;
    return !first || policies_have_same_dns(listing_of(first)->policy, loaded->policy) ||
           error_set(error,
                     "%s: upstream.dns must be the same in every policy, and changes only with a "
                     "restart",
                     loaded->path ? loaded->path : "the policy");
}

static struct listing *find_unchanged(const struct catalogue *catalogue, const uint8_t *digest)
{
    LIST_EACH (link, &catalogue->listings) {
        struct listing *listing = listing_of(link);
        if (listing->is_in_force && memcmp(listing->digest, digest, sizeof listing->digest) == 0)
            return listing;
    }
    return NULL;
}

static bool open_listing(struct catalogue *catalogue, struct listing *listing,
                         struct loaded_policy *loaded, struct slice encoded, struct error *error)
{
    list_append(&catalogue->listings, &listing->link);
    listing->generation = ++catalogue->last_generation;
    listing->policy = loaded->policy;
    if (catalogue->default_in_force) {
        listing->own = *loaded;
        *loaded = (struct loaded_policy){0};
    }
    listing->provision = (struct provision){.policy = listing->policy,
                                            .generation = listing->generation,
                                            .broker = catalogue->broker,
                                            .names_policy = catalogue->names_policies,
                                            .withholds = catalogue->withholds,
                                            .metrics = catalogue->metrics,
                                            .notice = catalogue->notice,
                                            .context = catalogue->context};
    listing->file = memory_file("policy", encoded, error);
    if (listing->file >= 0 && provision_open(&listing->provision, catalogue->loop, listing->file,
                                             &catalogue->store, error))
        return true;
    return catalogue->names_policies && error_wrap(error, "policy %s", listing->policy->name.data);
}

static bool propose(struct catalogue *catalogue, struct loaded_policy *loaded, struct error *error)
{
    struct buffer encoded = {0};
    bool ok = check_dns(catalogue, loaded, error) && encode(loaded, &encoded, error);
    if (ok) {
        struct slice bytes = buffer_slice(&encoded);
        uint8_t digest[crypto_generichash_BYTES];
        crypto_generichash(digest, sizeof digest, (const uint8_t *)bytes.data, bytes.length, NULL,
                           0);
        struct listing *listing = find_unchanged(catalogue, digest);
        if (!listing) {
            listing = allocate(sizeof *listing);
            memcpy(listing->digest, digest, sizeof digest);
            ok = open_listing(catalogue, listing, loaded, bytes, error);
        }
        listing->is_proposed = true;
        if (!catalogue->default_proposed)
            catalogue->default_proposed = listing;
    }
    buffer_free(&encoded);
    return ok;
}

bool catalogue_propose(struct catalogue *catalogue, struct policy_set *set, struct error *error)
{
    REQUIRE(set->count > 0 && !catalogue->default_proposed);
    bool ok = true;
    for (size_t i = 0; ok && i < set->count; i++)
        ok = propose(catalogue, &set->each[i], error);
    catalogue->store.may_prompt = false;
    return ok;
}

void catalogue_settle(struct catalogue *catalogue, bool adopt)
{
    LIST_EACH (link, &catalogue->listings) {
        struct listing *listing = listing_of(link);
        if (adopt)
            listing->is_in_force = listing->is_proposed;
        if (listing->is_in_force)
            metrics_add_policy(catalogue->metrics, listing->policy->name);
        listing->is_proposed = false;
        listing->awaits_provision &= listing->is_in_force;
    }
    if (adopt)
        catalogue->default_in_force = catalogue->default_proposed;
    catalogue->default_proposed = NULL;
    if (catalogue->listings.count > 1)
        timer_set(&catalogue->tidy, 0);
}

void catalogue_stage(struct catalogue *catalogue, enum selection selection, struct child *role)
{
    LIST_EACH (link, &catalogue->listings) {
        struct listing *listing = listing_of(link);
        if (!is_selected(listing, selection))
            continue;
        child_send_about(role, listing->generation, CONTROL_POLICY, 0, NULL, listing->file);
        if (role != catalogue->broker)
            continue;
        listing->is_in_broker = true;
        int store_key = provision_store_key(&listing->provision);
        if (store_key >= 0)
            child_send_about(role, listing->generation, CONTROL_STORE_KEY, 0, NULL, store_key);
    }
}

bool catalogue_connect(struct catalogue *catalogue, enum selection selection, struct error *error)
{
    LIST_EACH (link, &catalogue->listings) {
        const struct listing *listing = listing_of(link);
        if (!is_selected(listing, selection) || !chain_has_login(listing->policy->chain))
            continue;
        for (uint32_t worker = 0; worker < catalogue->workers; worker++) {
            if (!children_share_pair(catalogue->proxy, catalogue->broker, listing->generation,
                                     CONTROL_CHANNEL, worker, NULL, SOCK_SEQPACKET, error))
                return false;
        }
    }
    return true;
}

void catalogue_commit(struct catalogue *catalogue, struct child *role)
{
    LIST_EACH (link, &catalogue->listings) {
        const struct listing *listing = listing_of(link);
        if (listing->is_in_force)
            child_send_about(role, listing->generation, CONTROL_KEEP,
                             listing == catalogue->default_in_force, NULL, -1);
    }
    child_send(role, CONTROL_COMMIT, 0, NULL, -1);
}

void catalogue_provide(struct catalogue *catalogue, enum selection selection)
{
    LIST_EACH (link, &catalogue->listings)
        listing_of(link)->awaits_provision |= is_selected(listing_of(link), selection);
    provide_next(&catalogue->provide);
}

bool catalogue_is_provided(const struct catalogue *catalogue, enum selection selection)
{
    LIST_EACH (link, &catalogue->listings) {
        const struct listing *listing = listing_of(link);
        if (is_selected(listing, selection) && !provision_is_settled(&listing->provision))
            return false;
    }
    return true;
}

bool catalogue_check_secrets(const struct catalogue *catalogue, enum selection selection,
                             struct error *error)
{
    LIST_EACH (link, &catalogue->listings) {
        const struct listing *listing = listing_of(link);
        if (is_selected(listing, selection) && listing->provision.failing)
            return error_set(error, "%s", listing->provision.first_failure.message);
    }
    return true;
}

bool catalogue_take(struct catalogue *catalogue, const struct control_message *message)
{
    LIST_EACH (link, &catalogue->listings) {
        struct listing *listing = listing_of(link);
        if (listing->generation != message->generation || !listing->is_in_broker)
            continue;
        if (message->type != CONTROL_RELEASED)
            return provision_take(&listing->provision, message);
        listing->is_in_broker = false;
        provision_pause(&listing->provision);
        timer_set(&catalogue->tidy, 0);
        return !listing->is_in_force;
    }
    return false;
}

void catalogue_lose_broker(struct catalogue *catalogue)
{
    LIST_EACH (link, &catalogue->listings) {
        struct listing *listing = listing_of(link);
        listing->is_in_broker = listing->awaits_provision = false;
        provision_pause(&listing->provision);
    }
    timer_set(&catalogue->tidy, 0);
}

int catalogue_first_file(const struct catalogue *catalogue)
{
    return listing_of(catalogue->listings.first)->file;
}
