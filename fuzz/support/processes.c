#include "fuzz/support/processes.h"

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
static struct child_process broker;
static struct child_process *const processes[] = {&proxy.process, &broker};
static struct stream *audit[COUNT_OF(processes)];
static struct processes_log *current;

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
struct exchange *count_exchange(struct policy_context *policy_context, struct tenant *tenant,
                                const struct chain *chain)
{
    current->exchanges += policy_context->worker->process == &proxy.process;
    return make_exchange(policy_context, tenant, chain);
}

/* Neither child process is hostile here, so no traffic may make one accuse the other. */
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
static struct stream *start_process(struct child_process *process,
                                    const struct child_process_type *type, const char *policy_text,
                                    int wire)
{
    int pair[2];
    struct error error;
    make_pair(pair);
    process->type = type;
    accounts_open(&process->accounts, (size_t)512 << 20, false);
    process->sandbox = copy_string("fuzz");
    process->workers[process->worker_count++] = worker_new(process, pair[0], &error);
    if (!process->workers[0])
        fatal("%s", error.message);
    struct policy_version *version = allocate(type->version_size);
    *version = (struct policy_version){
        .process = process, .generation = 1, .policy = fixed_policy(policy_text)};
    policy_context_open(process->workers[0], version);
    policy_contexts_commit(process->workers[0], &version->generation, 1, version->generation);
    worker_attach_wire(process->workers[0], wire, 0);
    struct stream *records = stream_new(loop, pair[1], NULL);
    stream_own(records, NULL, NULL);
    return records;
}

/* No connection is dialled here, and no token fetched. */
static void open_context(struct policy_context *policy_context)
{
    (void)policy_context;
}

static void on_tick(struct timer *timer)
{
    (void)timer;
}

struct loop *processes_start(const char *policy_text)
{
    static const struct child_process_type proxy_type = {
        .worker_size = sizeof(struct proxy_worker),
        .version_size = sizeof(struct policy_version),
        .context_size = sizeof(struct proxy_policy_context),
        .open_context = open_context};
    static const struct child_process_type broker_type = {
        .worker_size = sizeof(struct worker),
        .version_size = sizeof(struct broker_version),
        .context_size = sizeof(struct broker_policy_context),
        .open_context = open_context,
        .accept = broker_exchange_accept};
    REQUIRE(sodium_init() >= 0);
    int wire[2];
    make_pair(wire);
    audit[0] = start_process(&proxy.process, &proxy_type, policy_text, wire[0]);
    audit[1] = start_process(&broker, &broker_type, policy_text, wire[1]);
    timer_init(&tick, loop, on_tick);
    return loop;
}

void processes_begin(const struct slice *keys, struct processes_log *log)
{
    const struct policy *policy = broker.workers[0]->policy_context->policy;
    struct secret_cache *secret_cache = secret_cache_of(broker.workers[0]->policy_context);
    for (size_t i = 0; i < policy->secret_count; i++) {
        struct error error;
        struct keyring *rotated = keyring_rotate(secret_cache->keyring, policy, i, keys[i], &error);
        if (!rotated)
            fatal("%s", error.message);
        keyring_release(secret_cache->keyring);
        secret_cache->keyring = rotated;
        secret_cache->freshness[i] = (struct freshness){UINT64_MAX, .expires_at = UINT64_MAX};
    }
    current = log;
}

struct stream *processes_accept(int descriptor)
{
    return stream_new(loop, descriptor, &proxy.process.workers[0]->client_count);
}

void processes_serve(struct http1_server *server, struct stream *stream, struct route *route)
{
    http1_server_start(server, proxy.process.workers[0], stream, route);
}

bool processes_are_idle(void)
{
    for (size_t i = 0; i < COUNT_OF(processes); i++) {
        const struct worker *worker = processes[i]->workers[0];
        if (worker->client_count || worker->exchanges.count ||
            worker->process->accounts.budget.used || buffer_length(&worker->records) ||
            stream_backlog(worker->audit) || !stream_is_quiet(audit[i]))
            return false;
    }
    return true;
}

void processes_end(void)
{
    for (size_t i = 0; i < COUNT_OF(processes); i++) {
        buffer_append(&current->records, buffer_slice(&audit[i]->input));
        buffer_free(&audit[i]->input);
    }
    struct secret_cache *secret_cache = secret_cache_of(broker.workers[0]->policy_context);
    PROPERTY(atomic_load(&secret_cache->keyring->references) == 1);
    keyring_release(secret_cache->keyring);
    secret_cache->keyring = NULL;
    current = NULL;
}

void processes_turn(void)
{
    /* Records would otherwise wait for the clock. */
    for (size_t i = 0; i < COUNT_OF(processes); i++) {
        struct timer *due = &processes[i]->workers[0]->records_due;
        if (due->deadline)
            due->expire(due);
    }
    loop_run_tasks(loop);
    timer_set(&tick, 0);
    loop_turn(loop);
}
