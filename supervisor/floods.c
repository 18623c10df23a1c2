#include "supervisor/floods.h"

#include <stdlib.h>

#include "lib/base/arena.h"

enum {
    ACCOUNT_LIMIT = 4096,
    FIRST_DELAY = 1000, /* both in milliseconds */
    LONGEST_DELAY = 10 * 60 * 1000,
};

struct account {
    struct floods *floods;
    struct arena names;
    struct ration ration;
    struct audit_flood flood;
    uint64_t lost; /* refusals that workers have dropped */
    struct timer due;
    uint64_t delay;
};

static void write_count(struct account *account)
{
    struct audit_flood *flood = &account->flood;
    if (flood->since)
        audit_flood_write_json(flood, account->floods->lines);
    if (account->lost)
        audit_record_write_json(
            &(struct audit_record){.sandbox = flood->sandbox, .lost = account->lost},
            account->floods->lines);
    account->lost = 0;
    *flood = (struct audit_flood){.sandbox = flood->sandbox, .policy = flood->policy};
}

static void on_due(struct timer *timer)
{
    struct account *account = CONTAINER_OF(timer, struct account, due);
    write_count(account);
    account->delay = size_min(2 * account->delay, LONGEST_DELAY);
    account->floods->on_counted(account->floods);
}

static void close_account(void *value)
{
    struct account *account = value;
    write_count(account);
    timer_cancel(&account->due);
    arena_free(&account->names);
    free(account);
}

static struct account *find_account(struct floods *floods, const struct audit_record *record)
{
    SCOPED(buffer_free) struct buffer key = {0};
    buffer_put_string(&key, record->sandbox);
    buffer_put_string(&key, record->policy);
    struct account *account = cache_get(&floods->accounts, buffer_slice(&key), 0);
    if (!account) {
        account = allocate(sizeof *account);
        account->floods = floods;
        account->flood.sandbox = arena_copy(&account->names, record->sandbox);
        account->flood.policy = arena_copy(&account->names, record->policy);
        account->delay = FIRST_DELAY;
        timer_init(&account->due, floods->loop, on_due);
        cache_put(&floods->accounts, buffer_slice(&key), account, UINT64_MAX);
    }
    return account;
}

void floods_count(struct floods *floods, const struct audit_record *record)
{
    struct account *account = find_account(floods, record);
    if (!account->flood.since && !account->lost)
        timer_set(&account->due, account->delay);
    if (record->lost) {
        account->lost += record->lost;
        return;
    }
    if (!account->flood.since)
        account->flood.since = audit_clock();
    account->flood.counts[record->refusal]++;
}

static bool take_ration(struct floods *floods, const struct audit_record *record, uint64_t file,
                        size_t size)
{
    struct account *account = find_account(floods, record);
    uint64_t now = clock_now();
    bool was_quiet = account->ration.bucket.full_at + LONGEST_DELAY < now;
    if (!ration_take(&account->ration, &floods->share, file, size, now))
        return false;
    if (was_quiet)
        account->delay = FIRST_DELAY;
    return true;
}

/* A request that was allowed but reached nobody is as cheap for an agent as a refusal. */
static bool is_rationed(const struct audit_record *record)
{
    return !record->is_sent && !record->secrets.length;
}

void floods_write(struct floods *floods, const struct audit_record *record, uint64_t file)
{
    SCOPED(buffer_free) struct buffer line = {0};
    audit_record_write_json(record, is_rationed(record) ? &line : floods->lines);
    if (!buffer_length(&line))
        return;
    if (take_ration(floods, record, file, buffer_length(&line)))
        buffer_append(floods->lines, buffer_slice(&line));
    else if (!record->is_early) /* its final record is counted instead */
        floods_count(floods, record);
}

void floods_open(struct floods *floods)
{
    floods->accounts = (struct cache){.limit = ACCOUNT_LIMIT, .release = close_account};
}

void floods_close(struct floods *floods)
{
    cache_clear(&floods->accounts);
}
