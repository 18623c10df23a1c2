#include "fuzz/support/roles.h"

#include <sodium.h>
#include <sys/socket.h>

#include "broker/broker.h"
#include "broker/exchange.h"
#include "filter/exchange.h"
#include "fuzz/fuzz.h"
#include "fuzz/support/fixed_policy.h"
#include "fuzz/support/stand_in.h"
#include "proxy/proxy.h"

static struct loop *loop;
static struct timer tick;
static struct proxy proxy;
static struct broker broker;
static struct role *const roles[] = {&proxy.role, &broker.role};
static struct stream *audit[COUNT_OF(roles)];
static struct roles_log *current;

ORIGINAL(loop_new, make_loop);
STAND_IN(loop_new, share_loop);
struct loop *share_loop(struct error *error)
{
    if (!loop)
        loop = make_loop(error);
    return loop;
}

ORIGINAL(exchange_new, make_exchange);
STAND_IN(exchange_new, count_exchange);
struct exchange *count_exchange(struct realm *realm, struct tenant *tenant,
                                const struct exchange_type *type)
{
    current->exchanges += realm->worker->role == &proxy.role;
    return make_exchange(realm, tenant, type);
}

/* Neither role is hostile here, so no traffic may make one accuse the other. */
STAND_IN(control_tell, hear_complaint);
void hear_complaint(enum control_type type, uint32_t number, const char *text)
{
    (void)number;
    fuzz_fail(__FILE__, __LINE__, type == CONTROL_BREACH ? text : "the supervisor is not needed");
}

STAND_IN(control_tell_about, hear_request);
void hear_request(uint32_t generation, enum control_type type, uint32_t number, const char *text)
{
    (void)generation;
    hear_complaint(type, number, text);
}

static void make_pair(int pair[2])
{
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0);
}

/* Gives the stream on which its records arrive. */
static struct stream *start_role(struct role *role, const struct role_type *type,
                                 const char *policy_text, int wire)
{
    int pair[2];
    struct error error;
    make_pair(pair);
    role->type = type;
    accounts_open(&role->accounts, (size_t)512 << 20, false);
    role->sandbox = copy_string("fuzz");
    role->workers[role->worker_count++] = worker_new(role, pair[0], &error);
    if (!role->workers[0])
        fatal("%s", error.message);
    struct edition *edition = allocate(type->edition_size);
    *edition = (struct edition){.role = role, .generation = 1, .policy = fixed_policy(policy_text)};
    realm_open(role->workers[0], edition);
    realms_commit(role->workers[0], &edition->generation, 1, edition->generation);
    worker_attach_wire(role->workers[0], wire, 0);
    struct stream *records = stream_new(loop, pair[1], NULL);
    stream_own(records, NULL, NULL);
    return records;
}

/* No connection is dialled here, and no token fetched. */
static void open_realm(struct realm *realm)
{
    (void)realm;
}

static void on_tick(struct timer *timer)
{
    (void)timer;
}

struct loop *roles_start(const char *policy_text)
{
    static const struct role_type proxy_type = {.worker_size = sizeof(struct proxy_worker),
                                                .edition_size = sizeof(struct edition),
                                                .realm_size = sizeof(struct proxy_realm),
                                                .open_realm = open_realm};
    static const struct role_type broker_type = {.worker_size = sizeof(struct broker_worker),
                                                 .edition_size = sizeof(struct broker_edition),
                                                 .realm_size = sizeof(struct broker_realm),
                                                 .open_realm = open_realm,
                                                 .accept = broker_exchange_accept};
    REQUIRE(sodium_init() >= 0);
    int wire[2];
    make_pair(wire);
    audit[0] = start_role(&proxy.role, &proxy_type, policy_text, wire[0]);
    audit[1] = start_role(&broker.role, &broker_type, policy_text, wire[1]);
    timer_init(&tick, loop, on_tick);
    return loop;
}

void roles_begin(const struct slice *keys, struct roles_log *log)
{
    const struct policy *policy = broker.role.workers[0]->realm->policy;
    struct supply *supply = supply_of(broker.role.workers[0]->realm);
    for (size_t i = 0; i < policy->secret_count; i++) {
        struct error error;
        struct keyring *rotated = keyring_rotate(supply->keyring, policy, i, keys[i], &error);
        if (!rotated)
            fatal("%s", error.message);
        keyring_release(supply->keyring);
        supply->keyring = rotated;
        supply->freshness[i] = (struct freshness){UINT64_MAX, .expires_at = UINT64_MAX};
    }
    current = log;
}

struct stream *roles_accept(int descriptor)
{
    return stream_new(loop, descriptor, &proxy.role.workers[0]->client_count);
}

void roles_serve(struct http1_server *server, struct stream *stream, struct route *route)
{
    http1_server_start(server, proxy.role.workers[0], stream, route);
}

bool roles_are_idle(void)
{
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        const struct worker *worker = roles[i]->workers[0];
        if (worker->client_count || worker->exchanges.count || worker->role->accounts.budget.used ||
            buffer_length(&worker->records) || stream_backlog(worker->audit) ||
            !stream_is_quiet(audit[i]))
            return false;
    }
    return true;
}

void roles_end(void)
{
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        buffer_append(&current->records, buffer_slice(&audit[i]->input));
        buffer_free(&audit[i]->input);
    }
    struct supply *supply = supply_of(broker.role.workers[0]->realm);
    PROPERTY(atomic_load(&supply->keyring->references) == 1);
    keyring_release(supply->keyring);
    supply->keyring = NULL;
    current = NULL;
}

void roles_turn(void)
{
    /* Records would otherwise wait for the clock. */
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        struct timer *due = &roles[i]->workers[0]->records_due;
        if (due->deadline)
            due->expire(due);
    }
    loop_run_tasks(loop);
    timer_set(&tick, 0);
    loop_turn(loop);
}
