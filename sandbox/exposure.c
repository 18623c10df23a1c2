#include "sandbox/exposure.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "sandbox/path.h"

/* The sandbox has its own of each, and cannot work or hold with the host's. */
static const struct {
    const char *path;
    bool with_contents;
} reserved[] = {
    {"/proc", true}, {"/sys", true}, {"/dev", false}, {"/etc", false}, {"/run", false},
};

static bool is_chosen(const struct view_entry *entry)
{
    return entry->origin == ORIGIN_WORKING_FOLDER || entry->origin == ORIGIN_SHARE;
}

static bool refuse(const struct view_entry *entry, const char *what, const char *path,
                   struct error *error)
{
    const char *through = "the system's";
    const char *fix = "move it elsewhere";
    if (entry->origin == ORIGIN_WORKING_FOLDER) {
        through = "the working folder";
        fix = "run from a folder that does not hold it";
    } else if (entry->origin == ORIGIN_SHARE) {
        through = "the share";
        fix = "share a narrower path";
    } else if (entry->origin == ORIGIN_HOME) {
        through = "its home";
    }
    return error_set(error, "the sandbox would see %s (%s) through %s %s; %s", what, path, through,
                     entry->source, fix);
}

/* What does not exist cannot be seen. */
static bool check_hidden(const struct view *view, const char *what, const char *path,
                         struct error *error)
{
    char *canonical = realpath(path, NULL);
    if (!canonical)
        return errno == ENOENT || error_system(error, "%s (%s)", what, path);
    const struct view_entry *entry = view_find(view, canonical);
    bool ok = !entry || refuse(entry, what, canonical, error);
    free(canonical);
    return ok;
}

static bool is_link(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

static bool is_in_writable_folder(const struct view *view, const char *path)
{
    char *copy = copy_string(path);
    char *folder = realpath(dirname(copy), NULL);
    const struct view_entry *entry = folder ? view_find(view, folder) : NULL;
    free(folder);
    free(copy);
    return entry && entry->kind == ENTRY_WRITABLE;
}

/* The length of the first part of `path`, from `start` on, that is a link; or 0. */
static size_t next_link(const char *path, size_t start)
{
    char *partial = copy_string(path);
    size_t found = 0;
    for (size_t end = start + 1; !found && end <= strlen(path); end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        partial[end] = '\0';
        found = is_link(partial) ? end : 0;
        partial[end] = path[end];
    }
    free(partial);
    return found;
}

/* A link that an earlier run could have planted would choose what this run shares or sends. */
static bool check_no_planted_link(const struct view *view, const char *path, struct error *error)
{
    bool ok = true;
    for (size_t end = 0; ok && (end = next_link(path, end));) {
        char *link = format_string("%.*s", (int)end, path);
        if (is_in_writable_folder(view, link))
            ok = error_set(error,
                           "%s is a symbolic link that the sandbox can change; "
                           "name the path that it should lead to",
                           link);
        free(link);
    }
    return ok;
}

/* Mount points under the home are made in the sandbox's own, where a link would divert them. */
static bool check_mount_point(const struct view_entry *home, const struct view_entry *entry,
                              struct error *error)
{
    if (!path_is_within(entry->target, home->target))
        return true;
    char *point = format_string("%s%s", home->source, entry->target + strlen(home->target));
    size_t end = next_link(point, strlen(home->source));
    bool ok = !end || error_set(error,
                                "the sandbox's home has a symbolic link in the way of %s; "
                                "remove %.*s",
                                entry->target, (int)end, point);
    free(point);
    return ok;
}

static bool check_chosen(const struct view *view, const struct view_entry *entry,
                         const char *state_folder, struct error *error)
{
    if (!S_ISDIR(entry->status.st_mode) && !S_ISREG(entry->status.st_mode))
        return error_set(error, "cannot share %s: it is neither a folder nor a regular file",
                         entry->source);
    if (path_is_within(entry->source, state_folder))
        return refuse(entry, "a part of the state folder", state_folder, error);
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (reserved[i].with_contents ? path_is_within(entry->source, reserved[i].path)
                                      : strcmp(entry->source, reserved[i].path) == 0)
            return refuse(entry, "a folder of the host's system", reserved[i].path, error);
    }
    for (size_t i = 0; i < view->count; i++) {
        if (view->entries[i].origin == ORIGIN_HOME)
            return check_mount_point(&view->entries[i], entry, error);
    }
    return true;
}

static bool check_secret(const struct view *view, const struct secret *secret, struct error *error)
{
    char *what = format_string("the file of the secret %.*s", SLICE_PRINT(secret->name));
    bool ok = check_hidden(view, what, secret->file, error) &&
              check_no_planted_link(view, secret->file, error);
    free(what);
    return ok;
}

bool exposure_check(const struct view *view, const struct view_options *options,
                    const struct policy *policy, struct error *error)
{
    bool ok = check_hidden(view, "the whole file system", "/", error) &&
              check_hidden(view, "your whole home", options->home, error) &&
              check_hidden(view, "the state folder", options->state_folder, error);
    for (size_t i = 0; ok && i < policy->secret_count; i++)
        ok = check_secret(view, &policy->secrets[i], error);
    for (size_t i = 0; ok && i < options->share_count; i++)
        ok = check_no_planted_link(view, options->shares[i].path, error);
    for (size_t i = 0; ok && i < view->count; i++) {
        if (is_chosen(&view->entries[i]))
            ok = check_chosen(view, &view->entries[i], options->state_folder, error);
    }
    return ok;
}
