#include "connector/service_tls.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "lib/net/bundle.h"
#include "lib/net/splice.h"
#include "lib/net/tls.h"
#include "policy/upstream_proxy.h"

struct service_tls {
    struct dial_plan plan; /* what it points to lasts only until the callback */
    struct loop *loop;
    struct watch handshake;
    struct splice splice; /* its origin is the service */
    uint64_t delivered;
    struct task release;
};

static struct buffer system_roots;
static SSL_CTX *context;

bool service_tls_prepare(const struct policy *policy, struct error *error)
{
    if (!bundle_read_system(&system_roots, error))
        return false;
    context = tls_origin_context_new(buffer_slice(&system_roots), policy->roots, error);
    if (context)
        outer_tls_set_modes(context);
    return context != NULL;
}

static void release(struct task *task)
{
    free(CONTAINER_OF(task, struct service_tls, release));
}

static void on_ended(struct splice *splice, enum refusal refusal)
{
    struct service_tls *connection = CONTAINER_OF(splice, struct service_tls, splice);
    (void)refusal;
    splice_stop(splice);
    task_schedule(connection->loop, &connection->release);
}

static bool permit_all(struct splice *splice, size_t count)
{
    (void)splice;
    (void)count;
    return true;
}

void service_tls_cancel(struct service_tls *connection)
{
    if (!connection)
        return;
    watch_stop(&connection->handshake);
    SSL_free(connection->splice.origin.outer_tls);
    descriptor_close(&connection->splice.origin.descriptor);
    task_schedule(connection->loop, &connection->release);
}

static void fail(struct service_tls *connection, enum refusal refusal, const char *detail)
{
    service_tls_cancel(connection);
    connection->plan.callback(
        connection->plan.context,
        &(struct connect_result){-1, .refusal = refusal, .detail = slice_of(detail)});
}

static void begin_splice(struct service_tls *connection)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0) {
        fail(connection, REFUSAL_OVERLOADED, "there is no socket left for the connection");
        return;
    }
    connection->splice.client.descriptor = pair[0];
    splice_start(&connection->splice, connection->loop);
    connection->plan.callback(connection->plan.context,
                              &(struct connect_result){.descriptor = pair[1]});
}

static void shake_hands(struct watch *watch)
{
    struct service_tls *connection = CONTAINER_OF(watch, struct service_tls, handshake);
    const struct splice_side *service = &connection->splice.origin;
    enum outer_tls_handshake state = outer_tls_shake_hands(service->outer_tls);
    watch_stop(watch);
    if (state == OUTER_TLS_READY) {
        begin_splice(connection);
    } else if (state == OUTER_TLS_WANTS_READ || state == OUTER_TLS_WANTS_WRITE) {
        watch_init(watch, connection->loop, service->descriptor,
                   state == OUTER_TLS_WANTS_READ ? WATCH_READ : WATCH_WRITE, shake_hands);
        watch_start(watch);
    } else {
        fail(connection, REFUSAL_CONNECT_FAILED,
             tls_verify_problem(service->outer_tls) ? "its certificate is not trusted"
                                                    : "its TLS handshake failed");
    }
}

struct service_tls *service_tls_start(const struct dial_plan *plan, int descriptor)
{
    SSL *tls = tls_origin_new(context, &plan->policy->upstream_proxy->proxy, false);
    REQUIRE(SSL_set_fd(tls, descriptor));
    struct service_tls *connection = allocate(sizeof *connection);
    connection->plan = *plan;
    connection->loop = plan->network->loop;
    connection->release.run = release;
    connection->splice = (struct splice){
        .client.delivered = &connection->delivered,
        .origin = {descriptor, tls, .delivered = &connection->delivered},
        /* Longer than the proxy's, which records why a connection ended. */
        .timeout = plan->policy->timeouts.reply + plan->policy->timeouts.connect,
        .ended = on_ended,
        .permit = permit_all,
    };
    watch_init(&connection->handshake, connection->loop, descriptor, WATCH_WRITE, shake_hands);
    watch_start(&connection->handshake);
    return connection;
}
