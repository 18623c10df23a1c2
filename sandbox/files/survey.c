#include "sandbox/files/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/files/exposure.h"
#include "sandbox/files/path.h"
#include "sandbox/files/walk.h"

enum {
    /* Each takes a descriptor and a mount. */
    COVER_LIMIT = 512,
};

struct watched_file {
    char *path; /* canonical */
    struct stat status;
    const struct secret *secret; /* or null, for a file of keyhole's own */
};

struct survey {
    struct view *view;
    struct words *own_files; /* gets their other names; null once the view is in use */
    struct watched_file *watched;
    size_t watched_count;
    size_t cover_count;
    bool has_aliases;        /* of a watched file: only then is every file's status worth reading */
    bool has_secret_aliases; /* and only then is every folder worth walking */
};

static void expect_aliases(struct survey *survey, const struct watched_file *file)
{
    survey->has_aliases = true;
    survey->has_secret_aliases |= file->secret != NULL;
}

static void watch(struct survey *survey, const char *path, const struct secret *secret)
{
    struct watched_file file = {.secret = secret};
    if (stat(path, &file.status) < 0 || !S_ISREG(file.status.st_mode))
        return;
    file.path = realpath(path, NULL);
    if (!file.path)
        file.path = copy_string(path); /* It has no name left, as a deleted binary has none. */
    survey->watched = resize_array(survey->watched, survey->watched_count + 1, sizeof file);
    survey->watched[survey->watched_count++] = file;
    if (file.status.st_nlink > 1)
        expect_aliases(survey, &file);
}

static bool shows(const struct view_entry *entry, const char *path)
{
    return entry->origin != ORIGIN_KEYHOLE && S_ISDIR(entry->status.st_mode) &&
           path_is_within(path, entry->source);
}

static bool is_shown(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->count; i++) {
        if (shows(&view->entries[i], path))
            return true;
    }
    return false;
}

/* With a device, which cannot be opened on a mount of ours. */
static bool cover_at(struct survey *survey, const char *target, struct error *error)
{
    if (view_has_target(survey->view, target))
        return true;
    if (++survey->cover_count > COVER_LIMIT)
        return error_set(error,
                         "what is shared holds more than %d sockets and FIFOs, such as %s; "
                         "remove the stale ones",
                         COVER_LIMIT, target);
    return view_add_from_host(survey->view, ENTRY_READ_ONLY, ORIGIN_KEYHOLE, "/dev/null", target,
                              error) != NULL;
}

static bool cover(struct survey *survey, const char *path, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < survey->view->count; i++) {
        const struct view_entry *entry = &survey->view->entries[i];
        if (!shows(entry, path) || view_entry_is_chosen(entry))
            continue;
        ok = cover_at(survey, PATH("%s%s", entry->target, path + strlen(entry->source)), error);
    }
    return ok;
}

static bool judge(struct survey *survey, const char *path, const struct stat *status,
                  struct error *error)
{
    if (S_ISSOCK(status->st_mode) || S_ISFIFO(status->st_mode))
        return !survey->own_files || cover(survey, path, error);
    for (size_t i = 0; i < survey->watched_count; i++) {
        const struct watched_file *file = &survey->watched[i];
        if (same_file(&file->status, status) && file->secret)
            return error_set(error,
                             "the sandbox would see the file of the secret %.*s under a second "
                             "name (%s); remove that name",
                             SLICE_PRINT(file->secret->name), path);
        if (same_file(&file->status, status) && !survey->own_files)
            return exposure_check_unwritable(survey->view, file->path, path, error);
        if (same_file(&file->status, status))
            WORDS_ADD(survey->own_files, path);
    }
    return true;
}

static enum walk_answer visit(void *context, const struct walk_item *item, struct error *error)
{
    struct survey *survey = context;
    if (item->type == DT_DIR || item->type == DT_LNK ||
        (item->type == DT_REG && !survey->has_aliases))
        return WALK_ON;
    struct stat status;
    bool ok = fstatat(item->folder, item->name, &status, AT_SYMLINK_NOFOLLOW) == 0
                  ? judge(survey, item->path, &status, error)
                  : errno == ENOENT || error_system(error, "%s", item->path);
    return ok ? WALK_ON : WALK_FAILED;
}

/* By inode, since `folder` may be a second name. */
static bool holds(const struct stat *folder, const char *path)
{
    SCOPED_STRING copy = copy_string(path);
    bool found = false;
    for (char *slash; !found && (slash = strrchr(copy, '/'));) {
        *slash = '\0';
        struct stat status;
        found = stat(*copy ? copy : "/", &status) == 0 && same_file(folder, &status);
    }
    return found;
}

/* A file may be named by way of a bind mount, whose origin is shown. */
static void note_mount_on_the_way(struct survey *survey, const char *point)
{
    for (size_t i = 0; strcmp(point, "/") != 0 && i < survey->watched_count; i++)
        survey->has_aliases |= path_is_within(survey->watched[i].path, point);
}

static void note_shown_mount(struct survey *survey, const struct stat *folder)
{
    for (size_t i = 0; i < survey->watched_count; i++) {
        const struct watched_file *file = &survey->watched[i];
        survey->has_aliases |= file->status.st_dev == folder->st_dev;
        if (holds(folder, file->path))
            expect_aliases(survey, file);
    }
}

/* A folder's listing gives the type of what lies under a mount, not of what is mounted. */
static bool survey_mounts(struct survey *survey, struct error *error)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return error_system(error, "/proc/self/mounts");
    bool ok = true;
    for (const struct mntent *mount; ok && (mount = getmntent(mounts));) {
        note_mount_on_the_way(survey, mount->mnt_dir);
        struct stat status;
        if (!is_shown(survey->view, mount->mnt_dir) || lstat(mount->mnt_dir, &status) < 0)
            continue;
        ok = judge(survey, mount->mnt_dir, &status, error);
        if (S_ISDIR(status.st_mode))
            note_shown_mount(survey, &status);
    }
    endmntent(mounts);
    return ok;
}

static bool survey_bound_sockets(struct survey *survey, struct error *error)
{
    FILE *list = fopen("/proc/net/unix", "re");
    if (!list)
        return error_system(error, "/proc/net/unix");
    SCOPED_STRING line = NULL;
    size_t size = 0;
    bool ok = true;
    while (ok && getline(&line, &size, list) > 0) {
        line[strcspn(line, "\n")] = '\0';
        const char *name = strstr(line, " /");
        SCOPED_STRING path = name ? realpath(name + 1, NULL) : NULL;
        struct stat status;
        if (path && is_shown(survey->view, path) && lstat(path, &status) == 0)
            ok = judge(survey, path, &status, error);
    }
    (void)fclose(list);
    return ok;
}

static bool needs_walk(const struct survey *survey, const struct view_entry *entry)
{
    if (entry->origin == ORIGIN_KEYHOLE || entry->origin == ORIGIN_OBJECTS ||
        !S_ISDIR(entry->status.st_mode))
        return false;
    return view_entry_is_chosen(entry) ? survey->has_aliases : survey->has_secret_aliases;
}

/* Over a copy of the entries, since what is found adds to them and changes their order. */
static bool survey_folders(struct survey *survey, struct error *error)
{
    size_t count = survey->view->count;
    struct view_entry *entries = resize_array(NULL, count, sizeof *entries);
    memcpy(entries, survey->view->entries, count * sizeof *entries);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        if (!needs_walk(survey, &entries[i]))
            continue;
        /* Not the entry's descriptor, which may be an overlay's by now. */
        SCOPED_DESCRIPTOR folder = open(entries[i].source, O_PATH | O_CLOEXEC);
        ok = walk(folder, entries[i].source, visit, survey, error);
    }
    free(entries);
    return ok;
}

static void watch_secrets(struct survey *survey, const struct policy *policy)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        const char *files[2];
        for (size_t j = secret_list_files(&policy->secrets[i], files); j-- > 0;)
            watch(survey, files[j], &policy->secrets[i]);
    }
}

/* It may be named by way of a bind mount, or be shared by itself under another name. */
static void note_shared_file(struct survey *survey, const struct watched_file *file)
{
    SCOPED_STRING target = file->secret ? NULL : view_writable_target(survey->view, file->path);
    if (target)
        WORDS_ADD(survey->own_files, target);
}

static void survey_free(struct survey *survey)
{
    for (size_t i = 0; i < survey->watched_count; i++)
        free(survey->watched[i].path);
    free(survey->watched);
}

bool survey_view(struct view *view, const struct policy *policy, struct words *own_files,
                 struct error *error)
{
    struct survey survey = {.view = view, .own_files = own_files};
    watch_secrets(&survey, policy);
    for (size_t i = 0; i < own_files->count; i++)
        watch(&survey, own_files->items[i], NULL);
    for (size_t i = 0; i < survey.watched_count; i++)
        note_shared_file(&survey, &survey.watched[i]);
    bool ok = survey_mounts(&survey, error) && survey_bound_sockets(&survey, error) &&
              survey_folders(&survey, error);
    view_sort(view);
    survey_free(&survey);
    return ok;
}

bool survey_again(struct view *view, const struct policy *policy, struct error *error)
{
    struct survey survey = {.view = view};
    watch_secrets(&survey, policy);
    if (policy->ca_file)
        watch(&survey, policy->ca_file, NULL);
    bool ok =
        survey_mounts(&survey, error) && (!survey.has_aliases || survey_folders(&survey, error));
    survey_free(&survey);
    return ok;
}
