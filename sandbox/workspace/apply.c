#include "sandbox/workspace/apply.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/git/import.h"
#include "sandbox/workspace/replace.h"

bool content_mask(const struct masker *masker, const char *path, struct content *content,
                  struct error *error)
{
    if (!S_ISREG(content->status.st_mode))
        return true;
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED(buffer_free) struct buffer masked = {0};
    enum mask_result result = descriptor_read_all(content->descriptor, KEY_FILE_LIMIT, &text, error)
                                  ? mask_file(masker, path, buffer_slice(&text), &masked)
                                  : MASK_HIDDEN;
    return result == MASK_HIDDEN
               ? error_set(error, "it holds a key that cannot be masked")
               : content_set_text(content, buffer_slice(result == MASK_REPLACED ? &masked : &text),
                                  error);
}

static bool unmask(const struct application *application, const char *path,
                   const struct content *real, struct content *content, struct error *error)
{
    if (!S_ISREG(real->status.st_mode) || !S_ISREG(content->status.st_mode))
        return error_set(error, "its keys would be lost; change it by hand");
    SCOPED(buffer_free) struct buffer original = {0};
    SCOPED(buffer_free) struct buffer edited = {0};
    SCOPED(buffer_free) struct buffer whole = {0};
    bool ok = descriptor_read_all(real->descriptor, KEY_FILE_LIMIT, &original, error) &&
              descriptor_read_all(content->descriptor, KEY_FILE_LIMIT, &edited, error) &&
              unmask_file(application->masker, path, buffer_slice(&original), buffer_slice(&edited),
                          &whole, error) &&
              content_set_text(content, buffer_slice(&whole), error);
    /* The command may not open the file to other users. */
    content->status.st_mode &= real->status.st_mode;
    return ok;
}

static struct side *source_of(const struct application *application, struct change *change)
{
    return application->is_backwards ? &change->after : &change->before;
}

static struct side *target_of(const struct application *application, struct change *change)
{
    return application->is_backwards ? &change->before : &change->after;
}

static bool keep_present(const struct application *application, struct change *change,
                         const struct content *present, struct error *error)
{
    struct change kept = *change;
    return side_save(application->changes, present, present->status.st_nlink == 1,
                     source_of(application, &kept), error) &&
           changes_put(application->changes, &kept, error);
}

/* `present` is the host's file as the change describes it: `real` itself, unless that has keys. */
static bool write_file(const struct application *application, struct change *change,
                       const struct content *real, const struct content *present,
                       struct error *error)
{
    SCOPED(content_close) struct content new = NO_CONTENT;
    SCOPED(content_close) struct content masked = NO_CONTENT;
    struct replacement replacement = {application->host, change->path, real, &new,
                                      .is_in_place = 0};
    if (change->kind == CHANGE_FILE)
        replacement.checkpoint = application->checkpoint;
    bool ok = side_open(application->changes, target_of(application, change), &new, error);
    if (ok && change->is_masked) {
        replacement.masked_old = present;
        replacement.masked_new = &masked;
        ok = unmask(application, change->path, real, &new, error);
        masked = (struct content){new.status, fcntl(new.descriptor, F_DUPFD_CLOEXEC, 0)};
        ok = ok && content_mask(application->masker, change->path, &masked, error);
    }
    return ok && (application->checkpoint || keep_present(application, change, present, error)) &&
           replace(&replacement, error);
}

/* As git does, since a ref to an object that a loss of power has emptied breaks the repository. */
static void flush(int host, const char *path)
{
    SCOPED_DESCRIPTOR file = path_open(host, path, O_RDONLY | O_NONBLOCK);
    fsync(file);
}

static void apply_file(const struct application *application, struct change *change)
{
    struct changes *changes = application->changes;
    SCOPED(content_close) struct content real = NO_CONTENT;
    SCOPED(content_close) struct content masked = NO_CONTENT;
    const struct content *present = change->is_masked ? &masked : &real;
    struct error error;
    bool ok = content_open(application->host, change->path, &real, &error);
    if (ok && change->is_masked) {
        masked = (struct content){real.status, fcntl(real.descriptor, F_DUPFD_CLOEXEC, 0)};
        ok = content_mask(application->masker, change->path, &masked, &error);
    }
    bool may_force =
        application->is_forced && change->kind == CHANGE_FILE && !is_key_file_name(change->path);
    if (ok && side_matches(changes, target_of(application, change), present))
        change->outcome = OUTCOME_NOT_NEEDED;
    else if (ok && !may_force && !side_matches(changes, source_of(application, change), present))
        change->outcome = OUTCOME_CONFLICT;
    else if (ok && write_file(application, change, &real, present, &error))
        change->outcome = OUTCOME_DONE;
    else
        change_fail(changes, change, &error);
    if (change->kind == CHANGE_OBJECTS)
        flush(application->host, change->path);
}

/* It gets its name last, so that it is there whole or not at all. */
static bool add_repository(const struct application *application, const struct change *change,
                           struct error *error)
{
    int host = application->host;
    SCOPED_STRING temporary = format_string("%s.keyhole-temporary", change->path);
    struct change record = {.kind = change->kind, .path = change->path, .after.mode = S_IFDIR};
    bool ok = replace_missing_parents(host, change->path, application->checkpoint, error) &&
              (!application->checkpoint || changes_put(application->checkpoint, &record, error)) &&
              tree_make_room(host, temporary, NO_TREE, error) &&
              tree_copy(application->changes->folder, blob_path(change->after.blob).text, host,
                        temporary, false, error);
    SCOPED_DESCRIPTOR folder = tree_open_parent(host, change->path);
    ok = ok && (renameat(folder, path_name(temporary), folder, path_name(change->path)) == 0 ||
                error_system(error, "cannot make it"));
    tree_remove(host, temporary);
    return ok;
}

static bool remove_repository(const struct application *application, const struct change *change,
                              struct error *error)
{
    struct changes *changes = application->changes;
    struct change kept = *change;
    kept.after.blob = blob_new();
    SCOPED_STRING temporary = format_string("%s.keyhole-temporary", change->path);
    SCOPED_DESCRIPTOR folder = tree_open_parent(application->host, change->path);
    return tree_copy(application->host, change->path, changes->folder,
                     blob_path(kept.after.blob).text, true, error) &&
           changes_put(changes, &kept, error) &&
           ((renameat(folder, path_name(change->path), folder, path_name(temporary)) == 0 &&
             tree_remove(application->host, temporary)) ||
            error_system(error, "cannot remove it"));
}

static void apply_repository(const struct application *application, struct change *change)
{
    struct error error;
    bool is_backwards = application->is_backwards;
    if (is_git_folder(application->host, change->path) != is_backwards)
        change->outcome = OUTCOME_NOT_NEEDED;
    else if (is_backwards && !git_is_empty(change->path))
        change->outcome = OUTCOME_CONFLICT;
    else if ((is_backwards ? remove_repository : add_repository)(application, change, &error))
        change->outcome = OUTCOME_DONE;
    else
        change_fail(application->changes, change, &error);
}

static bool is_pending(const struct change *change, enum change_kind kind)
{
    return change->outcome == OUTCOME_PENDING && change->kind == kind;
}

/* Where a repository is absent, so is all that would be taken out of it. */
static void skip_absent_repositories(const struct application *application)
{
    for (size_t i = 0; i < application->changes->count; i++) {
        struct change *change = application->changes->items[i];
        if (change->kind < CHANGE_REF || change->outcome != OUTCOME_PENDING)
            continue;
        SCOPED_STRING folder = change->kind == CHANGE_SETTING ? path_parent(change->path) : NULL;
        if (!tree_type(application->host, folder ? folder : change->path))
            change->outcome = OUTCOME_NOT_NEEDED;
    }
}

static void apply_to_git(const struct application *application)
{
    struct changes *changes = application->changes;
    struct import import = {
        changes, application->checkpoint, "", application->is_backwards, application->notes, {0}};
    for (size_t i = 0; i < changes->count; i++) {
        struct change *change = changes->items[i];
        const char *folder = change->kind == CHANGE_OBJECTS ? change->name : change->path;
        if (is_pending(change, CHANGE_OBJECTS) && path_find_folder(&import.broken, change->path))
            change_fail(changes, change, &(struct error){"an earlier change there failed"});
        else if (is_pending(change, CHANGE_OBJECTS))
            apply_file(application, change);
        if (change->kind != CHANGE_FILE && change->outcome >= OUTCOME_CONFLICT)
            WORDS_ADD(&import.broken, folder);
    }
    if (application->is_backwards)
        skip_absent_repositories(application);
    git_import(&import);
    words_free(&import.broken);
}

/* A folder that has gained other files since is not the command's to take back. */
static bool is_folder_in_use(const struct application *application, struct change *change)
{
    SCOPED(words_free) struct words children = {0};
    if (!application->checkpoint && S_ISDIR(source_of(application, change)->mode) &&
        !target_of(application, change)->mode)
        tree_list(application->host, change->path, &children);
    return children.count > 0;
}

/* What a folder holds goes before it does. */
static void remove_files(const struct application *application, struct change **sorted,
                         size_t count)
{
    for (size_t i = count; i-- > 0;) {
        if (!is_pending(sorted[i], CHANGE_FILE) || target_of(application, sorted[i])->mode)
            continue;
        if (is_folder_in_use(application, sorted[i]))
            sorted[i]->outcome = OUTCOME_NOT_NEEDED;
        else
            apply_file(application, sorted[i]);
    }
}

static bool is_in_pending_repository(struct change **sorted, size_t count, const char *path)
{
    for (size_t i = count; i-- > 0 && sorted[i]->kind != CHANGE_FILE;) {
        if (is_pending(sorted[i], CHANGE_REPOSITORY) && path_is_within(path, sorted[i]->path))
            return true;
    }
    return false;
}

static void write_files(const struct application *application, struct change **sorted, size_t count)
{
    size_t end = 0;
    while (end < count && sorted[end]->kind <= CHANGE_REPOSITORY)
        end++;
    for (size_t i = 0; i < end; i++) {
        if (is_pending(sorted[i], CHANGE_FILE) &&
            !is_in_pending_repository(sorted, end, sorted[i]->path))
            apply_file(application, sorted[i]);
    }
}

/* A new repository needs its folder first, and goes only once its refs and index have. */
void apply_changes(const struct application *application)
{
    size_t count = 0;
    struct change **sorted = changes_sorted(application->changes, &count);
    if (!application->is_backwards) {
        remove_files(application, sorted, count);
        write_files(application, sorted, count);
        for (size_t i = 0; i < count; i++) {
            if (is_pending(sorted[i], CHANGE_REPOSITORY))
                apply_repository(application, sorted[i]);
        }
    }
    apply_to_git(application);
    for (size_t i = count; i-- > 0;) {
        if (is_pending(sorted[i], CHANGE_REPOSITORY))
            apply_repository(application, sorted[i]);
    }
    remove_files(application, sorted, count);
    write_files(application, sorted, count);
    free(sorted);
}
