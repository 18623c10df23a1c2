#include "sandbox/files/exposure.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "sandbox/files/path.h"

/* The sandbox has its own of each, and cannot work or hold with the host's. */
static const struct {
    const char *path;
    bool with_contents;
} reserved[] = {
    {"/proc", true}, {"/sys", true}, {"/dev", false}, {"/etc", false}, {"/run", false},
};

static bool refuse_to(const char *verb, const struct view_entry *entry, const char *what,
                      const char *path, struct error *error)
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
    } else if (entry->origin == ORIGIN_PROGRAMS) {
        through = "the programs in";
    } else if (entry->origin == ORIGIN_REPOSITORY) {
        through = "the repository";
    }
    return error_set(error, "the sandbox would %s %s (%s) through %s %s; %s", verb, what, path,
                     through, entry->source, fix);
}

/* What does not exist yet is judged by where it would appear. */
static bool check_hidden(const struct view *view, const char *what, const char *path,
                         struct error *error)
{
    SCOPED(words_free) struct words steps = {0};
    if (!path_trace(path, &steps, error))
        return false;
    const struct view_entry *entry = view_find(view, path_end(&steps));
    return !entry || refuse_to("see", entry, what, path_end(&steps), error);
}

bool exposure_check_unwritable(const struct view *view, const char *what, const char *path,
                               struct error *error)
{
    SCOPED(words_free) struct words steps = {0};
    bool ok = path_trace(path, &steps, error);
    const struct view_entry *entry = ok ? view_find_writer(view, path_end(&steps)) : NULL;
    for (size_t i = 0; ok && !entry && i < steps.count; i++)
        entry = view_find_replacer(view, steps.items[i]);
    return ok && (!entry || refuse_to("be able to replace", entry, what, path, error));
}

/* The length of the first part of `path`, from `start` on, that is a link; or 0. */
static size_t next_link(const char *path, size_t start)
{
    SCOPED_STRING partial = copy_string(path);
    size_t found = 0;
    for (size_t end = start + 1; !found && end <= strlen(path); end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        partial[end] = '\0';
        found = path_is_link(partial) ? end : 0;
        partial[end] = path[end];
    }
    return found;
}

/* A link that an earlier run could have planted would choose what this run shares or sends. */
static bool check_steps(const struct view *view, const struct words *steps, struct error *error)
{
    for (size_t i = 0; i < steps->count; i++) {
        if (path_is_link(steps->items[i]) && view_find_replacer(view, steps->items[i]))
            return error_set(error,
                             "%s is a symbolic link that the sandbox can change; "
                             "name the path that it should lead to",
                             steps->items[i]);
    }
    return true;
}

bool exposure_check_links(const struct view *view, const char *path, struct error *error)
{
    SCOPED(words_free) struct words steps = {0};
    return path_trace(path, &steps, error) && check_steps(view, &steps, error);
}

/* A link that was there when the share was opened, and has gone since, shows as another end. */
static bool check_share(const struct view *view, const struct share *share, struct error *error)
{
    SCOPED(words_free) struct words steps = {0};
    bool ok = path_trace(share->path, &steps, error) && check_steps(view, &steps, error);
    for (size_t i = 0; ok && i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (entry->share == share &&
            (strcmp(entry->source, path_end(&steps)) != 0 || path_is_link(entry->source)))
            ok = error_set(error, "%s changed while the sandbox was being made", share->path);
    }
    return ok;
}

/* Mount points under the home are made in the sandbox's own, where a link would divert them. */
static bool check_mount_point(const struct view *view, const struct view_entry *entry,
                              struct error *error)
{
    const struct view_entry *home = view_find_home(view);
    if (!path_is_within(entry->target, home->target))
        return true;
    SCOPED_STRING point = format_string("%s%s", home->source, entry->target + strlen(home->target));
    size_t end = next_link(point, strlen(home->source));
    bool ok = !end || error_set(error,
                                "the sandbox's home has a symbolic link in the way of %s; "
                                "remove %.*s",
                                entry->target, (int)end, point);
    return ok;
}

static bool check_chosen(const struct view_entry *entry, const char *state_folder,
                         struct error *error)
{
    if (!S_ISDIR(entry->status.st_mode) && !S_ISREG(entry->status.st_mode))
        return error_set(error, "cannot share %s: it is neither a folder nor a regular file",
                         entry->source);
    if (path_is_within(entry->source, state_folder))
        return refuse_to("see", entry, "a part of the state folder", state_folder, error);
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (reserved[i].with_contents ? path_is_within(entry->source, reserved[i].path)
                                      : strcmp(entry->source, reserved[i].path) == 0)
            return refuse_to("see", entry, "a folder of the host's system", reserved[i].path,
                             error);
    }
    return true;
}

bool exposure_check_mount_points(const struct view *view, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (view_entry_is_chosen(entry) || entry->origin == ORIGIN_PROGRAMS ||
            entry->kind == ENTRY_SCRATCH)
            ok = check_mount_point(view, entry, error);
    }
    return ok;
}

/* The file is opened anew for each refresh, so its path must stay out of reach as well. */
static bool check_secret_file(const struct view *view, const struct secret *secret,
                              const char *file, struct error *error)
{
    SCOPED_STRING what = format_string("the file of the secret %.*s", SLICE_PRINT(secret->name));
    return check_hidden(view, what, file, error) && exposure_check_links(view, file, error) &&
           exposure_check_unwritable(view, what, file, error);
}

/* An argument that is a path may be the script that an interpreter runs. */
static bool check_secret_helper(const struct view *view, const struct secret *secret,
                                struct error *error)
{
    SCOPED_STRING what = format_string("the helper of the secret %.*s", SLICE_PRINT(secret->name));
    bool ok = true;
    for (const char *const *word = secret->command; ok && word && *word; word++)
        ok = (*word)[0] != '/' || exposure_check_unwritable(view, what, *word, error);
    return ok;
}

/* Each signer connects anew. Without a socket the secret fails to load, which says more. */
static bool check_secret_agent(const struct view *view, const struct secret *secret,
                               struct error *error)
{
    const char *path = getenv("SSH_AUTH_SOCK");
    if (secret->source != SOURCE_AGENT || !path || !path[0])
        return true;
    if (path[0] != '/')
        return error_set(error, "SSH_AUTH_SOCK is a relative path; make it absolute");
    SCOPED_STRING what = format_string("the ssh-agent of the secret %s", secret->name.data);
    return check_hidden(view, what, path, error) &&
           exposure_check_unwritable(view, what, path, error);
}

static bool check_secret(const struct view *view, const struct secret *secret, struct error *error)
{
    const char *files[2];
    bool ok = check_secret_helper(view, secret, error) && check_secret_agent(view, secret, error);
    for (size_t i = secret_list_files(secret, files); ok && i-- > 0;)
        ok = check_secret_file(view, secret, files[i], error);
    return ok;
}

bool exposure_check_secrets(const struct view *view, const struct policy *policy,
                            struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < policy->secret_count; i++)
        ok = check_secret(view, &policy->secrets[i], error);
    return ok;
}

bool exposure_check(const struct view *view, const struct view_options *options,
                    const struct policy *policy, struct error *error)
{
    bool ok = check_hidden(view, "the whole file system", "/", error) &&
              check_hidden(view, "your whole home", options->home, error) &&
              check_hidden(view, "the state folder", options->state_folder, error) &&
              check_hidden(view, "the control sockets", options->control_folder, error) &&
              exposure_check_secrets(view, policy, error);
    for (size_t i = 0; ok && i < options->share_count; i++)
        ok = check_share(view, &options->shares[i], error);
    for (size_t i = 0; ok && i < view->count; i++) {
        if (view_entry_is_chosen(&view->entries[i]))
            ok = check_chosen(&view->entries[i], options->state_folder, error);
    }
    return ok;
}
