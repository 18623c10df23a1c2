#include "config/state.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"

/* The seed file is this prefix, whose number is the format's version, and the seed in base64. */
#define SEED_PREFIX "keyhole-seed 1 "

enum {
    SEED_FILE_LIMIT = 4096,
};

/* The XDG Base Directory Specification has relative paths ignored. */
static const char *absolute_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] == '/' ? value : NULL;
}

char *home_folder(struct error *error)
{
    const char *home = absolute_variable("HOME");
    if (home)
        return copy_string(home);
    const struct passwd *account = getpwuid(geteuid());
    if (account && account->pw_dir[0] == '/')
        return copy_string(account->pw_dir);
    error_format(error, "cannot find your home folder; set HOME to an absolute path");
    return NULL;
}

static char *xdg_path(const char *variable, const char *under_home, const char *name,
                      struct error *error)
{
    const char *base = absolute_variable(variable);
    if (base)
        return format_string("%s/%s", base, name);
    SCOPED_STRING home = home_folder(error);
    return home ? format_string("%s/%s/%s", home, under_home, name) : NULL;
}

char *default_policy_path(struct error *error)
{
    return xdg_path("XDG_CONFIG_HOME", ".config", "keyhole/policy.yaml", error);
}

char *preset_folder_path(struct error *error)
{
    SCOPED_STRING policy = default_policy_path(error);
    return policy ? format_string("%.*s/presets", (int)(strrchr(policy, '/') - policy), policy)
                  : NULL;
}

static bool is_mounted_read_only(const char *path)
{
    struct statvfs mount;
    return statvfs(path, &mount) == 0 && (mount.f_flag & ST_RDONLY);
}

static bool check_private(const char *path, const char *what, const char *variable,
                          struct error *error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return error_system(error, "%s", path);
    /* As Kubernetes mounts a Secret, whose folder has mode 1777 although nobody can write to it. */
    if (status.st_uid == 0 && is_mounted_read_only(path))
        return true;
    if (status.st_uid != geteuid())
        return error_set(error, "the %s %s belongs to another user; set %s to one of your own",
                         what, path, variable);
    /* Its mode is not ours to change: the variable may name a folder that has other uses. */
    if (status.st_mode & (S_IWGRP | S_IWOTH))
        return error_set(error, "others can write to the %s %s; give it mode 0700", what, path);
    return true;
}

/* Makes the folder, and gives its canonical path. */
static char *private_folder(const char *path, const char *what, const char *variable,
                            struct error *error)
{
    if (!folder_make(path, error) || !check_private(path, what, variable, error))
        return NULL;
    char *resolved = realpath(path, NULL);
    if (!resolved)
        error_format_system(error, "%s", path);
    return resolved;
}

static char *state_path(struct error *error)
{
    const char *chosen = getenv("KEYHOLE_STATE_DIR");
    return chosen && *chosen ? copy_string(chosen)
                             : xdg_path("XDG_STATE_HOME", ".local/state", "keyhole", error);
}

char *state_folder(struct error *error)
{
    SCOPED_STRING path = state_path(error);
    return path ? private_folder(path, "state folder", "KEYHOLE_STATE_DIR", error) : NULL;
}

bool state_folder_find(char **path, struct error *error)
{
    SCOPED_STRING candidate = state_path(error);
    bool exists = candidate && access(candidate, F_OK) == 0;
    *path = exists ? state_folder(error) : NULL;
    return !exists || *path;
}

bool state_is_writable(const char *state)
{
    return access(state, W_OK) == 0;
}

char *control_folder_path(struct error *error)
{
    const char *chosen = getenv("KEYHOLE_RUNTIME_DIR");
    SCOPED_STRING parent =
        chosen && *chosen ? private_folder(chosen, "runtime folder", "KEYHOLE_RUNTIME_DIR", error)
                          : state_folder(error);
    return parent ? format_string("%s/control", parent) : NULL;
}

static bool is_missing(const char *path)
{
    return access(path, F_OK) < 0 && errno == ENOENT;
}

/* Of the callers that race here, the first to get the lock writes, and the others find its file. */
static bool make_seed(const char *state, const char *path, struct error *error)
{
    SCOPED_DESCRIPTOR lock = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) != 0)
        return error_system(error, "cannot lock %s", state);
    if (!is_missing(path))
        return true;

    uint8_t seed[POLICY_SEED_SIZE];
    randombytes_buf(seed, sizeof seed);
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_append(&text, SLICE(SEED_PREFIX));
    encode_base64(&text, slice_bytes(seed, sizeof seed));
    buffer_put_u8(&text, '\n');
    return file_replace(path, buffer_slice(&text), 0600, error);
}

static bool decode_seed(struct slice encoded, uint8_t seed[POLICY_SEED_SIZE])
{
    SCOPED(buffer_free) struct buffer bytes = {0};
    if (!decode_base64(&bytes, encoded) || buffer_length(&bytes) != POLICY_SEED_SIZE)
        return false;
    memcpy(seed, buffer_slice(&bytes).data, POLICY_SEED_SIZE);
    return true;
}

static bool parse_seed(struct slice text, uint8_t seed[POLICY_SEED_SIZE])
{
    return slice_starts_with(text, SLICE(SEED_PREFIX)) && slice_ends_with(text, SLICE("\n")) &&
           decode_seed(slice_drop(slice_take(text, text.length - 1), strlen(SEED_PREFIX)), seed);
}

bool seed_read(const char *path, uint8_t seed[POLICY_SEED_SIZE], struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    if (!file_read(path, SEED_FILE_LIMIT, &text, error))
        return error_wrap(error, "--seed");
    struct slice encoded = buffer_slice(&text);
    if (slice_starts_with(encoded, SLICE(SEED_PREFIX)))
        encoded = slice_drop(encoded, strlen(SEED_PREFIX));
    if (slice_ends_with(encoded, SLICE("\n")))
        encoded.length--;
    return decode_seed(encoded, seed) ||
           error_set(error, "--seed: %s is not a seed; make one with `openssl rand -base64 %d`",
                     path, POLICY_SEED_SIZE);
}

bool state_read_seed(const char *state, uint8_t seed[POLICY_SEED_SIZE], struct error *error)
{
    SCOPED_STRING path = format_string("%s/seed", state);
    SCOPED(buffer_free) struct buffer text = {0};
    if ((is_missing(path) && !make_seed(state, path, error)) ||
        !file_read(path, SEED_FILE_LIMIT, &text, error))
        return false;
    return parse_seed(buffer_slice(&text), seed) ||
           error_set(error,
                     "%s is damaged or from a newer keyhole; "
                     "removing it gives every secret a new placeholder",
                     path);
}
