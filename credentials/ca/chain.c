/*
 * What is asked of a CA's certificates: the one that signs, and then its issuers in order, with or
 * without the root.
 */
#include <openssl/x509v3.h>
#include <time.h>

#include "credentials/ca/internal.h"

enum {
    DAY = 24 * 60 * 60,
    LONGEST_NOTICE = 30 * DAY,
    RSA_MINIMUM = 2048,
    RSA_MAXIMUM = 8192,
    CURVE_MINIMUM = 256,
    SECURITY_LEVEL = 2, /* OpenSSL's name for 112 bits, which rules out SHA-1 */
};

struct date_text {
    char text[32];
};

void chain_free(certificate_chain *chain)
{
    sk_X509_pop_free(chain, X509_free);
}

X509 *chain_top(const certificate_chain *chain)
{
    return sk_X509_value(chain, sk_X509_num(chain) - 1);
}

struct name_text name_to_text(const X509_NAME *name)
{
    struct name_text result = {0};
    X509_NAME_oneline(name, result.text, sizeof result.text);
    return result;
}

static struct name_text subject_of(const X509 *certificate)
{
    return name_to_text(X509_get_subject_name(certificate));
}

static struct date_text date_to_text(const ASN1_TIME *date)
{
    struct date_text result = {"an unreadable date"};
    struct tm parts;
    if (ASN1_TIME_to_tm(date, &parts))
        (void)strftime(result.text, sizeof result.text, "%Y-%m-%d %H:%M UTC", &parts);
    return result;
}

static bool is_strong(const EVP_PKEY *key)
{
    int bits = key ? EVP_PKEY_get_bits(key) : 0;
    if (key && EVP_PKEY_is_a(key, "RSA"))
        return bits >= RSA_MINIMUM && bits <= RSA_MAXIMUM;
    return key && EVP_PKEY_is_a(key, "EC") && bits >= CURVE_MINIMUM;
}

/* This also fills the caches that OpenSSL keeps in a certificate, before threads share it. */
static bool check_one(X509 *certificate, struct error *error)
{
    struct name_text subject = subject_of(certificate);
    if (!(X509_get_extension_flags(certificate) & EXFLAG_CA))
        return error_set(error, "%s is not a CA: it needs basicConstraints CA:TRUE", subject.text);
    if (!(X509_get_key_usage(certificate) & KU_KEY_CERT_SIGN))
        return error_set(error, "%s may not sign certificates: its keyUsage lacks keyCertSign",
                         subject.text);
    if (!is_strong(X509_get0_pubkey(certificate)))
        return error_set(error,
                         "%s has a weak or unsupported key; use RSA of %d to %d bits, or ECDSA of "
                         "at least %d",
                         subject.text, RSA_MINIMUM, RSA_MAXIMUM, CURVE_MINIMUM);
    if (X509_self_signed(certificate, 0) == 1 && X509_self_signed(certificate, 1) != 1)
        return error_set(error, "%s is damaged: its signature does not verify", subject.text);
    return true;
}

static bool check_link(X509 *certificate, X509 *issuer, struct error *error)
{
    if (X509_check_issued(issuer, certificate) == X509_V_OK &&
        X509_verify(certificate, X509_get0_pubkey(issuer)) == 1)
        return true;
    return error_set(error,
                     "the chain is broken: %s is not signed by %s, which follows it; put the "
                     "signing CA first, and then its issuers in order",
                     subject_of(certificate).text, subject_of(issuer).text);
}

bool chain_check_form(const certificate_chain *chain, struct error *error)
{
    for (int i = 0; i < sk_X509_num(chain); i++) {
        X509 *certificate = sk_X509_value(chain, i);
        if (!check_one(certificate, error) ||
            (i > 0 && !check_link(sk_X509_value(chain, i - 1), certificate, error)))
            return false;
    }
    return true;
}

bool chain_check_dates(const certificate_chain *chain, struct error *error)
{
    for (int i = 0; i < sk_X509_num(chain); i++) {
        const X509 *certificate = sk_X509_value(chain, i);
        const ASN1_TIME *start = X509_get0_notBefore(certificate);
        const ASN1_TIME *end = X509_get0_notAfter(certificate);
        if (ASN1_TIME_cmp_time_t(end, time(NULL)) <= 0)
            return error_set(error, "%s has expired, on %s", subject_of(certificate).text,
                             date_to_text(end).text);
        int order = ASN1_TIME_cmp_time_t(start, time(NULL)); /* -2 if it cannot be read */
        if (order != -1 && order != 0)
            return error_set(error, "%s is not valid yet, not before %s: the clock may be wrong",
                             subject_of(certificate).text, date_to_text(start).text);
    }
    return true;
}

static bool constrains_subjects(const X509 *certificate)
{
    NAME_CONSTRAINTS *constraints = X509_get_ext_d2i(certificate, NID_name_constraints, NULL, NULL);
    bool found = false;
    for (int i = 0; constraints && i < sk_GENERAL_SUBTREE_num(constraints->permittedSubtrees); i++)
        found |=
            sk_GENERAL_SUBTREE_value(constraints->permittedSubtrees, i)->base->type == GEN_DIRNAME;
    NAME_CONSTRAINTS_free(constraints);
    return found;
}

static int excuse_leaf_name(int ok, X509_STORE_CTX *context)
{
    int cause = X509_STORE_CTX_get_error(context);
    return ok ||
           (X509_STORE_CTX_get_error_depth(context) == 0 &&
            (cause == X509_V_ERR_PERMITTED_VIOLATION || cause == X509_V_ERR_EXCLUDED_VIOLATION));
}

bool chain_check_leaf(certificate_chain *chain, X509 *leaf, struct error *error)
{
    for (int i = 0; i < sk_X509_num(chain); i++) {
        if (constrains_subjects(sk_X509_value(chain, i)))
            return error_set(error,
                             "%s has name constraints on directory names, which keyhole cannot "
                             "meet; constrain only DNS names and addresses",
                             subject_of(sk_X509_value(chain, i)).text);
    }
    X509_STORE *anchors = X509_STORE_new();
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    REQUIRE(anchors && context && X509_STORE_add_cert(anchors, chain_top(chain)) &&
            X509_STORE_CTX_init(context, anchors, leaf, chain) &&
            X509_STORE_CTX_set_purpose(context, X509_PURPOSE_SSL_SERVER));
    X509_STORE_CTX_set_flags(context, X509_V_FLAG_PARTIAL_CHAIN);
    X509_STORE_CTX_set_verify_cb(context, excuse_leaf_name);
    X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(context), SECURITY_LEVEL);
    bool ok = X509_verify_cert(context) == 1 ||
              error_set(error, "clients would refuse what it signs: %s",
                        X509_verify_cert_error_string(X509_STORE_CTX_get_error(context)));
    X509_STORE_CTX_free(context);
    X509_STORE_free(anchors);
    return ok;
}

const X509 *chain_shortest_lived(const certificate_chain *chain)
{
    const X509 *first = sk_X509_value(chain, 0);
    for (int i = 1; i < sk_X509_num(chain); i++) {
        const X509 *other = sk_X509_value(chain, i);
        if (ASN1_TIME_compare(X509_get0_notAfter(other), X509_get0_notAfter(first)) < 0)
            first = other;
    }
    return first;
}

bool chain_has_name_constraints(const certificate_chain *chain)
{
    for (int i = 0; i < sk_X509_num(chain); i++) {
        if (X509_get_ext_by_NID(sk_X509_value(chain, i), NID_name_constraints, -1) >= 0)
            return true;
    }
    return false;
}

/* A null `from` is now. */
static int64_t seconds_between(const ASN1_TIME *from, const ASN1_TIME *to)
{
    int days = 0;
    int seconds = 0;
    return ASN1_TIME_diff(&days, &seconds, from, to) ? (int64_t)days * DAY + seconds : 0;
}

void chain_write_warnings(const certificate_chain *chain, struct buffer *lines)
{
    const X509 *first = chain_shortest_lived(chain);
    const ASN1_TIME *end = X509_get0_notAfter(first);
    int64_t left = seconds_between(NULL, end);
    /* A CA that is renewed every few days should not warn all the time. */
    if (left < LONGEST_NOTICE && left < seconds_between(X509_get0_notBefore(first), end) / 4)
        buffer_printf(lines, "the CA %s expires on %s; rotate it before then\n",
                      subject_of(first).text, date_to_text(end).text);
    if (chain_has_name_constraints(chain))
        buffer_printf(lines, "the CA has name constraints: for a host outside them, clients get a "
                             "certificate error, even if the policy allows it\n");
}
