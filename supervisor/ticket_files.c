#include "supervisor/ticket_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/confine.h"
#include "lib/base/file.h"

enum {
    KEY_FILE_LIMIT = 64 * 1024,
};

bool ticket_file_is_absent(const char *path)
{
    struct stat status;
    return lstat(path, &status) < 0 && errno == ENOENT;
}

int ticket_files_lock(const char *folder, struct error *error)
{
    int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0 && TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) == 0)
        return lock;
    error_format_system(error, "cannot lock %s", folder);
    descriptor_close(&lock);
    return -1;
}

/* A pipe would block the supervisor, and have nothing for the next reload. */
static bool read_regular(const char *path, size_t limit, struct buffer *text, struct error *error)
{
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    bool ok = (file >= 0 && fstat(file, &status) == 0) || error_system(error, "cannot open");
    ok = ok && (S_ISREG(status.st_mode) || error_set(error, "it is not a regular file"));
    ok = ok && descriptor_read_all(file, limit, text, error);
    descriptor_close(&file);
    return ok;
}

bool ticket_files_read_keys(const char *path, struct ticket_keys *keys, struct error *error)
{
    struct buffer text = {0};
    bool ok = read_regular(path, KEY_FILE_LIMIT, &text, error) &&
              ticket_keys_parse(buffer_slice(&text), keys, error);
    buffer_free(&text);
    return ok || error_wrap(error, "%s", path);
}

bool ticket_files_read_list(const char *path, struct buffer *text, struct error *error)
{
    if (ticket_file_is_absent(path))
        return error_set(error,
                         "%s: the list of revocations is missing; restore it, or start an empty "
                         "one with `keyhole ticket revoke --create --revocations FILE`",
                         path);
    return read_regular(path, REVOCATIONS_SIZE_LIMIT, text, error) || error_wrap(error, "%s", path);
}

static bool read_pair(const char *path, struct ticket_secret_key *secret, struct ticket_key *key,
                      struct error *error)
{
    struct buffer text = {0};
    bool ok = read_regular(path, KEY_FILE_LIMIT, &text, error) &&
              (ticket_secret_key_parse(buffer_slice(&text), secret, key) ||
               error_set(error, "it is damaged or from a newer keyhole"));
    buffer_free(&text);
    return ok || error_wrap(error, "%s", path);
}

bool ticket_files_read_secret_key(const char *state, struct ticket_secret_key *secret,
                                  struct error *error)
{
    char *secret_path = format_string("%s/" TICKET_SECRET_KEY_FILE, state);
    char *public_path = format_string("%s/" TICKET_KEY_FILE, state);
    struct ticket_key key;
    struct ticket_keys published = {0};
    bool ok = !ticket_file_is_absent(secret_path) ||
              error_set(error, "%s has only the public key; issue tickets where %s is", state,
                        TICKET_SECRET_KEY_FILE);
    ok = ok && read_pair(secret_path, secret, &key, error) &&
         ticket_files_read_keys(public_path, &published, error);
    if (ok && !ticket_keys_have(&published, &key))
        ok = error_set(error, "%s does not belong to %s; remove it, and it is made anew",
                       public_path, secret_path);
    free(public_path);
    free(secret_path);
    return ok;
}

/* The public key comes last, so its being there says that the rest was made. */
static bool make_files(const char *state, const char *public_path, struct error *error)
{
    char *secret_path = format_string("%s/" TICKET_SECRET_KEY_FILE, state);
    char *list_path = format_string("%s/" REVOCATIONS_FILE, state);
    struct buffer text = {0};
    bool ok = true;
    if (ticket_file_is_absent(secret_path)) {
        ticket_secret_key_write_new(&text);
        ok = (!ticket_file_is_absent(list_path) ||
              file_replace(list_path, SLICE(REVOCATIONS_EMPTY), 0644, error)) &&
             file_replace(secret_path, buffer_slice(&text), 0600, error);
        buffer_clear(&text);
    }
    struct ticket_secret_key secret;
    struct ticket_key key;
    ok = ok && read_pair(secret_path, &secret, &key, error);
    sodium_memzero(&secret, sizeof secret);
    if (ok)
        ticket_key_write(&key, &text);
    ok = ok && file_replace(public_path, buffer_slice(&text), 0644, error);
    buffer_free(&text);
    free(list_path);
    free(secret_path);
    return ok;
}

static _Noreturn void run_child(const char *state, const char *public_path, int complaints)
{
    struct error error;
    if (confine_memory(&error) && ticket_files_lock(state, &error) >= 0 &&
        (!ticket_file_is_absent(public_path) || make_files(state, public_path, &error)))
        _exit(EXIT_SUCCESS);
    (void)!write(complaints, error.message, strlen(error.message));
    _exit(EXIT_FAILURE);
}

static bool make_in_child(const char *state, const char *public_path, struct error *error)
{
    int complaints[2] = {-1, -1};
    pid_t child = pipe2(complaints, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0)
        run_child(state, public_path, complaints[1]);
    int status = 0;
    bool ok = (child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child) ||
              error_system(error, "cannot run a process");
    descriptor_close(&complaints[1]);

    struct buffer text = {0};
    ok = ok && descriptor_read_all(complaints[0], sizeof error->message, &text, error);
    if (ok && status != 0)
        ok = error_set(error, "%s", buffer_length(&text) ? buffer_string(&text) : "interrupted");
    buffer_free(&text);
    descriptor_close(&complaints[0]);
    return ok;
}

bool ticket_files_make(const char *state, struct error *error)
{
    char *public_path = format_string("%s/" TICKET_KEY_FILE, state);
    bool ok = !ticket_file_is_absent(public_path) || make_in_child(state, public_path, error) ||
              error_wrap(error, "cannot make the keys for tickets");
    free(public_path);
    return ok;
}
