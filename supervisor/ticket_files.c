#include "supervisor/ticket_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/confine.h"
#include "lib/base/file.h"
#include "lib/base/forked.h"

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

bool ticket_files_read_keys(const char *path, struct ticket_keys *keys, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    return file_read_regular(path, KEY_FILE_LIMIT, &text, error) &&
           (ticket_keys_parse(buffer_slice(&text), keys, error) || error_wrap(error, "%s", path));
}

bool ticket_files_read_list(const char *path, struct buffer *text, struct error *error)
{
    if (ticket_file_is_absent(path))
        return error_set(error,
                         "%s: the list of revocations is missing; restore it, or start an empty "
                         "one with `keyhole ticket revoke --create --revocations FILE`",
                         path);
    return file_read_regular(path, REVOCATIONS_SIZE_LIMIT, text, error);
}

static bool read_pair(const char *path, struct ticket_secret_key *secret, struct ticket_key *key,
                      struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    return file_read_regular(path, KEY_FILE_LIMIT, &text, error) &&
           (ticket_secret_key_parse(buffer_slice(&text), secret, key) ||
            error_set(error, "%s: it is damaged or from a newer keyhole", path));
}

bool ticket_files_read_secret_key(const char *state, struct ticket_secret_key *secret,
                                  struct error *error)
{
    struct path secret_path = path_format("%s/" TICKET_SECRET_KEY_FILE, state);
    struct path public_path = path_format("%s/" TICKET_KEY_FILE, state);
    struct ticket_key key;
    struct ticket_keys published = {0};
    if (ticket_file_is_absent(secret_path.text))
        return error_set(error, "%s has only the public key; issue tickets where %s is", state,
                         TICKET_SECRET_KEY_FILE);
    if (!read_pair(secret_path.text, secret, &key, error) ||
        !ticket_files_read_keys(public_path.text, &published, error))
        return false;
    return ticket_keys_have(&published, &key) ||
           error_set(error, "%s does not belong to %s; remove it, and it is made anew",
                     public_path.text, secret_path.text);
}

/* The public key comes last, so its being there says that the rest was made. */
static bool make_files(const char *state, const char *public_path, struct error *error)
{
    struct path secret_path = path_format("%s/" TICKET_SECRET_KEY_FILE, state);
    struct path list_path = path_format("%s/" REVOCATIONS_FILE, state);
    SCOPED(buffer_free) struct buffer text = {0};
    if (ticket_file_is_absent(secret_path.text)) {
        if (ticket_file_is_absent(list_path.text) &&
            !file_replace(list_path.text, SLICE(REVOCATIONS_EMPTY), 0644, error))
            return false;
        ticket_secret_key_write_new(&text);
        if (!file_replace(secret_path.text, buffer_slice(&text), 0600, error))
            return false;
        buffer_clear(&text);
    }
    struct ticket_secret_key secret;
    struct ticket_key key;
    bool is_read = read_pair(secret_path.text, &secret, &key, error);
    sodium_memzero(&secret, sizeof secret);
    if (!is_read)
        return false;
    ticket_key_write(&key, &text);
    return file_replace(public_path, buffer_slice(&text), 0644, error);
}

static bool make_in_child(const void *state, struct error *error)
{
    struct path public_path = path_format("%s/" TICKET_KEY_FILE, (const char *)state);
    return confine_memory(error) && ticket_files_lock(state, error) >= 0 &&
           (!ticket_file_is_absent(public_path.text) || make_files(state, public_path.text, error));
}

bool ticket_files_make(const char *state, struct error *error)
{
    return !ticket_file_is_absent(PATH("%s/" TICKET_KEY_FILE, state)) ||
           run_in_child(make_in_child, state, error) ||
           error_wrap(error, "cannot make the keys for tickets");
}
