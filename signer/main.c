/*
 * The signer: it holds one SSH key for one session, and makes one signature. It is started as
 *
 *     keyhole-signer key|agent KEY_NAME USER
 *
 * Standard input has the key, or is a socket to the user's ssh-agent, in which KEY_NAME may name
 * one. Descriptor 3 leads to keyhole-ssh (ipc/signer.h), which may log in as USER, or sign for git
 * if that is empty. If nobody is there, it only checks the key. On failure it exits with 1, and
 * standard error has one line that holds no secret.
 */
#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "ipc/signer.h"
#include "lib/base/confine.h"
#include "lib/base/file.h"
#include "lib/base/program.h"
#include "policy/policy.h"
#include "signer/private_key.h"
#include "signer/request.h"
#include "signer/user_agent.h"

enum {
    SESSION_DESCRIPTOR = 3,
    REQUEST_LIMIT = 4,
    LOCKED_SIZE = 64 * 1024, /* OpenSSL keeps a private key's numbers there */
    LOCKED_UNIT = 16,
};

static EVP_PKEY *private_key; /* null if the user's agent has it */
static struct buffer public_key;

static bool confine(struct error *error)
{
    if (!confine_memory(error))
        return false;
    if (CRYPTO_secure_malloc_init(LOCKED_SIZE, LOCKED_UNIT) != 1)
        return error_set(error, "cannot lock memory for the key (see ulimit -l)");
    confine_network(false);
    return confine_privileges(error) && confine_system_calls(CONFINE_KEY_HOLDER, error);
}

static bool read_key(struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    /* A command has ended by now, but something that it started may keep its pipe open. */
    errno = 0;
    if (descriptor_read_all(STDIN_FILENO, SECRET_LIMIT, &text, error) || errno == EAGAIN)
        private_key = private_key_parse(buffer_slice(&text), &public_key, error);
    return private_key != NULL;
}

static bool sign(enum request_kind kind, struct slice algorithm, struct slice data,
                 struct buffer *reply, struct error *error)
{
    struct slice key = buffer_slice(&public_key);
    SCOPED(buffer_free) struct buffer signature = {0};
    if (private_key && !private_key_sign(private_key, algorithm, data, &signature))
        return error_set(error, "the key makes no valid signature, so it may be damaged");
    if (!private_key && !user_agent_sign(STDIN_FILENO, key, algorithm, data, &signature))
        return error_set(error, "the ssh-agent did not sign");

    buffer_put_u8(reply, kind == REQUEST_GIT ? AGENT_SUCCESS : AGENT_SIGNATURE);
    size_t begun = buffer_begin_string(reply);
    if (kind == REQUEST_GIT)
        git_signature_write(key, buffer_slice(&signature), reply);
    else
        buffer_append(reply, buffer_slice(&signature));
    buffer_end_string(reply, begun);
    return true;
}

static bool serve(struct slice user, struct error *error)
{
    const struct permission permission = {buffer_slice(&public_key), user};
    SCOPED(buffer_free) struct buffer message = {0};
    for (int i = 0; i < REQUEST_LIMIT && agent_receive(SESSION_DESCRIPTOR, &message); i++) {
        SCOPED(buffer_free) struct buffer data = {0};
        SCOPED(buffer_free) struct buffer reply = {0};
        struct slice algorithm = {0};
        enum request_kind kind =
            request_read(&permission, buffer_slice(&message), &data, &algorithm);
        bool ok = true;
        if (kind == REQUEST_KEYS) {
            buffer_put_u8(&reply, AGENT_KEYS);
            buffer_put_u32(&reply, 1);
            buffer_put_string(&reply, permission.public_key);
            buffer_put_string(&reply, SLICE("keyhole"));
        } else {
            ok = kind == REQUEST_REFUSED
                     ? error_set(error, "a signature was asked for that this key may not make")
                     : sign(kind, algorithm, buffer_slice(&data), &reply, error);
        }
        if (!ok)
            buffer_put_u8(&reply, AGENT_FAILURE);
        if (!agent_send(SESSION_DESCRIPTOR, buffer_slice(&reply)) || kind != REQUEST_KEYS)
            return ok;
    }
    return true;
}

int main(int argc, char **argv)
{
    struct error error;
    program_init();
    (void)prctl(PR_SET_NAME, "keyhole-signer");
    bool ok = (argc == 4 || error_set(&error, "keyhole-signer is started by keyhole itself")) &&
              confine(&error) &&
              (strcmp(argv[1], "agent") == 0
                   ? user_agent_find(STDIN_FILENO, slice_of(argv[2]), &public_key, &error)
                   : read_key(&error)) &&
              serve(slice_of(argv[3]), &error);
    if (!ok)
        report("%s", error.message);
    EVP_PKEY_free(private_key);
    buffer_free(&public_key);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
