#include "proxy/leaves.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <stdlib.h>

#include "credentials/ca/authority.h"
#include "lib/net/tls.h"

enum {
    CACHE_LIMIT = 1024,
    /* Short beside a leaf's life, since the cache's clock stops while the machine sleeps. */
    KEEP_SECONDS = LEAF_LIFETIME / 24,
};

struct leaf {
    X509 *certificate;
    STACK_OF(X509) * issuers; /* null if the CA is a root */
};

/* A request to the broker. It lasts only while somebody waits, so clients bound their number. */
struct leaf_request {
    struct link link;
    struct list waits;
    struct buffer key; /* ends with the two below */
    struct slice policy;
    struct slice name;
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

void leaves_init(struct leaves *leaves, const struct interception *interception,
                 struct worker *worker)
{
    *leaves = (struct leaves){interception, worker,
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

static void ask(struct leaves *leaves, const struct leaf_request *request)
{
    const struct interception *interception = leaves->interception;
    struct slice key = slice_bytes(interception->public_key, sizeof interception->public_key);
    if (!leaves->worker->wire)
        return;
    leaves->unanswered++;
    wire_send(leaves->worker->wire, &(struct frame){FRAME_MINT, .name = request->name, .bytes = key,
                                                    .policy = request->policy});
}

/* Policies do not share a request, or one that is over its budget would fail the other's. */
static void write_key(struct slice policy, struct slice name, struct buffer *key)
{
    buffer_put_string(key, policy);
    buffer_append(key, name);
}

static struct leaf_request *add_request(struct leaves *leaves, struct slice policy,
                                        struct slice name)
{
    struct buffer key = {0};
    write_key(policy, name, &key);
    struct leaf_request *request = table_get(&leaves->requests, buffer_slice(&key));
    if (request) {
        buffer_free(&key);
        return request;
    }
    request = allocate(sizeof *request);
    request->key = key;
    struct slice whole = buffer_slice(&request->key);
    request->name = slice_drop(whole, whole.length - name.length);
    request->policy = slice_bytes(request->name.data - policy.length, policy.length);
    table_put(&leaves->requests, whole, request);
    list_append(&leaves->request_list, &request->link);
    ask(leaves, request);
    return request;
}

void leaves_get(struct leaves *leaves, const struct destination *name, struct slice policy,
                struct leaf_wait *wait)
{
    struct buffer key = {0};
    destination_write_authority(name, &key);
    const struct leaf *leaf = cache_get(&leaves->cache, buffer_slice(&key), clock_now());
    if (leaf && ASN1_TIME_cmp_time_t(X509_get0_notAfter(leaf->certificate), time(NULL)) > 0) {
        buffer_free(&key);
        wait->ready(wait, accept_with(leaves, leaf));
        return;
    }

    wait->request = add_request(leaves, policy, buffer_slice(&key));
    list_append(&wait->request->waits, &wait->link);
    buffer_free(&key);
}

void leaves_cancel(struct leaves *leaves, struct leaf_wait *wait)
{
    struct leaf_request *request = wait->request;
    wait->request = NULL;
    list_remove(&wait->link);
    if (!request || request->waits.count > 0)
        return;
    table_remove(&leaves->requests, buffer_slice(&request->key));
    list_remove(&request->link);
    buffer_free(&request->key);
    free(request);
}

bool leaves_receive(struct leaves *leaves, const struct frame *frame)
{
    if (leaves->unanswered)
        leaves->unanswered--;
    if (leaves->stale) {
        leaves->stale--;
        return true;
    }
    struct leaf *leaf = frame->bytes.length ? decode_leaf(leaves, frame->bytes) : NULL;
    if (frame->bytes.length && !leaf)
        return false;
    if (leaf)
        cache_put(&leaves->cache, frame->name, leaf, clock_now() + (uint64_t)KEEP_SECONDS * 1000);
    struct buffer key = {0};
    write_key(frame->policy, frame->name, &key);
    for (struct leaf_request *request = NULL;
         (request = table_get(&leaves->requests, buffer_slice(&key)));) {
        struct leaf_wait *wait = CONTAINER_OF(request->waits.first, struct leaf_wait, link);
        leaves_cancel(leaves, wait);
        wait->ready(wait, leaf ? accept_with(leaves, leaf) : NULL);
    }
    buffer_free(&key);
    return true;
}

static void repeat_requests(struct leaves *leaves)
{
    LIST_EACH (link, &leaves->request_list)
        ask(leaves, CONTAINER_OF(link, struct leaf_request, link));
}

void leaves_forget(struct leaves *leaves, uint32_t epoch)
{
    cache_clear(&leaves->cache);
    leaves->epoch = epoch;
    leaves->stale = leaves->unanswered;
    repeat_requests(leaves);
}

void leaves_ask_again(struct leaves *leaves)
{
    leaves->unanswered = leaves->stale = 0;
    repeat_requests(leaves);
}
