#include "supervisor/policy_registry.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "ipc/policy_file.h"
#include "lib/base/file.h"
#include "policy/upstream_proxy.h"
#include "supervisor/known_hosts.h"

enum {
    TIDY_PAUSE = 1000, /* milliseconds, while a retired policy's helper finishes */
};

struct registry_entry {
    struct link link;
    uint32_t generation;
    const struct policy *policy;
    struct loaded_policy own; /* empty in the first set */
    int file;
    uint8_t digest[crypto_generichash_BYTES];
    struct secret_loader loader;
    bool is_in_force;
    bool is_proposed;
    bool is_in_broker; /* which may still want its secrets */
    bool awaits_secrets;
};

static struct registry_entry *entry_of(struct link *link)
{
    return CONTAINER_OF(link, struct registry_entry, link);
}

static bool is_selected(const struct registry_entry *entry, enum selection selection)
{
    return selection == SELECT_IN_FORCE ? entry->is_in_force
                                        : entry->is_proposed && !entry->is_in_force;
}

static void entry_free(struct registry_entry *entry)
{
    list_remove(&entry->link);
    secret_loader_close(&entry->loader);
    descriptor_close(&entry->file);
    loaded_policy_free(&entry->own);
    free(entry);
}

/* The first entry stays: the resolvers were made for it. */
static void tidy(struct timer *timer)
{
    struct policy_registry *registry = CONTAINER_OF(timer, struct policy_registry, tidy);
    LIST_EACH (link, &registry->entries) {
        struct registry_entry *entry = entry_of(link);
        if (entry->is_in_force || entry->is_proposed || entry->is_in_broker ||
            link == registry->entries.first)
            continue;
        if (secret_loader_is_idle(&entry->loader))
            entry_free(entry);
        else
            timer_set(timer, TIDY_PAUSE);
    }
}

/* One policy in a turn, so that the broker's answers are read in between. */
static void provide_next(struct timer *timer)
{
    struct policy_registry *registry = CONTAINER_OF(timer, struct policy_registry, provide);
    bool has_begun = false;
    LIST_EACH (link, &registry->entries) {
        struct registry_entry *entry = entry_of(link);
        if (!entry->awaits_secrets)
            continue;
        if (has_begun) {
            timer_set(timer, 0);
            return;
        }
        entry->awaits_secrets = false;
        secret_loader_begin(&entry->loader);
        has_begun = entry->policy->secret_count > 0;
    }
}

void policy_registry_open(struct policy_registry *registry)
{
    store_reader_open(&registry->store, registry->loop);
    timer_init(&registry->provide, registry->loop, provide_next);
    timer_init(&registry->tidy, registry->loop, tidy);
}

void policy_registry_close(struct policy_registry *registry)
{
    timer_cancel(&registry->provide);
    timer_cancel(&registry->tidy);
    LIST_EACH (link, &registry->entries)
        entry_free(entry_of(link));
    task_cancel(&registry->on_outcome);
    store_reader_close(&registry->store);
    count_files_close(&registry->counts);
}

/* A confined child process cannot set up another resolver. */
static bool check_dns(const struct policy_registry *registry, const struct loaded_policy *loaded,
                      struct error *error)
{
    struct link *first = registry->entries.first;
    return !first || policies_have_same_dns(entry_of(first)->policy, loaded->policy) ||
           error_set(error,
                     "%s: upstream.dns must be the same in every policy, and changes only with a "
                     "restart",
                     loaded->path ? loaded->path : "the policy");
}

static struct registry_entry *find_unchanged(const struct policy_registry *registry,
                                             const uint8_t *digest)
{
    LIST_EACH (link, &registry->entries) {
        struct registry_entry *entry = entry_of(link);
        if (entry->is_in_force && memcmp(entry->digest, digest, sizeof entry->digest) == 0)
            return entry;
    }
    return NULL;
}

static bool open_entry(struct policy_registry *registry, struct registry_entry *entry,
                       struct loaded_policy *loaded, struct slice encoded, struct error *error)
{
    list_append(&registry->entries, &entry->link);
    entry->generation = ++registry->last_generation;
    entry->policy = loaded->policy;
    if (registry->default_in_force) {
        entry->own = *loaded;
        *loaded = (struct loaded_policy){0};
    }
    entry->file = memory_file("policy", encoded, error);
    entry->loader = (struct secret_loader){registry->options,    registry->children,
                                           &registry->store,     entry->policy,
                                           entry->file,          .generation = entry->generation,
                                           &registry->on_outcome};
    if (entry->file >= 0 && secret_loader_open(&entry->loader, registry->loop, error))
        return true;
    return registry->options->tenant_connections &&
           error_wrap(error, "policy %s", entry->policy->name.data);
}

static bool propose(struct policy_registry *registry, struct loaded_policy *loaded,
                    struct error *error)
{
    SCOPED(buffer_free) struct buffer roots = {0};
    if (!check_dns(registry, loaded, error) ||
        !policy_read_ca_file(loaded->policy, &roots, error) ||
        !known_hosts_read(loaded->policy, error))
        return false;
    if (loaded->policy->limits &&
        !count_files_choose(&registry->counts, registry->options, loaded, error))
        return false;
    SCOPED(buffer_free) struct buffer encoded = {0};
    policy_file_write(loaded->policy, buffer_slice(&roots), &encoded);
    struct slice bytes = buffer_slice(&encoded);
    uint8_t digest[crypto_generichash_BYTES];
    crypto_generichash(digest, sizeof digest, (const uint8_t *)bytes.data, bytes.length, NULL, 0);
    struct registry_entry *entry = find_unchanged(registry, digest);
    bool ok = true;
    if (!entry) {
        entry = allocate(sizeof *entry);
        memcpy(entry->digest, digest, sizeof digest);
        ok = open_entry(registry, entry, loaded, bytes, error);
    }
    entry->is_proposed = true;
    if (!registry->default_proposed)
        registry->default_proposed = entry;
    return ok;
}

bool policy_registry_propose(struct policy_registry *registry, struct policy_set *set,
                             struct error *error)
{
    REQUIRE(set->count > 0 && !registry->default_proposed);
    bool ok = true;
    for (size_t i = 0; ok && i < set->count; i++)
        ok = propose(registry, &set->each[i], error);
    registry->store.access.may_prompt = false;
    return ok;
}

void policy_registry_settle(struct policy_registry *registry, bool adopt)
{
    LIST_EACH (link, &registry->entries) {
        struct registry_entry *entry = entry_of(link);
        if (adopt)
            entry->is_in_force = entry->is_proposed;
        if (entry->is_in_force)
            metrics_add_policy(registry->options->metrics, entry->policy->name);
        entry->is_proposed = false;
        entry->awaits_secrets &= entry->is_in_force;
    }
    if (adopt)
        registry->default_in_force = registry->default_proposed;
    registry->default_proposed = NULL;
    if (registry->entries.count > 1)
        timer_set(&registry->tidy, 0);
}

void policy_registry_stage(struct policy_registry *registry, enum selection selection,
                           struct child *process)
{
    count_files_send(&registry->counts, registry->options, process);
    LIST_EACH (link, &registry->entries) {
        struct registry_entry *entry = entry_of(link);
        if (!is_selected(entry, selection))
            continue;
        child_send_about(process, entry->generation, CONTROL_POLICY, 0, NULL, entry->file);
        entry->is_in_broker |= process->kind == CHILD_BROKER;
    }
}

bool policy_registry_share_logins(struct policy_registry *registry, enum selection selection,
                                  struct error *error)
{
    LIST_EACH (link, &registry->entries) {
        const struct registry_entry *entry = entry_of(link);
        if (!is_selected(entry, selection) ||
            !upstream_proxy_has_login(entry->policy->upstream_proxy))
            continue;
        if (!children_share_pair(registry->children[CHILD_CONNECTOR],
                                 registry->children[CHILD_BROKER], entry->generation,
                                 CONTROL_PROXY_LOGIN, 0, NULL, SOCK_SEQPACKET, error))
            return false;
    }
    return true;
}

void policy_registry_commit(struct policy_registry *registry, struct child *process)
{
    LIST_EACH (link, &registry->entries) {
        const struct registry_entry *entry = entry_of(link);
        if (entry->is_in_force)
            child_send_about(process, entry->generation, CONTROL_KEEP,
                             entry == registry->default_in_force, NULL, -1);
    }
    child_send(process, CONTROL_COMMIT, 0, NULL, -1);
}

void policy_registry_provide(struct policy_registry *registry, enum selection selection)
{
    LIST_EACH (link, &registry->entries)
        entry_of(link)->awaits_secrets |= is_selected(entry_of(link), selection);
    provide_next(&registry->provide);
}

bool policy_registry_is_provided(const struct policy_registry *registry, enum selection selection)
{
    LIST_EACH (link, &registry->entries) {
        const struct registry_entry *entry = entry_of(link);
        if (is_selected(entry, selection) && !secret_loader_is_settled(&entry->loader))
            return false;
    }
    return true;
}

bool policy_registry_check_secrets(const struct policy_registry *registry, enum selection selection,
                                   struct error *error)
{
    LIST_EACH (link, &registry->entries) {
        const struct registry_entry *entry = entry_of(link);
        if (is_selected(entry, selection) && entry->loader.failing)
            return error_set(error, "%s", entry->loader.first_failure.message);
    }
    return true;
}

bool policy_registry_take(struct policy_registry *registry, const struct control_message *message)
{
    LIST_EACH (link, &registry->entries) {
        struct registry_entry *entry = entry_of(link);
        if (entry->generation != message->generation || !entry->is_in_broker)
            continue;
        if (message->type != CONTROL_RELEASED)
            return secret_loader_take(&entry->loader, message);
        entry->is_in_broker = false;
        entry->loader.broker_is_ready = false;
        timer_set(&registry->tidy, 0);
        return !entry->is_in_force;
    }
    return false;
}

void policy_registry_lose_broker(struct policy_registry *registry)
{
    LIST_EACH (link, &registry->entries) {
        struct registry_entry *entry = entry_of(link);
        entry->is_in_broker = entry->awaits_secrets = false;
        entry->loader.broker_is_ready = false;
    }
    timer_set(&registry->tidy, 0);
}

struct secret_loader *policy_registry_find(const struct policy_registry *registry,
                                           struct slice name)
{
    LIST_EACH (link, &registry->entries) {
        struct registry_entry *entry = entry_of(link);
        if (entry->is_in_force && slice_equal(entry->policy->name, name))
            return &entry->loader;
    }
    return NULL;
}

bool policy_registry_is_default(const struct policy_registry *registry,
                                const struct secret_loader *loader)
{
    return loader == &registry->default_in_force->loader;
}

bool policy_registry_has_targets(const struct policy_registry *registry)
{
    LIST_EACH (link, &registry->entries) {
        if (entry_of(link)->is_in_force && entry_of(link)->policy->targets)
            return true;
    }
    return false;
}
