/* The CA's files in memory. Whatever touches the key runs in a child process. */
#include <openssl/ec.h>
#include <sys/mman.h>

#include "credentials/ca/internal.h"
#include "lib/base/file.h"

bool child_generate(struct buffer *key_file, struct buffer *certificate_file, struct error *error)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    if (!key)
        return error_openssl(error, "cannot make the CA's key");
    X509 *certificate = certificate_make_root(key, error);
    bool ok = certificate && format_write_key(key, key_file, error) &&
              format_write_certificate(certificate, certificate_file, error);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return ok;
}

static bool fill_ephemeral(const void *argument, struct error *error)
{
    const struct authority_files *files = argument;
    struct buffer key = {0};
    struct buffer certificate = {0};
    bool ok = child_generate(&key, &certificate, error) &&
              write_and_seal(files->key, &key, error) &&
              write_and_seal(files->certificate, &certificate, error);
    buffer_free(&certificate);
    buffer_free(&key);
    return ok;
}

static bool open_in_memory(struct authority_files *files, struct error *error)
{
    files->key = memfd_create("keyhole-ca-key", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    files->certificate = memfd_create("keyhole-ca-certificate", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return (files->key >= 0 && files->certificate >= 0) ||
           error_system(error, "cannot make a file in memory");
}

bool authority_files_begin_ephemeral(struct authority_files *files, struct forked *maker,
                                     struct error *error)
{
    files->is_supplied = false;
    return open_in_memory(files, error) && forked_start(maker, fill_ephemeral, files, error);
}

/* Our child has just encoded it, so this process need not start OpenSSL to do so again. */
bool authority_files_finish_ephemeral(const struct authority_files *files, struct forked *maker,
                                      struct buffer *pem, struct error *error)
{
    struct buffer file = {0};
    bool ok = forked_finish(maker, error) &&
              descriptor_read_all(files->certificate, CA_FILE_LIMIT, &file, error);
    struct slice version;
    struct slice rest;
    if (ok && slice_cut(buffer_slice(&file), '\n', &version, &rest))
        buffer_append(pem, rest);
    buffer_free(&file);
    return ok;
}

struct copying {
    const struct authority_files *from;
    const struct authority_files *to;
    int warnings;
};

static bool copy_file(int from, int to, struct error *error)
{
    struct buffer contents = {0};
    bool ok = descriptor_read_all(from, CA_FILE_LIMIT, &contents, error) &&
              write_and_seal(to, &contents, error);
    buffer_free(&contents);
    return ok;
}

/* The certificates are encoded anew: the parent reads them, and their file may hold the key too. */
static bool copy_certificates(const struct copying *copying, struct error *error)
{
    if (!copying->from->is_supplied)
        return copy_file(copying->from->certificate, copying->to->certificate, error);
    struct buffer pem = {0};
    bool ok = authority_files_read_certificate(copying->from, &pem, error) &&
              write_and_seal(copying->to->certificate, &pem, error);
    buffer_free(&pem);
    return ok;
}

static bool copy_and_check(const void *argument, struct error *error)
{
    const struct copying *copying = argument;
    bool ok =
        copy_certificates(copying, error) && copy_file(copying->from->key, copying->to->key, error);
    if (!ok || copying->to->is_unchecked)
        return ok;
    struct authority *authority = authority_load(copying->to, error);
    ok = authority && authority_check(authority, copying->warnings, error);
    authority_free(authority);
    return ok;
}

bool child_copy_files(const struct authority_files *originals, struct authority_files *files,
                      struct error *error)
{
    files->is_supplied = originals->is_supplied;
    int warnings = memfd_create("warnings", MFD_CLOEXEC);
    bool ok = (warnings >= 0 || error_system(error, "cannot make a file in memory")) &&
              open_in_memory(files, error) &&
              run_in_child(copy_and_check, &(struct copying){originals, files, warnings}, error) &&
              descriptor_read_all(warnings, CA_FILE_LIMIT, &files->warnings, error);
    descriptor_close(&warnings);
    if (!ok)
        authority_files_close(files);
    return ok;
}

void authority_files_close(struct authority_files *files)
{
    descriptor_close(&files->key);
    descriptor_close(&files->certificate);
    buffer_free(&files->warnings);
}

/* Encoded anew, so that nothing else in the file can reach a client. */
bool authority_files_read_certificate(const struct authority_files *files, struct buffer *pem,
                                      struct error *error)
{
    certificate_chain *chain = format_read_chain(files->certificate, files->is_supplied, error);
    bool ok = chain != NULL;
    for (int i = 0; ok && i < sk_X509_num(chain); i++)
        ok = format_write_pem(sk_X509_value(chain, i), pem, error);
    chain_free(chain);
    return ok;
}

bool authority_files_have_same_certificates(const struct authority_files *one,
                                            const struct authority_files *other)
{
    struct error error;
    struct buffer first = {0};
    struct buffer second = {0};
    bool same = descriptor_read_all(one->certificate, CA_FILE_LIMIT, &first, &error) &&
                descriptor_read_all(other->certificate, CA_FILE_LIMIT, &second, &error) &&
                slice_equal(buffer_slice(&first), buffer_slice(&second));
    buffer_free(&second);
    buffer_free(&first);
    return same;
}
