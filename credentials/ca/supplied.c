#include "credentials/ca/supplied.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include "credentials/ca/internal.h"
#include "lib/base/file.h"

bool supplied_check_private(int key, const char *path, struct error *error)
{
    struct stat status;
    if (fstat(key, &status) < 0)
        return error_system(error, "%s", path);
    return !(status.st_mode & (S_IWGRP | S_IROTH | S_IWOTH)) ||
           error_set(error,
                     "others can read or change %s; give it mode 0600, or 0440 with a group of "
                     "keyhole's own (in Kubernetes: defaultMode and fsGroup)",
                     path);
}

bool supplied_open(const char *certificate_path, const char *key_path,
                   struct authority_files *files, struct error *error)
{
    struct authority_files originals = {-1, -1, .is_supplied = true};
    *files = originals;
    bool ok = format_open(certificate_path, &originals.certificate, error) &&
              format_open(key_path, &originals.key, error) &&
              supplied_check_private(originals.key, key_path, error) &&
              child_copy_files(&originals, files, error);
    authority_files_close(&originals);
    return ok || error_wrap(error, "cannot use the CA in %s", certificate_path);
}

static bool add_top(const char *path, certificate_chain *tops, struct error *error)
{
    int descriptor = -1;
    certificate_chain *chain =
        format_open(path, &descriptor, error) ? format_read_chain(descriptor, true, error) : NULL;
    bool ok = chain && chain_check_form(chain, error);
    if (ok)
        REQUIRE(X509_add_cert(tops, chain_top(chain), X509_ADD_FLAG_UP_REF | X509_ADD_FLAG_NO_DUP));
    chain_free(chain);
    descriptor_close(&descriptor);
    return ok || error_wrap(error, "cannot use the CA in %s", path);
}

static bool has_issuer(const certificate_chain *tops, X509 *certificate)
{
    for (int i = 0; i < sk_X509_num(tops); i++) {
        if (X509_verify(certificate, X509_get0_pubkey(sk_X509_value(tops, i))) == 1)
            return true;
    }
    return false;
}

bool supplied_read_anchors(const char *const *paths, size_t count, struct buffer *pem,
                           struct buffer *warnings, struct error *error)
{
    certificate_chain *tops = sk_X509_new_null();
    REQUIRE(tops);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_top(paths[i], tops, error);
    for (int i = 0; ok && i < sk_X509_num(tops); i++) {
        X509 *top = sk_X509_value(tops, i);
        bool is_root = X509_self_signed(top, 0) == 1;
        if (!is_root && has_issuer(tops, top))
            continue;
        if (!is_root)
            buffer_printf(warnings,
                          "%s is not a root, and some clients trust only roots; give %s as "
                          "another --ca-cert\n",
                          name_to_text(X509_get_subject_name(top)).text,
                          name_to_text(X509_get_issuer_name(top)).text);
        ok = format_write_pem(top, pem, error);
    }
    ERR_clear_error();
    chain_free(tops);
    return ok;
}
