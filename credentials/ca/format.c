/*
 * The CA's two files: the line "keyhole-ca 1", and then PEM. Other PEM readers skip that line.
 * A CA that the operator supplies has no such line.
 */
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/stat.h>

#include "credentials/ca/internal.h"
#include "lib/base/file.h"

#define FORMAT_NAME "keyhole-ca"

enum {
    FORMAT_VERSION = 1,
};

static void append_written(struct buffer *output, BIO *memory)
{
    char *data = NULL;
    long length = BIO_get_mem_data(memory, &data);
    buffer_append(output, slice_bytes(data, (size_t)length));
}

bool format_write_key(const EVP_PKEY *key, struct buffer *file, struct error *error)
{
    BIO *memory = BIO_new(BIO_s_secmem());
    bool ok = memory && PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL);
    if (ok) {
        buffer_printf(file, FORMAT_NAME " %d\n", FORMAT_VERSION);
        append_written(file, memory);
    }
    BIO_free(memory);
    return ok || error_openssl(error, "cannot encode the CA's key");
}

bool format_write_pem(const X509 *certificate, struct buffer *pem, struct error *error)
{
    BIO *memory = BIO_new(BIO_s_mem());
    bool ok = memory && PEM_write_bio_X509(memory, certificate);
    if (ok)
        append_written(pem, memory);
    BIO_free(memory);
    return ok || error_openssl(error, "cannot encode the CA's certificate");
}

bool format_write_certificate(const X509 *certificate, struct buffer *file, struct error *error)
{
    buffer_printf(file, FORMAT_NAME " %d\n", FORMAT_VERSION);
    return format_write_pem(certificate, file, error);
}

static bool check_version(struct slice line, const char *name, struct error *error)
{
    struct slice prefix = SLICE(FORMAT_NAME " ");
    if (slice_ends_with(line, SLICE("\r")))
        line.length--;
    uint64_t version = 0;
    if (!slice_starts_with(line, prefix) ||
        !slice_to_number(slice_drop(line, prefix.length), UINT32_MAX, &version) || version == 0)
        return error_set(error, "%s is damaged: its first line is not \"" FORMAT_NAME " %d\"", name,
                         FORMAT_VERSION);
    if (version > FORMAT_VERSION)
        return error_set(error, "%s has format %u, which needs a newer keyhole", name,
                         (unsigned)version);
    return true;
}

bool format_open(const char *path, int *descriptor, struct error *error)
{
    /* Without O_NONBLOCK, a FIFO in the file's place would hang the start. */
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    struct stat status;
    if (*descriptor < 0 || fstat(*descriptor, &status) < 0)
        return error_system(error, "%s", path);
    return S_ISREG(status.st_mode) || error_set(error, "%s is not a regular file", path);
}

/* The result reads from `contents`. */
static BIO *open_pem(int descriptor, bool is_supplied, const char *name, struct buffer *contents,
                     struct error *error)
{
    if (!descriptor_read_all(descriptor, CA_FILE_LIMIT, contents, error)) {
        error_format_context(error, "%s", name);
        return NULL;
    }
    struct slice line = {0};
    struct slice pem = buffer_slice(contents);
    if (!is_supplied) {
        slice_cut(buffer_slice(contents), '\n', &line, &pem);
        if (!check_version(line, name, error))
            return NULL;
    }
    BIO *memory = BIO_new_mem_buf(pem.length ? pem.data : "", (int)pem.length);
    REQUIRE(memory);
    return memory;
}

/* Without this, OpenSSL would ask the terminal. NOLINTNEXTLINE(readability-non-const-parameter) */
static int refuse_passphrase(char *passphrase, int size, int is_writing, void *was_asked)
{
    (void)passphrase;
    (void)size;
    (void)is_writing;
    *(bool *)was_asked = true;
    return -1;
}

EVP_PKEY *format_read_key(int descriptor, bool is_supplied, struct error *error)
{
    const char *name = is_supplied ? "the key file" : KEY_FILE;
    struct buffer contents = {0};
    bool encrypted = false;
    BIO *pem = open_pem(descriptor, is_supplied, name, &contents, error);
    EVP_PKEY *key = pem ? PEM_read_bio_PrivateKey(pem, NULL, refuse_passphrase, &encrypted) : NULL;
    if (!key && encrypted)
        error_format(error, "%s is encrypted; decrypt it with `openssl pkey`", name);
    else if (pem && !key)
        error_format(error, "%s is damaged: it holds no readable key in PEM", name);
    ERR_clear_error();
    BIO_free(pem);
    buffer_free(&contents);
    return key;
}

static bool read_certificates(BIO *pem, const char *name, certificate_chain *chain,
                              struct error *error)
{
    bool encrypted = false;
    ERR_clear_error();
    for (X509 *next = NULL; (next = PEM_read_bio_X509(pem, NULL, refuse_passphrase, &encrypted));)
        REQUIRE(sk_X509_push(chain, next) > 0);
    if (sk_X509_num(chain) == 0)
        return error_set(error, "%s is damaged: it holds no readable certificate in PEM", name);
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return error_set(error, "%s is damaged after certificate %d", name, sk_X509_num(chain));
    return sk_X509_num(chain) <= CHAIN_LIMIT ||
           error_set(error, "%s holds more than %d certificates", name, CHAIN_LIMIT);
}

certificate_chain *format_read_chain(int descriptor, bool is_supplied, struct error *error)
{
    const char *name = is_supplied ? "the certificate file" : CERTIFICATE_FILE;
    struct buffer contents = {0};
    certificate_chain *chain = sk_X509_new_null();
    REQUIRE(chain);
    BIO *pem = open_pem(descriptor, is_supplied, name, &contents, error);
    if (!pem || !read_certificates(pem, name, chain, error)) {
        chain_free(chain);
        chain = NULL;
    }
    ERR_clear_error();
    BIO_free(pem);
    buffer_free(&contents);
    return chain;
}
