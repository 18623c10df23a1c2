#include "sandbox/files/hint.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/encoding.h"
#include "sandbox/files/path.h"

struct hint {
    const struct view *view;
    struct words private; /* canonical paths that no share may hold */
    struct words shares;
};

static char *look_up(const char *command)
{
    if (strchr(command, '/'))
        return access(command, X_OK) == 0 ? copy_string(command) : NULL;
    for (struct slice rest = slice_of(getenv("PATH")), folder; slice_next(&rest, ':', &folder);) {
        struct path path = path_format("%.*s/%s", SLICE_PRINT(folder), command);
        struct stat status;
        if (stat(path.text, &status) == 0 && S_ISREG(status.st_mode) &&
            access(path.text, X_OK) == 0)
            return copy_string(path.text);
    }
    return NULL;
}

static bool may_share(const struct hint *hint, const char *folder)
{
    for (size_t i = 0; i < hint->private.count; i++) {
        if (path_is_within(hint->private.items[i], folder))
            return false;
    }
    return true;
}

static bool is_hidden(const struct hint *hint, const char *path)
{
    for (size_t i = 0; i < hint->view->count; i++) {
        const struct view_entry *entry = &hint->view->entries[i];
        if (entry->source && entry->origin != ORIGIN_HOME && path_is_within(path, entry->target))
            return false;
    }
    return !path_find_folder(&hint->shares, path);
}

/* A program in PREFIX/bin needs PREFIX/lib, if there is one. A link shows only with its folder. */
static void add_share_for(struct hint *hint, const char *step)
{
    SCOPED_STRING folder = path_parent(step);
    SCOPED_STRING prefix = path_parent(folder);
    if (strcmp(strrchr(folder, '/'), "/bin") == 0 && access(PATH("%s/lib", prefix), F_OK) == 0 &&
        may_share(hint, prefix))
        WORDS_ADD(&hint->shares, prefix);
    else if (may_share(hint, folder))
        WORDS_ADD(&hint->shares, folder);
    else if (!path_is_link(step))
        WORDS_ADD(&hint->shares, step);
}

static void add_shares(struct hint *hint, const char *program)
{
    SCOPED(words_free) struct words steps = {0};
    struct error ignored;
    bool ok = path_trace(program, &steps, &ignored);
    for (size_t i = 0; ok && i < steps.count; i++) {
        const char *step = steps.items[i];
        if ((i + 1 == steps.count || path_is_link(step)) && is_hidden(hint, step))
            add_share_for(hint, step);
    }
}

static char *format_flags(const struct words *shares)
{
    SCOPED(buffer_free) struct buffer text = {0};
    for (size_t i = 0; i < shares->count; i++) {
        const char *path = shares->items[i];
        buffer_append(&text, slice_of(i ? " --share " : "--share "));
        if (!slice_is_alphanumeric(slice_of(path), "/._-"))
            encode_shell_word(&text, slice_of(path));
        else
            buffer_append(&text, slice_of(path));
    }
    return shares->count ? copy_string(buffer_string(&text)) : NULL;
}

char *hint_shares(const struct view *view, const struct policy *policy, const char *state_folder,
                  const char *command)
{
    struct hint hint = {.view = view};
    WORDS_ADD(&hint.private, view->home, state_folder, "/etc", "/run");
    for (size_t i = 0; i < policy->secret_count; i++) {
        const char *files[2];
        for (size_t j = secret_list_files(&policy->secrets[i], files); j-- > 0;) {
            SCOPED_STRING file = realpath(files[j], NULL);
            WORDS_ADD(&hint.private, file);
        }
    }
    SCOPED_STRING program = look_up(command);
    if (program)
        add_shares(&hint, program);
    char *flags = format_flags(&hint.shares);
    words_free(&hint.shares);
    words_free(&hint.private);
    return flags;
}
