/*
 * Decides which of the user's files may be read for a sandbox. They are often links into a dotfiles
 * repository, and an agent that has worked there could have added a link to a key.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/agents/transfer.h"
#include "config/policy.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/git/repository.h"
#include "sandbox/workspace/keys/mask.h"
#include "sandbox/workspace/storage.h"

static bool was_given_to_sandbox(const struct transfer *transfer, const char *link)
{
    SCOPED_STRING folder = copy_string(link);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (storage_exists(transfer->options->state_folder, folder))
            return true;
    }
    return view_find_replacer(transfer->view, link) != NULL;
}

static bool is_in_agents_folder(const char *home, const char *path)
{
    for (size_t i = 0; i < agent_count; i++) {
        const char *moved = getenv(agents[i].variable);
        if (path_is_within(path, PATH("%s/%s", home, agents[i].folder)) ||
            (moved && moved[0] == '/' &&
             path_is_within(path, PATH("%s%s", moved, agents[i].under_variable))))
            return true;
    }
    return path_is_within(path, PATH("%s/.agents", home));
}

/* A skill that was cloned into the agent's folder has its author's links. */
static bool is_in_clone(const char *home, const char *folder)
{
    SCOPED_STRING top = repository_find_top(folder);
    SCOPED_STRING above = top ? path_parent(top) : NULL;
    return above && is_in_agents_folder(home, above);
}

/* No sandbox gets the home or a folder above it, or can write where the user cannot. */
static bool is_users_link(const struct transfer *transfer, const char *link)
{
    const char *home = transfer->view->home;
    SCOPED_STRING folder = path_parent(link);
    struct stat status;
    bool is_foreign =
        stat(folder, &status) == 0 && status.st_uid != getuid() && access(folder, W_OK) < 0;
    return is_foreign || path_is_within(home, folder) ||
           (is_in_agents_folder(home, link) && !is_in_clone(home, folder) &&
            !was_given_to_sandbox(transfer, link));
}

/* Whoever could make the link could read its repository, or else its folder. */
static bool stays_near(const struct transfer *transfer, const char *link, const char *end)
{
    const char *home = transfer->view->home;
    SCOPED_STRING folder = path_parent(link);
    SCOPED_STRING top = repository_find_top(folder);
    return path_is_within(end, top && !path_is_within(home, top) ? top : folder) ||
           path_is_within(end, PATH("%s/" SHARED_SKILLS, home));
}

static bool is_secrets_file(const struct policy *policy, const struct stat *status)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        const char *files[2];
        struct stat secret;
        for (size_t j = secret_list_files(&policy->secrets[i], files); j-- > 0;) {
            if (stat(files[j], &secret) == 0 && same_file(&secret, status))
                return true;
        }
    }
    return false;
}

static bool is_off_limits(const struct transfer *transfer, const char *end)
{
    const struct settings_options *options = transfer->options;
    const struct view_entry *entry = options->hides_files ? view_find(transfer->view, end) : NULL;
    return is_key_file_name(end) || strstr(PATH("%s/", end), "/.git/") ||
           path_is_within(transfer->view->home, end) || path_is_within(end, "/proc") ||
           path_is_within(end, options->state_folder) || (entry && view_entry_is_chosen(entry));
}

/*
 * Whether a step was surely no link. It is told from the trace, since a running sandbox could have
 * swapped the link for a file by now.
 */
static bool is_plain_step(const struct words *steps, size_t index)
{
    if (index + 1 == steps->count)
        return true;
    SCOPED_STRING next_folder = path_parent(steps->items[index + 1]);
    return strcmp(next_folder, steps->items[index]) == 0;
}

int host_file_open(struct transfer *transfer, const char *path, struct stat *status)
{
    SCOPED(words_free) struct words steps = {0};
    struct error ignored;
    if (stat(path, status) < 0 || !(S_ISREG(status->st_mode) || S_ISDIR(status->st_mode)) ||
        is_key_file_name(path) || !path_trace(path, &steps, &ignored) ||
        is_off_limits(transfer, path_end(&steps)) ||
        is_secrets_file(transfer->options->policy, status))
        return -1;
    for (size_t i = 0; i < steps.count; i++) {
        const char *step = steps.items[i];
        if (!is_plain_step(&steps, i) && !is_users_link(transfer, step) &&
            !stays_near(transfer, step, path_end(&steps))) {
            transfer_warn(transfer,
                          "%s is not copied to the sandbox: the link %s leads out of its "
                          "repository or folder, and someone else could have made it",
                          path, step);
            return -1;
        }
    }
    /* A running sandbox can change a link meanwhile, so this must be the file that was judged. */
    struct stat opened;
    SCOPED_DESCRIPTOR root = open("/", O_PATH | O_CLOEXEC);
    int file = path_open(root, path_end(&steps), O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (file >= 0 && (fstat(file, &opened) < 0 || !same_file(&opened, status)))
        descriptor_close(&file);
    return file;
}

void host_file_read(struct transfer *transfer, const char *path, struct buffer *contents)
{
    struct stat status;
    struct error error;
    SCOPED_DESCRIPTOR file = host_file_open(transfer, path, &status);
    if (file >= 0 && !descriptor_read_all(file, SETTINGS_FILE_LIMIT, contents, &error)) {
        transfer_warn(transfer, "%s is not copied to the sandbox: %s", path, error.message);
        buffer_clear(contents);
    }
}
