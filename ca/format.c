#include "ca/format.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "ca/certificate.h"
#include "lib/base/file.h"

#define FORMAT_NAME "keyhole-ca"

enum {
    FORMAT_VERSION = 1,
    FILE_LIMIT = 64 * 1024,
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

/* The result reads from `contents`. */
static BIO *open_pem(int descriptor, const char *name, struct buffer *contents, struct error *error)
{
    if (!descriptor_read_all(descriptor, FILE_LIMIT, contents, error)) {
        error_format_context(error, "%s", name);
        return NULL;
    }
    struct slice line = {0};
    struct slice pem = {0};
    slice_cut(buffer_slice(contents), '\n', &line, &pem);
    if (!check_version(line, name, error))
        return NULL;
    BIO *memory = BIO_new_mem_buf(pem.length ? pem.data : "", (int)pem.length);
    REQUIRE(memory);
    return memory;
}

/* Given no passphrase, OpenSSL would ask the terminal for one. */
static char empty_passphrase[] = "";

EVP_PKEY *format_read_key(int descriptor, struct error *error)
{
    struct buffer contents = {0};
    BIO *pem = open_pem(descriptor, KEY_FILE, &contents, error);
    EVP_PKEY *key = pem ? PEM_read_bio_PrivateKey(pem, NULL, NULL, empty_passphrase) : NULL;
    if (pem && !key)
        error_format(error, KEY_FILE " is damaged: it holds no readable key");
    ERR_clear_error();
    BIO_free(pem);
    buffer_free(&contents);
    return key;
}

X509 *format_read_certificate(int descriptor, struct error *error)
{
    struct buffer contents = {0};
    BIO *pem = open_pem(descriptor, CERTIFICATE_FILE, &contents, error);
    X509 *certificate = pem ? PEM_read_bio_X509(pem, NULL, NULL, empty_passphrase) : NULL;
    if (pem && !certificate)
        error_format(error, CERTIFICATE_FILE " is damaged: it holds no readable certificate");
    ERR_clear_error();
    BIO_free(pem);
    buffer_free(&contents);
    return certificate;
}
