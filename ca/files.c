/* Makes and opens the CA's files. Whatever touches the key runs in a child process. */
#include "ca/authority.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/ec.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ca/certificate.h"
#include "ca/format.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

typedef bool child_job(const void *argument, struct error *error);

struct outcome {
    bool ok;
    struct error error;
};

static _Noreturn void be_child(child_job *job, const void *argument, int channel)
{
    struct outcome outcome = {0};
    outcome.ok = prctl(PR_SET_DUMPABLE, 0) == 0
                     ? job(argument, &outcome.error)
                     : error_system(&outcome.error, "cannot protect the CA's key");
    /* Smaller than PIPE_BUF, so it arrives whole or not at all. */
    _exit(write(channel, &outcome, sizeof outcome) == sizeof outcome ? 0 : 1);
}

static bool await_child(pid_t child, int channel, struct error *error)
{
    struct outcome outcome = {0};
    ssize_t count = TEMP_FAILURE_RETRY(read(channel, &outcome, sizeof outcome));
    (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    if (count != sizeof outcome)
        return error_set(error, "the process that prepares the CA died");
    return outcome.ok || error_set(error, "%s", outcome.error.message);
}

static bool run_in_child(child_job *job, const void *argument, struct error *error)
{
    int channel[2] = {-1, -1};
    pid_t child = pipe2(channel, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0)
        be_child(job, argument, channel[1]);
    descriptor_close(&channel[1]);
    bool ok = child > 0 ? await_child(child, channel[0], error)
                        : error_system(error, "cannot start a process to prepare the CA");
    descriptor_close(&channel[0]);
    return ok;
}

static bool generate(struct buffer *key_file, struct buffer *certificate_file, struct error *error)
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

static bool save(const char *folder, const char *name, const struct buffer *contents,
                 struct error *error)
{
    char *path = format_string("%s/%s", folder, name);
    bool ok = file_replace(path, buffer_slice(contents), 0600, error);
    free(path);
    return ok;
}

static bool fill_folder(const char *folder, struct error *error)
{
    struct buffer key = {0};
    struct buffer certificate = {0};
    bool ok = generate(&key, &certificate, error) && save(folder, KEY_FILE, &key, error) &&
              save(folder, CERTIFICATE_FILE, &certificate, error);
    buffer_free(&certificate);
    buffer_free(&key);
    return ok;
}

static void discard_folder(const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    unlinkat(folder, KEY_FILE, 0);
    unlinkat(folder, CERTIFICATE_FILE, 0);
    descriptor_close(&folder);
    rmdir(path);
}

/* A folder cannot be renamed over one that has files, so of callers that race, the first wins. */
static bool make_stored(const void *argument, struct error *error)
{
    const char *folder = argument;
    char *temporary = format_string("%s.XXXXXX", folder);
    bool made = mkdtemp(temporary) || error_system(error, "cannot make %s", folder);
    bool ok = made && fill_folder(temporary, error);
    bool placed = ok && rename(temporary, folder) == 0;
    if (ok && !placed && errno != ENOTEMPTY && errno != EEXIST)
        ok = error_system(error, "cannot make %s", folder);
    if (made && !placed)
        discard_folder(temporary);
    free(temporary);
    return ok;
}

static bool sync_folder(const char *path, struct error *error)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = (folder >= 0 && fsync(folder) == 0) || error_system(error, "cannot sync %s", path);
    descriptor_close(&folder);
    return ok;
}

static bool make_if_absent(const char *state_folder, const char *folder, struct error *error)
{
    struct stat status;
    if (lstat(folder, &status) == 0)
        return true;
    return folder_make(state_folder, error) && run_in_child(make_stored, folder, error) &&
           sync_folder(state_folder, error);
}

static bool open_stored(const char *folder, const char *name, int *descriptor, struct error *error)
{
    char *path = format_string("%s/%s", folder, name);
    /* Without O_NONBLOCK, a FIFO in the file's place would hang the start. */
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    struct stat status = {0};
    bool ok =
        (*descriptor >= 0 && fstat(*descriptor, &status) == 0) || error_system(error, "%s", name);
    free(path);
    return ok && (S_ISREG(status.st_mode) || error_set(error, "%s is not a regular file", name));
}

static bool check_stored(const void *files, struct error *error)
{
    struct authority *authority = authority_load(files, error);
    bool ok = authority != NULL;
    authority_free(authority);
    return ok;
}

bool authority_files_open(const char *state_folder, struct authority_files *files,
                          struct error *error)
{
    *files = (struct authority_files){-1, -1};
    char *folder = format_string("%s/ca", state_folder);
    bool ok = make_if_absent(state_folder, folder, error);
    if (ok && !(open_stored(folder, KEY_FILE, &files->key, error) &&
                open_stored(folder, CERTIFICATE_FILE, &files->certificate, error) &&
                run_in_child(check_stored, files, error))) {
        authority_files_close(files);
        ok = error_set(error,
                       "cannot use the CA in %s: %s; to start again with a new CA, which clients "
                       "must then trust, move that folder away",
                       folder, error->message);
    }
    free(folder);
    return ok;
}

static bool write_and_seal(int descriptor, const struct buffer *contents, struct error *error)
{
    int seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
    if (!descriptor_write_all(descriptor, buffer_slice(contents), error))
        return error_wrap(error, "the CA in memory");
    return (fcntl(descriptor, F_ADD_SEALS, seals) == 0 && lseek(descriptor, 0, SEEK_SET) == 0) ||
           error_system(error, "cannot seal the CA in memory");
}

static bool fill_ephemeral(const void *argument, struct error *error)
{
    const struct authority_files *files = argument;
    struct buffer key = {0};
    struct buffer certificate = {0};
    bool ok = generate(&key, &certificate, error) && write_and_seal(files->key, &key, error) &&
              write_and_seal(files->certificate, &certificate, error);
    buffer_free(&certificate);
    buffer_free(&key);
    return ok;
}

bool authority_files_make_ephemeral(struct authority_files *files, struct error *error)
{
    files->key = memfd_create("keyhole-ca-key", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    files->certificate = memfd_create("keyhole-ca-certificate", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool ok = files->key >= 0 && files->certificate >= 0
                  ? run_in_child(fill_ephemeral, files, error)
                  : error_system(error, "cannot make a file in memory");
    if (!ok)
        authority_files_close(files);
    return ok;
}

void authority_files_close(struct authority_files *files)
{
    descriptor_close(&files->key);
    descriptor_close(&files->certificate);
}

/* Encoded anew, so that nothing else in the file can reach a client. */
bool authority_files_read_certificate(const struct authority_files *files, struct buffer *pem,
                                      struct error *error)
{
    X509 *certificate = format_read_certificate(files->certificate, error);
    bool ok = certificate && format_write_pem(certificate, pem, error);
    X509_free(certificate);
    return ok;
}
