/*
 * The certificates that origins are verified against. Parsing all of the system's roots costs tens
 * of milliseconds, so each is parsed only when a chain names it. No file is opened after this call.
 */
#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <pthread.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/net/bundle.h"

struct root {
    X509_NAME *subject;
    unsigned char *encoded;
    long length;
    X509 *certificate; /* null until a chain names it */
};

/*
 * The extra certificates wait here too. OpenSSL asks only about a name that its store lacks, so one
 * put straight into the store would hide a system root of the same name.
 */
struct roots {
    pthread_mutex_t lock;
    struct slice unindexed; /* the system's PEM, until the first look-up */
    struct root *members;
    size_t count;
};

/* Moves into the next DER element, or past it. */
static bool advance(const unsigned char **cursor, const unsigned char *end, bool enter, int *class)
{
    long length = 0;
    int tag = 0;
    if (ASN1_get_object(cursor, &length, &tag, class, end - *cursor) & 0x80)
        return false;
    if (!enter)
        *cursor += length;
    return true;
}

/* RFC 5280 section 4.1. It is the key, after the subject, that makes a full parse slow. */
static X509_NAME *parse_subject(const unsigned char *cursor, long length)
{
    const unsigned char *end = cursor + length;
    int class = 0;
    for (int depth = 0; depth < 2; depth++) { /* Certificate, TBSCertificate */
        if (!advance(&cursor, end, true, &class))
            return NULL;
    }
    /* The serial number, signature algorithm, issuer and validity; the version is tagged. */
    for (int passed = 0; passed < 4; passed += class == V_ASN1_UNIVERSAL) {
        if (!advance(&cursor, end, false, &class))
            return NULL;
    }
    return d2i_X509_NAME(NULL, &cursor, end - cursor);
}

static X509 *root_certificate(struct root *root)
{
    const unsigned char *cursor = root->encoded;
    if (!root->certificate)
        root->certificate = d2i_X509(NULL, &cursor, root->length);
    return root->certificate;
}

/* Adds the next PEM block if it is a certificate. False if it is damaged, or there is none. */
static bool index_block(struct roots *roots, BIO *pem)
{
    char *label = NULL;
    char *headers = NULL;
    struct root root = {0};
    if (!PEM_read_bio(pem, &label, &headers, &root.encoded, &root.length))
        return false;
    bool is_certificate = strcmp(label, PEM_STRING_X509) == 0;
    OPENSSL_free(label);
    OPENSSL_free(headers);
    root.subject = is_certificate ? parse_subject(root.encoded, root.length) : NULL;
    if (!root.subject) {
        OPENSSL_clear_free(root.encoded, (size_t)root.length);
        return !is_certificate;
    }
    roots->members = resize_array(roots->members, roots->count + 1, sizeof root);
    roots->members[roots->count++] = root;
    return true;
}

/* Skips damaged blocks, and says whether there were none. Leaves OpenSSL's errors as they were. */
static bool index_pem(struct roots *roots, struct slice text)
{
    if (!text.length)
        return true;
    REQUIRE(text.length <= INT_MAX);
    BIO *pem = BIO_new_mem_buf(text.data, (int)text.length);
    REQUIRE(pem);
    bool intact = true;
    while (!BIO_eof(pem)) {
        ERR_set_mark();
        if (!index_block(roots, pem) &&
            ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
            intact = false;
        ERR_pop_to_mark();
    }
    BIO_free(pem);
    return intact;
}

/* Puts every root of that name into the store, where OpenSSL chooses among them. */
static X509 *load_named(struct roots *roots, const X509_NAME *name, X509_STORE *store)
{
    index_pem(roots, roots->unindexed);
    roots->unindexed = (struct slice){0};
    X509 *found = NULL;
    ERR_set_mark();
    for (size_t i = 0; i < roots->count; i++) {
        struct root *root = &roots->members[i];
        if (X509_NAME_cmp(root->subject, name) == 0 && root_certificate(root) &&
            X509_STORE_add_cert(store, root->certificate) && !found)
            found = root->certificate;
    }
    ERR_pop_to_mark();
    return found;
}

static int find_by_subject(X509_LOOKUP *lookup, X509_LOOKUP_TYPE type, const X509_NAME *name,
                           X509_OBJECT *result)
{
    if (type != X509_LU_X509)
        return 0;
    struct roots *roots = X509_LOOKUP_get_method_data(lookup);
    pthread_mutex_lock(&roots->lock);
    X509 *found = load_named(roots, name, X509_LOOKUP_get_store(lookup));
    pthread_mutex_unlock(&roots->lock);
    if (!found || !X509_OBJECT_set1_X509(result, found))
        return 0;
    /* OpenSSL treats the result as borrowed, so the reference just taken would leak. */
    X509_free(found);
    return 1;
}

static void free_roots(X509_LOOKUP *lookup)
{
    struct roots *roots = X509_LOOKUP_get_method_data(lookup);
    for (size_t i = 0; i < roots->count; i++) {
        X509_NAME_free(roots->members[i].subject);
        OPENSSL_free(roots->members[i].encoded);
        X509_free(roots->members[i].certificate);
    }
    free(roots->members);
    pthread_mutex_destroy(&roots->lock);
    free(roots);
}

static X509_LOOKUP_METHOD *method;

static void make_method(void)
{
    method = X509_LOOKUP_meth_new("keyhole roots");
    REQUIRE(method && X509_LOOKUP_meth_set_get_by_subject(method, find_by_subject) &&
            X509_LOOKUP_meth_set_free(method, free_roots));
}

static bool add_extra(struct roots *roots, struct slice extra, struct error *error)
{
    bool intact = index_pem(roots, extra);
    for (size_t i = 0; intact && i < roots->count; i++)
        intact = root_certificate(&roots->members[i]) != NULL;
    ERR_clear_error();
    if (!intact)
        return error_set(error, "the CA file holds a damaged certificate");
    return roots->count || error_set(error, "the CA file holds no PEM certificate");
}

X509_STORE *roots_new(struct slice system, struct slice extra, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_method);
    X509_STORE *store = X509_STORE_new();
    X509_LOOKUP *lookup = store ? X509_STORE_add_lookup(store, method) : NULL;
    REQUIRE(lookup);

    struct roots *roots = allocate(sizeof *roots);
    pthread_mutex_init(&roots->lock, NULL);
    roots->unindexed = system;
    X509_LOOKUP_set_method_data(lookup, roots);
    /* As in curl, a listed certificate ends a chain even if it is not self-signed. */
    if (extra.length)
        REQUIRE(X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN));
    if (!extra.length || add_extra(roots, extra, error))
        return store;
    X509_STORE_free(store);
    return NULL;
}
