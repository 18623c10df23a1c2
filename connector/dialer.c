#include "connector/dialer.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "connector/proxy_connect.h"
#include "lib/base/file.h"
#include "lib/net/reserved_port.h"
#include "lib/net/socket.h"
#include "lib/net/spare.h"
#include "policy/decision.h"
#include "policy/host_port.h"
#include "policy/upstream_proxy.h"

enum {
    STAGGER = 250, /* milliseconds; RFC 8305 section 5 */
    /* Admission counts one socket for each exchange, and leaves room for this many. */
    CONNECTING_LIMIT = 3,
    /* Seconds. A NAT forgets a connection that is silent while a model thinks. */
    KEEPALIVE_IDLE = 30,
    KEEPALIVE_INTERVAL = 15,
};

enum attempt_state {
    ATTEMPT_UNTRIED,
    ATTEMPT_CONNECTING,
    ATTEMPT_OVER,
};

struct attempt {
    struct dial *dial;
    enum attempt_state state;
    bool is_own_address;
    struct watch writable;
};

/* Events only take note and schedule `step`, which alone starts attempts and ends the dial. */
struct dial {
    struct dial_plan plan;
    struct destination destination;
    struct task step;
    struct timer deadline;
    bool timed_out;
    bool has_met_reserved_port;
    bool is_exempt;                /* from the guard */
    struct proxy_connect *proxied; /* through upstream.proxy, in place of an answer and attempts */

    bool is_own_literal; /* with that: the host is an address of this machine */

    struct resolution resolution;
    struct answer answer;

    struct attempt attempts[ADDRESS_SET_LIMIT]; /* one for each of the answer's addresses */
    size_t connecting;
    enum address_family last_family;
    struct timer stagger;
    bool next_is_due;
    struct connect_result result; /* if the dial were to end now */
};

static struct connect_result result_of(int descriptor, struct address address, enum refusal refusal,
                                       const char *detail)
{
    return (struct connect_result){descriptor, address, .refusal = refusal,
                                   .detail = slice_of(detail)};
}

static void wake(struct dial *dial)
{
    task_schedule(dial->plan.network->loop, &dial->step);
}

static const struct address *attempt_address(const struct attempt *attempt)
{
    return &attempt->dial->answer.addresses.members[attempt - attempt->dial->attempts];
}

/* Gives up the attempt's descriptor. */
static int attempt_end(struct attempt *attempt)
{
    watch_stop(&attempt->writable);
    attempt->state = ATTEMPT_OVER;
    attempt->dial->connecting--;
    return watch_descriptor(&attempt->writable);
}

static const char *describe_failure(int cause)
{
    switch (cause) {
    case ECONNREFUSED:
        return "the connection was refused";
    case ENETUNREACH:
    case EHOSTUNREACH:
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
        return "there is no route to the address";
    case ETIMEDOUT:
        return "the address did not answer";
    case EACCES:
    case EPERM:
        return "this machine does not permit the connection";
    default:
        return socket_error_is_shortage(cause) ? "there is no socket left for the connection"
                                               : "the connection failed";
    }
}

static void note_failure(struct dial *dial, const struct address *address, int cause)
{
    enum refusal refusal =
        socket_error_is_shortage(cause) ? REFUSAL_OVERLOADED : REFUSAL_CONNECT_FAILED;
    /* The address that we lacked the means to try may be the one that works. */
    if (dial->result.refusal != REFUSAL_OVERLOADED && !dial->has_met_reserved_port)
        dial->result = result_of(-1, *address, refusal, describe_failure(cause));
}

/* The result is address-blocked only if no address passed. */
static void note_blocked(struct dial *dial, const struct address *address, const char *detail)
{
    if (dial->result.refusal == REFUSAL_NONE || dial->result.refusal == REFUSAL_ADDRESS_BLOCKED)
        dial->result = result_of(-1, *address, REFUSAL_ADDRESS_BLOCKED, detail);
}

/* Notes the refusal if an instance of keyhole listens there. */
static bool is_reserved(struct dial *dial, const struct address *address, bool is_own)
{
    struct address inner = address_unwrap(address);
    struct endpoint endpoint = {address_as_dialled(&inner), dial->destination.port};
    if (dial->is_exempt || !(is_own || address_is_loopback(&endpoint.address)) ||
        !reserved_port_is_marked(dial->plan.network->reserved_ports, &endpoint))
        return false;
    /* This says more than the failure of another of the host's addresses. */
    dial->result = result_of(-1, *address, REFUSAL_ADDRESS_BLOCKED,
                             "it is keyhole's own port for --listen, --metrics or --publish");
    dial->has_met_reserved_port = true;
    return true;
}

static bool is_permitted(const struct dial *dial, const struct address *address, bool is_own)
{
    struct policy policy = *dial->plan.policy;
    policy.is_learning &= !dial->plan.is_for_token;
    return policy_permits_address(&policy, &dial->destination, address, is_own);
}

static bool passes_guard(struct dial *dial, const struct address *address, bool *is_own)
{
    const struct host_network *network = dial->plan.network;
    if (!is_permitted(dial, address, false)) {
        note_blocked(dial, address,
                     address_classify(address) == ADDRESS_FORBIDDEN
                         ? "it is a link-local or cloud metadata address"
                         : "it is not a public address");
        return false;
    }

    if (!own_addresses_judge(&network->own, address, is_own)) {
        note_failure(dial, address, errno);
        return false;
    }
    if (*is_own && !is_permitted(dial, address, true)) {
        note_blocked(dial, address, "it is an address of this machine");
        return false;
    }
    return !is_reserved(dial, address, *is_own);
}

/* A socket that is connecting, or -1 with errno. */
static int begin_connecting(const struct endpoint *endpoint)
{
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_socket_address(endpoint, &address);
    int descriptor = descriptor_unless_spare(
        socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    bool ok =
        descriptor >= 0 && socket_set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1) &&
        socket_set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1) &&
        socket_set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE) &&
        socket_set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL) &&
        (connect(descriptor, (struct sockaddr *)&address, length) == 0 || errno == EINPROGRESS);
    if (!ok)
        descriptor_close(&descriptor);
    return descriptor;
}

static void on_attempt_settled(struct watch *watch)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, writable);
    struct dial *dial = attempt->dial;
    int descriptor = attempt_end(attempt);
    int cause = 0;
    socklen_t length = sizeof cause;
    if (getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &cause, &length) < 0)
        cause = errno;

    if (dial->result.descriptor >= 0) {
        close(descriptor); /* another attempt won in this same turn */
    } else if (cause) {
        close(descriptor);
        note_failure(dial, attempt_address(attempt), cause);
        dial->next_is_due = true;
    } else if (is_reserved(dial, attempt_address(attempt), attempt->is_own_address)) {
        close(descriptor); /* the port was opened after the guard had looked */
        dial->next_is_due = true;
    } else {
        dial->result = result_of(descriptor, *attempt_address(attempt), REFUSAL_NONE, NULL);
        dial->result.is_own_address = attempt->is_own_address;
    }
    wake(dial);
}

/* The first attempt stays, in case the network is merely slow. */
static void make_room(struct dial *dial)
{
    size_t seen = 0;
    for (struct attempt *each = dial->attempts; dial->connecting == CONNECTING_LIMIT; each++) {
        if (each->state == ATTEMPT_CONNECTING && ++seen == 2)
            close(attempt_end(each));
    }
}

static void attempt_start(struct dial *dial, struct attempt *attempt)
{
    *attempt = (struct attempt){.dial = dial, .state = ATTEMPT_OVER};
    const struct address *address = attempt_address(attempt);
    if (!dial->is_exempt && !passes_guard(dial, address, &attempt->is_own_address))
        return;
    dial->last_family = address->family;
    make_room(dial);
    int descriptor = begin_connecting(&(struct endpoint){*address, dial->destination.port});
    if (descriptor < 0) {
        note_failure(dial, address, errno);
        return;
    }
    attempt->state = ATTEMPT_CONNECTING;
    dial->connecting++;
    watch_init(&attempt->writable, dial->plan.network->loop, descriptor, WATCH_WRITE,
               on_attempt_settled);
    watch_start(&attempt->writable);
    dial->next_is_due = false;
    timer_set(&dial->stagger, STAGGER);
}

/* RFC 8305 section 4: the families take turns. Null if every address has been tried. */
static struct attempt *choose_attempt(struct dial *dial)
{
    struct attempt *of_last_family = NULL;
    for (size_t i = 0; i < dial->answer.addresses.count; i++) {
        if (dial->attempts[i].state != ATTEMPT_UNTRIED)
            continue;
        if (dial->answer.addresses.members[i].family != dial->last_family)
            return &dial->attempts[i];
        if (!of_last_family)
            of_last_family = &dial->attempts[i];
    }
    return of_last_family;
}

static void finish(struct dial *dial)
{
    struct connect_result result = dial->result;
    struct dial_plan plan = dial->plan;
    struct proxy_connect *proxied = dial->proxied; /* holds the detail */
    dial->proxied = NULL;
    dial->result.descriptor = -1;
    dial_cancel(dial);
    plan.callback(plan.context, &result);
    proxy_connect_free(proxied);
}

/* If every address so far has been blocked or has failed, that says more than a timeout. */
static void note_timeout(struct dial *dial)
{
    if (dial->result.refusal == REFUSAL_NONE)
        dial->result = result_of(-1, (struct address){0}, REFUSAL_TIMEOUT,
                                 "the name was not resolved in time");
    for (size_t i = 0; i < dial->answer.addresses.count; i++) {
        if (dial->attempts[i].state == ATTEMPT_CONNECTING)
            dial->result = result_of(-1, dial->answer.addresses.members[i], REFUSAL_TIMEOUT,
                                     "the address did not answer");
    }
}

static void step(struct task *task)
{
    struct dial *dial = CONTAINER_OF(task, struct dial, step);
    if (dial->result.descriptor >= 0) {
        finish(dial);
        return;
    }
    if (dial->timed_out) {
        note_timeout(dial);
        finish(dial);
        return;
    }
    for (struct attempt *attempt = NULL; dial->next_is_due && (attempt = choose_attempt(dial));)
        attempt_start(dial, attempt);
    if (dial->connecting || !dial->answer.complete)
        return;
    if (!dial->answer.addresses.count)
        dial->result =
            result_of(-1, (struct address){0}, dial->answer.refusal, dial->answer.detail);
    finish(dial);
}

static void step_proxied(struct task *task)
{
    struct dial *dial = CONTAINER_OF(task, struct dial, step);
    if (dial->result.descriptor < 0 && !dial->result.refusal) {
        proxy_connect_free(dial->proxied);
        dial->proxied = NULL;
        dial->result.refusal = REFUSAL_TIMEOUT;
        dial->result.detail = SLICE("upstream.proxy did not make the connection in time");
    }
    dial->result.address = dial->destination.address;
    dial->result.is_own_address = dial->is_own_literal;
    finish(dial);
}

static void on_proxied(void *context, const struct connect_result *result)
{
    struct dial *dial = context;
    dial->result = *result;
    wake(dial);
}

static void start_proxied(struct dial *dial, const struct connect_request *request)
{
    const struct address *literal = &dial->destination.address;
    struct dial_plan plan = dial->plan;
    plan.callback = on_proxied;
    plan.context = dial;
    dial->step.run = step_proxied;
    /* A team's service guards the addresses of its own network. */
    bool is_guarded = !upstream_proxy_is_service(plan.policy->upstream_proxy);
    if (is_guarded && literal->family != ADDRESS_NONE &&
        !passes_guard(dial, literal, &dial->is_own_literal))
        wake(dial);
    else
        dial->proxied = proxy_connect_start(&plan, request);
}

static void on_answer(struct resolution *resolution, const struct answer *answer)
{
    struct dial *dial = CONTAINER_OF(resolution, struct dial, resolution);
    dial->answer = *answer;
    wake(dial);
}

/* No hosts file or DNS server has a say in where a host port is. */
static void start_on_loopback(struct dial *dial)
{
    struct address_set *addresses = &dial->answer.addresses;
    addresses->count = loopback_addresses(&dial->destination, addresses->members);
    dial->answer.complete = true;
    dial->last_family = ADDRESS_IPV6; /* so that IPv4 goes first */
    wake(dial);
}

static void start_on_address(struct dial *dial)
{
    dial->answer.addresses.members[dial->answer.addresses.count++] = dial->plan.address;
    dial->answer.complete = true;
    wake(dial);
}

static void on_stagger(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, stagger);
    dial->next_is_due = true;
    wake(dial);
}

static void on_deadline(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, deadline);
    dial->timed_out = true;
    wake(dial);
}

static struct dial *dial_new(const struct dial_plan *plan, const struct destination *destination)
{
    struct dial *dial = allocate(sizeof *dial);
    dial->plan = *plan;
    dial->destination = *destination;
    dial->step.run = step;
    dial->resolution.answered = on_answer;
    dial->resolution.asker = (uintptr_t)plan->policy + (plan->is_for_token || plan->is_for_broker);
    dial->last_family = ADDRESS_IPV4; /* so that IPv6 goes first */
    dial->next_is_due = true;
    dial->result.descriptor = -1;
    timer_init(&dial->stagger, plan->network->loop, on_stagger);
    timer_init(&dial->deadline, plan->network->loop, on_deadline);
    timer_set(&dial->deadline, plan->policy->timeouts.connect);
    return dial;
}

struct dial *dial_start(const struct dial_plan *plan, const struct connect_request *request)
{
    struct dial *dial = dial_new(plan, &request->destination);
    /* Under a wildcard, "wiki" would get round a rule that denies wiki.corp.example. */
    dial->resolution.may_search = policy_names_host(plan->policy, &dial->destination);
    if (upstream_proxy_carries(plan->policy, &dial->destination))
        start_proxied(dial, request);
    else if (plan->address.family != ADDRESS_NONE)
        start_on_address(dial);
    else if (policy_names_host_port(plan->policy, &dial->destination))
        start_on_loopback(dial);
    else
        resolution_start(plan->network->resolver, &dial->destination, &dial->resolution);
    return dial;
}

struct dial *dial_upstream_proxy(const struct dial_plan *plan)
{
    struct dial *dial = dial_new(plan, &plan->policy->upstream_proxy->proxy);
    dial->is_exempt = true;
    dial->resolution.may_search = true;
    resolution_start(plan->network->resolver, &dial->destination, &dial->resolution);
    return dial;
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    for (size_t i = 0; i < dial->answer.addresses.count; i++) {
        if (dial->attempts[i].state == ATTEMPT_CONNECTING)
            close(attempt_end(&dial->attempts[i]));
    }
    descriptor_close(&dial->result.descriptor);
    proxy_connect_free(dial->proxied);
    resolution_cancel(&dial->resolution);
    timer_cancel(&dial->stagger);
    timer_cancel(&dial->deadline);
    task_cancel(&dial->step);
    free(dial);
}
