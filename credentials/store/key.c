#include "credentials/store/key.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "credentials/store/prompt.h"
#include "lib/base/confine.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/forked.h"
#include "lib/base/memory.h"

enum {
    MATERIAL_LIMIT = 4096,
    /* RFC 9106 section 4's second choice, in the one lane that libsodium has. */
    NEW_PASSES = 3,
    NEW_MEMORY_KIBIBYTES = 64 * 1024,
};

static char *key_file_path(const char *state_folder)
{
    return format_string("%s/store.key", state_folder);
}

/* Null outside a systemd service that has credentials. */
static char *credential_path(struct slice name)
{
    const char *folder = getenv("CREDENTIALS_DIRECTORY");
    return folder && folder[0] == '/' ? format_string("%s/%.*s", folder, SLICE_PRINT(name)) : NULL;
}

/* A line end that an editor adds or drops must not change the key. */
static bool read_material(const char *path, size_t minimum, struct buffer *material,
                          struct error *error)
{
    if (!file_read(path, MATERIAL_LIMIT, material, error))
        return error_wrap(error, "cannot read the store's key");
    struct slice text = buffer_slice(material);
    if (text.length < minimum)
        return error_set(error, "%s is too short for the store's key, which needs %zu random bytes",
                         path, minimum);
    while (slice_ends_with(text, SLICE("\n")) || slice_ends_with(text, SLICE("\r")))
        text.length--;
    buffer_truncate(material, text.length);
    return true;
}

static bool read_key_file(const char *state_folder, struct buffer *material, struct error *error)
{
    SCOPED_STRING path = key_file_path(state_folder);
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & (S_IRGRP | S_IROTH)))
        report("warning: others can read %s; give it mode 0600", path);
    return read_material(path, STORE_KEY_SIZE, material, error);
}

static bool read_credential(struct slice name, struct buffer *material, struct error *error)
{
    SCOPED_STRING path = credential_path(name);
    if (path)
        return read_material(path, STORE_KEY_SIZE, material, error);
    return error_set(error,
                     "the store's key is the systemd credential %.*s, "
                     "but CREDENTIALS_DIRECTORY names no folder",
                     SLICE_PRINT(name));
}

static bool ask_new_passphrase(struct buffer *passphrase, struct error *error)
{
    SCOPED(buffer_free) struct buffer again = {0};
    return prompt_hidden("New passphrase for the store: ", MATERIAL_LIMIT, passphrase, error) &&
           prompt_hidden("The same again: ", MATERIAL_LIMIT, &again, error) &&
           (slice_equal(buffer_slice(passphrase), buffer_slice(&again)) ||
            error_set(error, "the two answers differ"));
}

static bool read_passphrase(bool is_new, struct buffer *passphrase, struct error *error)
{
    SCOPED_STRING path = credential_path(SLICE(STORE_PASSPHRASE_CREDENTIAL));
    bool ok = false;
    if (path && access(path, F_OK) == 0)
        ok = read_material(path, 0, passphrase, error);
    else if (is_new)
        ok = ask_new_passphrase(passphrase, error);
    else
        ok = prompt_hidden("Passphrase for the store: ", MATERIAL_LIMIT, passphrase, error);
    if (!ok)
        return error_wrap(error, "the store needs a passphrase, typed or in the systemd "
                                 "credential " STORE_PASSPHRASE_CREDENTIAL);
    return buffer_length(passphrase) > 0 || error_set(error, "the passphrase is empty");
}

static bool obtain(const char *state_folder, const struct store_header *header, bool is_new,
                   uint8_t key[STORE_KEY_SIZE], struct error *error)
{
    SCOPED(buffer_free) struct buffer material = {0};
    bool ok = false;
    if (header->source == STORE_KEY_PASSPHRASE)
        ok = read_passphrase(is_new, &material, error);
    else if (header->source == STORE_KEY_CREDENTIAL)
        ok = read_credential(header->credential, &material, error);
    else
        ok = read_key_file(state_folder, &material, error);
    return ok && seal_store_key(header, buffer_slice(&material), key, error);
}

/* One that is already there is kept: a backup of an earlier store may need it. */
static bool make_key_file(const char *state_folder, struct error *error)
{
    SCOPED_STRING path = key_file_path(state_folder);
    struct stat status;
    if (lstat(path, &status) == 0 || errno != ENOENT)
        return true;
    uint8_t random[STORE_KEY_SIZE];
    SCOPED(buffer_free) struct buffer text = {0};
    randombytes_buf(random, sizeof random);
    encode_base64(&text, slice_bytes(random, sizeof random));
    sodium_memzero(random, sizeof random);
    buffer_put_u8(&text, '\n');
    return file_replace(path, buffer_slice(&text), 0600, error);
}

bool store_key_create(const char *state_folder, struct store_header *header, struct error *error)
{
    randombytes_buf(header->salt, sizeof header->salt);
    if (header->source == STORE_KEY_PASSPHRASE) {
        header->passes = NEW_PASSES;
        header->memory_kibibytes = NEW_MEMORY_KIBIBYTES;
    }
    uint8_t key[STORE_KEY_SIZE];
    bool ok = (header->source != STORE_KEY_FILE || make_key_file(state_folder, error)) &&
              obtain(state_folder, header, true, key, error);
    if (ok)
        seal_key_check(key, header->key_check);
    sodium_memzero(key, sizeof key);
    return ok;
}

struct unlocking {
    const char *state_folder;
    const struct store_header *header;
    pid_t parent;
    int output;
};

static bool write_checked_key(const void *argument, struct error *error)
{
    static const char *const sources[] = {
        [STORE_KEY_FILE] = "key in store.key",
        [STORE_KEY_PASSPHRASE] = "passphrase",
        [STORE_KEY_CREDENTIAL] = "credential",
    };
    const struct unlocking *job = argument;
    /* Not SIGKILL, so that a prompt can restore the terminal. */
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != job->parent)
        return error_set(error, "interrupted while unlocking the store");
    SCOPED(buffer_free) struct buffer key = {0};
    uint8_t *bytes = (uint8_t *)buffer_reserve(&key, STORE_KEY_SIZE);
    buffer_commit(&key, STORE_KEY_SIZE);
    return confine_memory(error) && obtain(job->state_folder, job->header, false, bytes, error) &&
           (seal_key_fits(bytes, job->header) ||
            error_set(error, "wrong %s for %s/store", sources[job->header->source],
                      job->state_folder)) &&
           write_and_seal(job->output, &key, error);
}

int store_key_unlock(const char *state_folder, const struct store_header *header,
                     struct error *error)
{
    int key = memfd_create("keyhole-store-key", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct unlocking job = {state_folder, header, getpid(), key};
    if (key < 0)
        error_format_system(error, "cannot make a file in memory");
    else if (!run_in_child(write_checked_key, &job, error))
        descriptor_close(&key);
    return key;
}

bool store_key_read(int descriptor, uint8_t key[STORE_KEY_SIZE], struct error *error)
{
    return pread(descriptor, key, STORE_KEY_SIZE, 0) == STORE_KEY_SIZE ||
           error_set(error, "cannot read the store's key");
}
