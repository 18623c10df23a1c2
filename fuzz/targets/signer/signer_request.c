/*
 * A request to the signer. A login key signs only what is written anew here for its own user and
 * key, and a key for git only a digest in that namespace. The same bytes are also read as an
 * ssh-agent's list of keys, from which only a listed key is chosen, and as a private key.
 */
#include <openssl/evp.h>

#include "fuzz/fuzz.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "lib/base/reader.h"
#include "signer/private_key.h"
#include "signer/request.h"
#include "signer/user_agent.h"

static void check_login(struct slice key, struct slice algorithm, struct slice data)
{
    struct reader reader = reader_of(data);
    struct slice session = reader_string(&reader);
    bool is_bound = slice_contains(slice_take(reader.rest, 64), "hostbound");
    SCOPED(buffer_free) struct buffer expected = {0};
    buffer_put_string(&expected, session);
    buffer_append(&expected, SLICE("\x32\0\0\0\3git\0\0\0\x0essh-connection"));
    buffer_put_string(&expected,
                      slice_of(is_bound ? "publickey-hostbound-v00@openssh.com" : "publickey"));
    buffer_put_u8(&expected, 1);
    buffer_put_string(&expected, algorithm);
    buffer_put_string(&expected, key);
    if (is_bound)
        buffer_put_string(&expected, slice_drop(data, buffer_length(&expected) + 4));
    PROPERTY(slice_equal(data, buffer_slice(&expected)));
    PROPERTY(session.length >= 32 && session.length <= 64);
}

static void check_request(struct slice input, struct slice key, struct slice user)
{
    SCOPED(buffer_free) struct buffer data = {0};
    struct slice algorithm = {0};
    enum request_kind kind =
        request_read(&(struct permission){key, user}, input, &data, &algorithm);
    struct slice signed_data = buffer_slice(&data);
    if (kind == REQUEST_KEYS || kind == REQUEST_REFUSED) {
        PROPERTY(signed_data.length == 0);
        return;
    }
    PROPERTY(kind == (user.length ? REQUEST_LOGIN : REQUEST_GIT));
    PROPERTY(slice_contains(key, "rsa") ? slice_starts_with(algorithm, SLICE("rsa-sha2-"))
                                        : slice_is(algorithm, "ssh-ed25519"));
    struct slice start = SLICE("SSHSIG\0\0\0\3git\0\0\0\0\0\0\0\6sha512\0\0\0\x40");
    if (kind == REQUEST_LOGIN)
        check_login(key, algorithm, signed_data);
    else
        PROPERTY(slice_starts_with(signed_data, start) && signed_data.length == start.length + 64);
}

static void check_list(struct slice input, struct slice name)
{
    struct error error;
    SCOPED(buffer_free) struct buffer key = {0};
    bool is_chosen = user_agent_choose(input, name, &key, &error);
    PROPERTY(is_chosen ? slice_search(input, buffer_slice(&key)) < input.length
                       : buffer_length(&key) == 0);
}

static void check_key(struct slice text)
{
    struct error error;
    SCOPED(buffer_free) struct buffer public_key = {0};
    EVP_PKEY *key = private_key_parse(text, &public_key, &error);
    struct slice type = public_key_type(buffer_slice(&public_key));
    PROPERTY(!key || slice_is(type, "ssh-rsa") || slice_is(type, "ssh-ed25519") ||
             slice_starts_with(type, SLICE("ecdsa-sha2-nistp")));
    EVP_PKEY_free(key);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct slice keys[] = {SLICE_INIT("\0\0\0\x0bssh-ed25519\0\0\0\1k"),
                                        SLICE_INIT("\0\0\0\7ssh-rsa\0\0\0\1k")};
    struct slice input = fuzz_input(data, size);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        check_request(input, keys[i], SLICE("git"));
        check_request(input, keys[i], SLICE(""));
    }
    check_list(input, SLICE(""));
    check_list(input, SLICE("work"));

    SCOPED(buffer_free) struct buffer armored = {0};
    buffer_append(&armored, SLICE("-----BEGIN OPENSSH PRIVATE KEY-----\n"));
    for (struct slice rest = input; rest.length; rest = slice_drop(rest, 48)) {
        encode_base64(&armored, slice_take(rest, 48));
        buffer_put_u8(&armored, '\n');
    }
    buffer_append(&armored, SLICE("-----END OPENSSH PRIVATE KEY-----\n"));
    check_key(buffer_slice(&armored));
    check_key(input);
    return 0;
}
