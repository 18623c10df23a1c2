#include "signer/request.h"

#include "ipc/signer.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "lib/base/reader.h"

#define SSHSIG_MAGIC "SSHSIG"

enum {
    USERAUTH_REQUEST = 50,
    SESSION_ID_MINIMUM = 32, /* it is the key exchange's hash: SHA-256 to SHA-512 */
    SESSION_ID_LIMIT = 64,
    SSHSIG_VERSION = 1,
    ARMOR_WIDTH = 70,
};

struct slice public_key_type(struct slice public_key)
{
    struct reader reader = reader_of(public_key);
    return reader_string(&reader);
}

/* RSA's own name stands for SHA-1 (RFC 8332). */
static bool goes_with_key(struct slice algorithm, struct slice public_key)
{
    struct slice type = public_key_type(public_key);
    if (!slice_is(type, "ssh-rsa"))
        return slice_equal(algorithm, type);
    return slice_is(algorithm, "rsa-sha2-256") || slice_is(algorithm, "rsa-sha2-512");
}

/* RFC 4252 section 7. OpenSSH's variant of the method adds the server's key. */
static bool is_login(const struct permission *permission, struct slice data,
                     struct slice *algorithm)
{
    struct reader reader = reader_of(data);
    size_t id_length = reader_string(&reader).length;
    bool ok = id_length >= SESSION_ID_MINIMUM && id_length <= SESSION_ID_LIMIT &&
              reader_u8(&reader) == USERAUTH_REQUEST &&
              slice_equal(reader_string(&reader), permission->user) &&
              slice_is(reader_string(&reader), "ssh-connection");
    struct slice method = reader_string(&reader);
    bool is_bound = slice_is(method, "publickey-hostbound-v00@openssh.com");
    ok = ok && (is_bound || slice_is(method, "publickey")) && reader_u8(&reader) == 1;
    *algorithm = reader_string(&reader);
    return ok && goes_with_key(*algorithm, permission->public_key) &&
           slice_equal(reader_string(&reader), permission->public_key) &&
           (!is_bound || reader_string(&reader).length) && reader_done(&reader);
}

/* OpenSSH's PROTOCOL.sshsig: the namespace, a reserved field and the hash. */
static void put_git_namespace(struct buffer *output)
{
    buffer_put_string(output, SLICE("git"));
    buffer_put_string(output, SLICE(""));
    buffer_put_string(output, SLICE("sha512"));
}

static bool read_login(const struct permission *permission, struct reader *reader,
                       struct buffer *data, struct slice *algorithm)
{
    struct slice key = reader_string(reader);
    struct slice login = reader_string(reader);
    (void)reader_u32(reader); /* flags, which repeat the login's algorithm */
    if (!reader_done(reader) || !slice_equal(key, permission->public_key) ||
        !is_login(permission, login, algorithm))
        return false;
    buffer_append(data, login);
    return true;
}

static bool read_git(const struct permission *permission, struct reader *reader,
                     struct buffer *data, struct slice *algorithm)
{
    struct slice extension = reader_string(reader);
    struct slice digest = reader_string(reader);
    if (!reader_done(reader) || !slice_is(extension, SIGNER_GIT_EXTENSION) ||
        digest.length != SIGNER_DIGEST_SIZE)
        return false;
    struct slice type = public_key_type(permission->public_key);
    *algorithm = slice_is(type, "ssh-rsa") ? SLICE("rsa-sha2-512") : type;
    buffer_append(data, SLICE(SSHSIG_MAGIC));
    put_git_namespace(data);
    buffer_put_string(data, digest);
    return true;
}

enum request_kind request_read(const struct permission *permission, struct slice message,
                               struct buffer *data, struct slice *algorithm)
{
    struct reader reader = reader_of(message);
    uint8_t type = reader_u8(&reader);
    bool is_for_git = permission->user.length == 0;
    if (type == AGENT_LIST_KEYS && reader_done(&reader))
        return REQUEST_KEYS;
    if (type == AGENT_SIGN && !is_for_git && read_login(permission, &reader, data, algorithm))
        return REQUEST_LOGIN;
    if (type == AGENT_EXTENSION && is_for_git && read_git(permission, &reader, data, algorithm))
        return REQUEST_GIT;
    return REQUEST_REFUSED;
}

void git_signature_write(struct slice public_key, struct slice signature, struct buffer *text)
{
    SCOPED(buffer_free) struct buffer blob = {0};
    buffer_append(&blob, SLICE(SSHSIG_MAGIC));
    buffer_put_u32(&blob, SSHSIG_VERSION);
    buffer_put_string(&blob, public_key);
    put_git_namespace(&blob);
    buffer_put_string(&blob, signature);

    SCOPED(buffer_free) struct buffer base64 = {0};
    encode_base64(&base64, buffer_slice(&blob));
    buffer_append(text, SLICE("-----BEGIN SSH SIGNATURE-----\n"));
    for (struct slice rest = buffer_slice(&base64); rest.length;
         rest = slice_drop(rest, ARMOR_WIDTH))
        buffer_printf(text, "%.*s\n", SLICE_PRINT(slice_take(rest, ARMOR_WIDTH)));
    buffer_append(text, SLICE("-----END SSH SIGNATURE-----\n"));
}
