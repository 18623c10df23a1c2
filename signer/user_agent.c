#include "signer/user_agent.h"

#include <sodium.h>

#include "ipc/signer.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "lib/base/reader.h"
#include "signer/request.h"

enum {
    FLAG_RSA_SHA256 = 2,
    FLAG_RSA_SHA512 = 4,
};

/* Not DSA, nor certificates, which an agent lists beside their keys under the same names. */
static const char *const usable_types[] = {
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "ssh-rsa",
    "sk-ssh-ed25519@openssh.com",
    "sk-ecdsa-sha2-nistp256@openssh.com",
    NULL,
};

/* As `ssh-add -l` prints it. */
static bool has_fingerprint(struct slice key, struct slice name)
{
    uint8_t digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(digest, (const uint8_t *)key.data, key.length);
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_append(&text, SLICE("SHA256:"));
    encode_base64(&text, slice_bytes(digest, sizeof digest));
    return slice_equal(slice_before(buffer_slice(&text), '='), name);
}

bool user_agent_choose(struct slice list, struct slice name, struct buffer *public_key,
                       struct error *error)
{
    struct reader reader = reader_of(list);
    bool is_list = reader_u8(&reader) == AGENT_KEYS;
    struct slice chosen = {0};
    size_t matches = 0;
    for (uint32_t count = reader_u32(&reader); count && !reader.failed; count--) {
        struct slice key = reader_string(&reader);
        struct slice comment = reader_string(&reader);
        if (slice_is_among(public_key_type(key), usable_types) &&
            (!name.length || slice_equal(comment, name) || has_fingerprint(key, name))) {
            chosen = key;
            matches++;
        }
    }
    if (!is_list || !reader_done(&reader))
        return error_set(error, "what is at SSH_AUTH_SOCK does not answer as an ssh-agent does");
    if (matches > 1)
        return error_set(error,
                         "%zu keys of the ssh-agent fit; give \"ssh_agent\" the SHA256: "
                         "fingerprint of one, from ssh-add -l",
                         matches);
    if (matches == 0)
        return error_set(error, "the ssh-agent has no key%s%.*s; load it with ssh-add",
                         name.length ? " " : "", SLICE_PRINT(name));
    buffer_append(public_key, chosen);
    return true;
}

bool user_agent_find(int agent, struct slice name, struct buffer *public_key, struct error *error)
{
    SCOPED(buffer_free) struct buffer message = {0};
    buffer_put_u8(&message, AGENT_LIST_KEYS);
    if (!agent_send(agent, buffer_slice(&message)) || !agent_receive(agent, &message))
        buffer_clear(&message);
    return user_agent_choose(buffer_slice(&message), name, public_key, error);
}

bool user_agent_sign(int agent, struct slice public_key, struct slice algorithm, struct slice data,
                     struct buffer *signature)
{
    SCOPED(buffer_free) struct buffer message = {0};
    buffer_put_u8(&message, AGENT_SIGN);
    buffer_put_string(&message, public_key);
    buffer_put_string(&message, data);
    buffer_put_u32(&message, slice_is(algorithm, "rsa-sha2-256")   ? FLAG_RSA_SHA256
                             : slice_is(algorithm, "rsa-sha2-512") ? FLAG_RSA_SHA512
                                                                   : 0);
    if (!agent_send(agent, buffer_slice(&message)) || !agent_receive(agent, &message))
        return false;
    struct reader reader = reader_of(buffer_slice(&message));
    bool is_signed = reader_u8(&reader) == AGENT_SIGNATURE;
    struct slice made = reader_string(&reader);
    buffer_append(signature, made);
    /* A signature starts with its algorithm. An old agent ignores the flags, and uses SHA-1. */
    return is_signed && reader_done(&reader) && slice_equal(public_key_type(made), algorithm);
}
