#include "worker/leaves.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <stdlib.h>

#include "ipc/mint.h"
#include "lib/base/file.h"
#include "lib/base/packet.h"
#include "lib/net/tls.h"
#include "policy/decision.h"

enum {
    CACHE_LIMIT = 1024,
    /* Short beside a leaf's life, since the cache's clock stops while the machine sleeps. */
    KEEP_SECONDS = LEAF_LIFETIME / 24,
    NAMED_INTERVAL = 2,    /* milliseconds: 500 leaves a second */
    REFUSED_INTERVAL = 20, /* 50 a second */
    BURST = 10 * 1000,     /* how many milliseconds' worth may be minted at once */
};

struct leaf {
    X509 *certificate;
    STACK_OF(X509) * issuers; /* null if the CA is a root */
};

/* It lasts only while somebody waits or it is being answered, so clients bound their number. */
struct leaf_request {
    struct link link;
    struct list waits;
    struct destination name;
};

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *chosen_length,
                           const unsigned char *offered, unsigned offered_length, void *argument)
{
    (void)tls;
    (void)argument;
    static const unsigned char ours[] = TLS_HTTP2_OR_1;
    unsigned char *match = NULL;
    if (SSL_select_next_proto(&match, chosen_length, ours, sizeof ours - 1, offered,
                              offered_length) != OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_NOACK;
    *chosen = match;
    return SSL_TLSEXT_ERR_OK;
}

bool interception_init(struct interception *interception, struct error *error)
{
    size_t length = 0;
    interception->key = EVP_EC_gen("P-256");
    if (!interception->key ||
        !EVP_PKEY_get_octet_string_param(interception->key, OSSL_PKEY_PARAM_PUB_KEY,
                                         interception->public_key, sizeof interception->public_key,
                                         &length) ||
        length != sizeof interception->public_key)
        return error_set(error, "cannot make a P-256 key");

    interception->context = tls_context_new(TLS_server_method(), error);
    if (!interception->context)
        return false;
    SSL_CTX_set_num_tickets(interception->context, 1);
    SSL_CTX_set_mode(interception->context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_alpn_select_cb(interception->context, choose_protocol, NULL);
    return true;
}

static void release_leaf(void *argument)
{
    struct leaf *leaf = argument;
    X509_free(leaf->certificate);
    sk_X509_pop_free(leaf->issuers, X509_free);
    free(leaf);
}

/* Null unless it is a certificate for our key, and then any number of others. */
static struct leaf *decode_leaf(const struct leaves *leaves, struct slice der)
{
    const unsigned char *bytes = (const unsigned char *)der.data;
    const unsigned char *end = bytes + der.length;
    struct leaf *leaf = allocate(sizeof *leaf);
    leaf->certificate = d2i_X509(NULL, &bytes, end - bytes);
    bool ok =
        leaf->certificate && X509_check_private_key(leaf->certificate, leaves->interception->key);
    while (ok && bytes < end) {
        X509 *issuer = d2i_X509(NULL, &bytes, end - bytes);
        leaf->issuers = leaf->issuers ? leaf->issuers : sk_X509_new_null();
        ok = issuer != NULL;
        REQUIRE(!ok || sk_X509_push(leaf->issuers, issuer) > 0);
    }
    if (ok)
        return leaf;
    ERR_clear_error();
    release_leaf(leaf);
    return NULL;
}

void leaves_init(struct leaves *leaves, const struct interception *interception, struct loop *loop)
{
    *leaves = (struct leaves){interception, loop, .cost = 1,
                              .cache = {.limit = CACHE_LIMIT, .release = release_leaf}};
}

static SSL *accept_with(const struct leaves *leaves, const struct leaf *leaf)
{
    SSL *tls = SSL_new(leaves->interception->context);
    REQUIRE(tls && SSL_use_cert_and_key(tls, leaf->certificate, leaves->interception->key,
                                        leaf->issuers, 1));
    REQUIRE(SSL_set_session_id_context(tls, (const unsigned char *)&leaves->epoch,
                                       sizeof leaves->epoch));
    SSL_set_accept_state(tls);
    return tls;
}

static struct leaf_request *first_request(const struct leaves *leaves)
{
    return CONTAINER_OF(leaves->queue.first, struct leaf_request, link);
}

static void request_free(struct leaves *leaves, struct leaf_request *request)
{
    table_remove(&leaves->requests, destination_host(&request->name));
    list_remove(&request->link);
    free(request);
}

/* If sending fails, the CA process has gone, and the next one is asked. */
static void ask_next(struct leaves *leaves)
{
    if (leaves->is_asking || !leaves->queue.first || !leaves->channel.started)
        return;
    const struct interception *interception = leaves->interception;
    struct slice key = slice_bytes(interception->public_key, sizeof interception->public_key);
    SCOPED(buffer_free) struct buffer message = {0};
    mint_request_encode(&(struct mint_request){first_request(leaves)->name, key}, &message);
    leaves->is_asking = packet_send(watch_descriptor(&leaves->channel), buffer_slice(&message), -1);
    leaves->is_stale = false;
}

/* False unless the answer is a certificate for our key. */
static bool take_answer(struct leaves *leaves, struct slice bytes)
{
    struct mint_answer answer;
    struct leaf *leaf = leaves->is_asking && mint_answer_decode(bytes, &answer)
                            ? decode_leaf(leaves, answer.certificates)
                            : NULL;
    if (!leaf)
        return false;
    leaves->cost = answer.cost;
    if (leaves->is_stale) {
        release_leaf(leaf);
    } else {
        struct leaf_request *request = first_request(leaves);
        cache_put(&leaves->cache, destination_host(&request->name), leaf,
                  clock_now() + (uint64_t)KEEP_SECONDS * 1000);
        for (struct link *link = NULL; (link = list_shift(&request->waits));) {
            struct leaf_wait *wait = CONTAINER_OF(link, struct leaf_wait, link);
            wait->request = NULL;
            wait->ready(wait, accept_with(leaves, leaf));
        }
        request_free(leaves, request);
    }
    leaves->is_asking = false;
    ask_next(leaves);
    return true;
}

static void on_answer(struct watch *channel)
{
    _Static_assert(MINT_ANSWER_LIMIT <= LOOP_SCRATCH_SIZE, "any answer fits");
    struct leaves *leaves = CONTAINER_OF(channel, struct leaves, channel);
    struct packet packet;
    enum packet_result result = packet_receive(
        watch_descriptor(channel), false, loop_scratch(leaves->loop), MINT_ANSWER_LIMIT, &packet);
    descriptor_close(&packet.descriptor);
    if (result == PACKET_RECEIVED && !take_answer(leaves, packet.bytes))
        fatal("the CA process sent no certificate for our key");
    if (result == PACKET_ENDED)
        watch_close(channel);
}

void leaves_attach(struct leaves *leaves, int channel)
{
    watch_close(&leaves->channel);
    watch_init(&leaves->channel, leaves->loop, channel, WATCH_READ, on_answer);
    watch_start(&leaves->channel);
    leaves->is_asking = false;
    ask_next(leaves);
}

static bool can_afford(const struct leaves *leaves, const struct destination *name,
                       const struct policy *policy, struct mint_budgets *budgets)
{
    bool is_named = policy->is_learning || policy_names_destination(policy, name);
    uint64_t interval = is_named ? NAMED_INTERVAL : REFUSED_INTERVAL;
    return token_bucket_take(is_named ? &budgets->named : &budgets->refused, leaves->cost,
                             BURST / interval, interval, clock_now());
}

void leaves_get(struct leaves *leaves, const struct destination *name, const struct policy *policy,
                struct mint_budgets *budgets, struct leaf_wait *wait)
{
    const struct leaf *leaf = cache_get(&leaves->cache, destination_host(name), clock_now());
    if (leaf && ASN1_TIME_cmp_time_t(X509_get0_notAfter(leaf->certificate), time(NULL)) > 0) {
        wait->ready(wait, accept_with(leaves, leaf));
        return;
    }

    struct leaf_request *request = table_get(&leaves->requests, destination_host(name));
    if (!request && !can_afford(leaves, name, policy, budgets)) {
        wait->ready(wait, NULL);
        return;
    }
    if (!request) {
        request = allocate(sizeof *request);
        request->name = *name;
        table_put(&leaves->requests, destination_host(&request->name), request);
        list_append(&leaves->queue, &request->link);
    }
    wait->request = request;
    list_append(&request->waits, &wait->link);
    ask_next(leaves);
}

void leaves_cancel(struct leaves *leaves, struct leaf_wait *wait)
{
    struct leaf_request *request = wait->request;
    wait->request = NULL;
    list_remove(&wait->link);
    if (request && !request->waits.count &&
        !(leaves->is_asking && request == first_request(leaves)))
        request_free(leaves, request);
}

void leaves_forget(struct leaves *leaves, uint32_t epoch)
{
    cache_clear(&leaves->cache);
    leaves->epoch = epoch;
    leaves->is_stale = true;
}
