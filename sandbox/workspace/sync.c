#include "sandbox/workspace/sync.h"

#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/apply.h"
#include "sandbox/workspace/replace.h"
#include "sandbox/workspace/rules.h"

#define COPY_UP_ATTRIBUTE "user.overlay.origin"

void sync_agree(struct sync *sync, struct record *record, uint64_t host, uint64_t view)
{
    uint8_t flags = (uint8_t)((record->flags | RECORD_AGREED) & ~RECORD_CLASH);
    if (record->flags == flags && record->host == host && record->view == view)
        return;
    record->flags = flags;
    record->host = host;
    record->view = view;
    struct error ignored;
    if (!records_save(&sync->records, record, &ignored))
        return; /* Whoever recovers the run then takes the path for a clash, which loses nothing. */
}

void sync_know_folder(struct sync *sync, const char *path)
{
    struct record *record = records_get(&sync->records, path);
    struct stat host;
    if (!(record->flags & RECORD_AGREED) && !(record->events & EVENT_HOST) &&
        tree_stat(sync->plan->host, path, &host))
        sync_agree(sync, record, host_signature(&host), SIGNATURE_INHERITED);
}

bool may_write_in_place(const struct stat *original, const struct stat *copy)
{
    return S_ISREG(original->st_mode) && S_ISREG(copy->st_mode) && copy->st_nlink == 1 &&
           copy->st_uid == geteuid() && !(copy->st_mode & (S_ISUID | S_ISGID)) &&
           original->st_blocks * 512 >= original->st_size;
}

static void note_once(struct sync *sync, const char *text)
{
    if (!words_have(sync->notes, text))
        WORDS_ADD(sync->notes, text);
}

static bool is_guarded(const struct sync *sync, const struct record *record)
{
    return record->flags & (RECORD_MASKED | RECORD_HIDDEN) || rules_hide(sync->plan, record->path);
}

/* Takes back what an earlier run held for the path, since the command has undone that. */
static void release(struct sync *sync, const struct record *record)
{
    struct error error;
    if (sync->leftovers && record->flags & RECORD_HELD &&
        !changes_put(sync->leftovers, &(struct change){.path = record->path}, &error))
        sync->is_incomplete = true;
}

static void hold(struct sync *sync, const struct look *look, const struct content *new,
                 const char *reason)
{
    struct changes *leftovers = sync->leftovers;
    const struct record *record = look->record;
    if (!leftovers)
        return;
    struct change change = {.path = record->path, .before = UNKNOWN_SIDE, .reason = reason};
    change.is_masked = record->flags & RECORD_MASKED && S_ISREG(look->host.st_mode);
    struct content old = NO_CONTENT;
    struct error error;
    bool is_known =
        !(record->flags & RECORD_CLASH) &&
        (change.is_masked || !is_guarded(sync, record) || !look->host.st_mode ||
         S_ISDIR(look->host.st_mode)) &&
        content_open(sync->plan->host, record->path, &old, &error) &&
        (!change.is_masked || content_mask(&sync->plan->masker, record->path, &old, &error));
    if (is_known && content_equal(&old, new)) {
        release(sync, record);
    } else if ((is_known && !side_describe(leftovers, &old, &change.before, &error)) ||
               !side_save(leftovers, new, true, &change.after, &error) ||
               !changes_put(leftovers, &change, &error)) {
        if (!sync->is_incomplete)
            words_add_format(sync->notes, "%s: %s", record->path, error.message);
        sync->is_incomplete = true;
    }
    content_close(&old);
}

/* The bytes that are judged stay in memory, so that they are the ones that are published. */
static bool names_driver(struct content *new)
{
    struct buffer text = {0};
    struct error ignored;
    bool is_harmless = descriptor_read_all(new->descriptor, KEY_FILE_LIMIT, &text, &ignored) &&
                       !attributes_name_driver(buffer_slice(&text)) &&
                       content_set_text(new, buffer_slice(&text), &ignored);
    buffer_free(&text);
    return !is_harmless;
}

static const char *why_held(const struct sync *sync, const struct look *look, struct content *new)
{
    const struct record *record = look->record;
    if (record->flags & RECORD_CLASH)
        return "it changed on the host too";
    if (is_guarded(sync, record))
        return record->flags & RECORD_MASKED ? "the host's has keys in it" : "it is hidden";
    if (rules_hold(sync->plan, record->path, look->host.st_mode, new->status.st_mode))
        return "programs on the host act on it";
    if (S_ISREG(new->status.st_mode) && is_attributes_file(record->path) && names_driver(new))
        return "it can make git run a filter";
    if (plan_item(sync->plan, PLAN_REVIEW))
        return "";
    return record->flags & RECORD_HELD ? "an earlier change to it is held" : NULL;
}

struct publication {
    const struct sync *sync;
    const char *path;
    const struct content *new;
};

/* A file that reaches the host after the command has deleted it would show through again. */
static bool is_still_there(const void *context)
{
    const struct publication *publication = context;
    struct stat now;
    return tree_stat(publication->sync->plan->upper, publication->path, &now) &&
           (publication->new->status.st_mode ? now.st_ino == publication->new->status.st_ino
                                             : !is_carried(&now));
}

/* The command has changed the file that it found, and not put another in its place. */
static bool was_written_in_place(const struct record *record, const struct content *old,
                                 const struct content *new)
{
    if (record->view == SIGNATURE_INHERITED)
        return fgetxattr(new->descriptor, COPY_UP_ATTRIBUTE, NULL, 0) >= 0;
    return new->status.st_ino == record->upper_inode && old->status.st_ino == record->host_inode;
}

static bool publish(struct sync *sync, const struct look *look, const struct content *old,
                    const struct content *new, struct error *error)
{
    const struct plan *plan = sync->plan;
    struct record *record = look->record;
    /* A folder that the command made stays the upper layer's alone, and so can be renamed. */
    if (S_ISDIR(new->status.st_mode) && !old->status.st_mode &&
        !tree_type(plan->base, record->path))
        tree_set_opaque(plan->upper, record->path);
    sync_know_links(sync, &old->status);
    const char *layer = plan_find_layer(plan, record->path);
    char *temporary = plan_temporary(plan, layer);
    struct replacement replacement = {
        plan->host,
        record->path,
        old,
        new,
        .keeps_time = true,
        .is_in_place = was_written_in_place(record, old, new) &&
                       may_write_in_place(&new->status, &old->status) &&
                       !is_attributes_file(record->path),
        .temporary = temporary,
        .checkpoint = &sync->checkpoint,
        .is_still_wanted = is_still_there,
        .context = &(struct publication){sync, record->path, new},
    };
    bool ok = (tree_type(plan->host, layer) == S_IFDIR || error_set(error, "%s has gone", layer)) &&
              replace(&replacement, error);
    free(temporary);
    return ok;
}

/* So that `touch` reaches make. */
static bool copy_time(const struct content *from, const struct content *to)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, from->status.st_mtim};
    return S_ISREG(to->status.st_mode) && futimens(to->descriptor, times) == 0;
}

/* The user may have changed a published file at once. */
static void agree_on_copy(struct sync *sync, const struct look *look, const struct content *new)
{
    struct record *record = look->record;
    struct stat host;
    if (!tree_stat(sync->plan->host, record->path, &host))
        return;
    record->host_inode = host.st_ino;
    record->upper_inode = new->status.st_ino;
    bool is_intact = is_copy_of(&host, &new->status);
    sync_agree(sync, record, host_signature(is_intact ? &host : &new->status),
               upper_signature(&new->status));
}

/*
 * Even the later writer does not win: the view may still have shown it a file that the host had
 * replaced. A file that the host has deleted can come back, since that overwrites nothing.
 */
static bool is_clash(const struct sync *sync, const struct look *look)
{
    if (!look->is_host_changed || (S_ISDIR(look->host.st_mode) && S_ISDIR(look->upper.st_mode)))
        return false;
    return look->host.st_mode || sync->is_recovering || plan_item(sync->plan, PLAN_REVIEW) ||
           is_key_file_name(look->record->path);
}

/* Each gets a record, so that it goes again if the command has just moved it away. */
/* NOLINTNEXTLINE(misc-no-recursion): TREE_PATH_LIMIT bounds the depth. */
static bool publish_parents(struct sync *sync, const char *path, struct error *error)
{
    const struct plan *plan = sync->plan;
    char *parent = path_parent(path);
    bool ok = true;
    if (strcmp(parent, plan_find_layer(plan, path)) != 0 && !tree_type(plan->host, parent)) {
        struct look look = {.record = records_get(&sync->records, parent)};
        struct content folder = NO_CONTENT;
        ok = publish_parents(sync, parent, error) &&
             ((tree_stat(plan->upper, parent, &folder.status) && S_ISDIR(folder.status.st_mode)) ||
              error_set(error, "its folder has gone")) &&
             publish(sync, &look, &NO_CONTENT, &folder, error);
        if (ok)
            agree_on_copy(sync, &look, &folder);
    }
    if (ok)
        sync_know_folder(sync, parent);
    free(parent);
    return ok;
}

static void settle(struct sync *sync, const struct look *look, struct content *new)
{
    struct record *record = look->record;
    struct content old = NO_CONTENT;
    struct error error;
    bool is_open =
        !is_guarded(sync, record) && content_open(sync->plan->host, record->path, &old, &error);
    bool is_same = is_open && content_equal(&old, new);
    if (is_same && record->flags & RECORD_HELD) {
        release(sync, record);
    } else if (is_same) {
        bool is_touched =
            !plan_item(sync->plan, PLAN_REVIEW) && !look->is_host_changed && copy_time(new, &old);
        if (is_touched)
            agree_on_copy(sync, look, new);
        else
            sync_agree(sync, record, host_signature(&old.status), upper_signature(&new->status));
        record->host_inode = old.status.st_ino;
        record->upper_inode = new->status.st_ino;
    } else {
        if (is_clash(sync, look) && !(record->flags & RECORD_CLASH) &&
            !records_flag(&sync->records, record->path, RECORD_CLASH, &error))
            record->flags |= RECORD_CLASH;
        /* From here on its signature tells whether the host has changed it, and not its times. */
        if (!(record->flags & RECORD_AGREED) && !look->is_host_changed)
            sync_agree(sync, record, host_signature(&look->host), SIGNATURE_INHERITED);
        const char *reason = why_held(sync, look, new);
        if (!reason && is_open && publish_parents(sync, record->path, &error) &&
            publish(sync, look, &old, new, &error))
            agree_on_copy(sync, look, new);
        else
            hold(sync, look, new, reason ? reason : error.message);
        /* Deleted just as it was published, it left no whiteout, and the view may remember it. */
        if (sync->watches && !look->upper.st_mode && !plan_is_covered(sync->plan, record->path))
            sync_refresh(sync);
    }
    content_close(&old);
}

/* NOLINTBEGIN(misc-no-recursion): TREE_PATH_LIMIT bounds the depth. */
void sync_paths(struct sync *sync, struct words *paths, unsigned events)
{
    words_sort(paths);
    for (size_t i = 0; i < paths->count; i++) {
        sync_path(sync, paths->items[i], events);
        sync_mask_next(sync);
    }
    words_free(paths);
}

static void sync_children(struct sync *sync, const char *path, bool hides_below)
{
    struct words children = {0};
    if (!tree_list(sync->plan->upper, path, &children))
        sync->is_incomplete |= sync->leftovers != NULL;
    if (hides_below) {
        tree_list(sync->plan->host, path, &children);
        tree_list(sync->plan->base, path, &children);
    }
    sync_paths(sync, &children, EVENT_VIEW | EVENT_DEEP);
}

/* Whether a folder's removal can ever be applied: all that it still holds is to go as well. */
static bool will_be_empty(const struct sync *sync, const char *path)
{
    struct words children = {0};
    tree_list(sync->plan->host, path, &children);
    bool is_empty = true;
    for (size_t i = 0; is_empty && i < children.count; i++) {
        const struct change like = {.path = children.items[i]};
        const struct change *change = sync->leftovers ? changes_find(sync->leftovers, &like) : NULL;
        is_empty = change && !change_is_void(change);
    }
    words_free(&children);
    return is_empty;
}

static void keep_guarded(struct sync *sync, const struct record *record)
{
    if (sync->leftovers && record->flags & RECORD_MASKED)
        words_add_format(
            sync->notes,
            "kept %s, which the command deleted or moved: only that file has the real keys",
            record->path);
    release(sync, record);
}

static void send_out(struct sync *sync, struct look *look)
{
    struct record *record = look->record;
    const char *path = record->path;
    bool is_deleted = look->view == SIGNATURE_ABSENT;
    if (is_deleted && look->host.st_mode &&
        (is_guarded(sync, record) || strcmp(path_name(path), ".git") == 0)) {
        keep_guarded(sync, record);
        return;
    }
    /* If the host has put a folder here too, its files are still to be shown or masked. */
    if (S_ISDIR(look->upper.st_mode) &&
        (look->is_host_changed || look->events & (EVENT_WRITTEN | EVENT_BELOW)) &&
        sync_is_replaced(sync, path))
        sync_queue_children(sync, path);
    if (!S_ISDIR(look->upper.st_mode) && !is_guarded(sync, record) &&
        (S_ISDIR(look->host.st_mode) || tree_type(sync->plan->base, path) == S_IFDIR)) {
        if (!(record->flags & RECORD_AGREED) && !look->is_host_changed)
            sync_agree(sync, record, host_signature(&look->host), SIGNATURE_INHERITED);
        if (!look->is_host_changed)
            sync_children(sync, path, true);
        if (is_deleted && !will_be_empty(sync, path))
            return;
    }

    struct content new = NO_CONTENT;
    struct error error;
    if (is_deleted || content_open(sync->plan->upper, path, &new, &error)) {
        if (sync->watches && S_ISREG(new.status.st_mode))
            await_next_tick(new.status.st_ctim);
        /* If it has changed its type meanwhile, there is an event on the way. */
        if (is_deleted || (new.status.st_mode &S_IFMT) == (look->upper.st_mode & S_IFMT))
            settle(sync, look, &new);
    } else if (sync->leftovers) {
        words_add_format(sync->notes, "%s: %s", path, error.message);
        sync->is_incomplete = true;
    }
    content_close(&new);
}

static bool is_left_alone(struct sync *sync, const char *path)
{
    const char *layer = plan_find_layer(sync->plan, path);
    if (strlen(path) > TREE_PATH_LIMIT) {
        note_once(sync, "left out files whose paths are too long");
        return true;
    }
    return !layer || plan_is_in_repository(sync->plan, path) || plan_is_temporary(sync->plan, path);
}

static uint64_t view_signature(const struct sync *sync, const struct look *look)
{
    if (look->upper.st_mode)
        return upper_signature(&look->upper);
    bool was_there = look->record->view != SIGNATURE_INHERITED;
    return was_there || plan_is_covered(sync->plan, look->record->path) ? SIGNATURE_ABSENT
                                                                        : SIGNATURE_INHERITED;
}

void sync_path(struct sync *sync, const char *path, unsigned events)
{
    const struct plan *plan = sync->plan;
    if (is_left_alone(sync, path))
        return;
    sync_take_events(sync);
    struct record *record = records_get(&sync->records, path);
    struct look look = {record, events, .view = 0};
    if (!tree_stat(plan->upper, path, &look.upper) || !tree_stat(plan->host, path, &look.host)) {
        sync->is_incomplete |= sync->leftovers && look.upper.st_mode;
        return;
    }
    bool is_folder = S_ISDIR(look.upper.st_mode);
    /* A new repository is read when the run ends. */
    if (is_folder && strcmp(path_name(path), ".git") == 0)
        return;
    record->is_replaced_on_host |= sync->is_recovering && sync_seems_moved(sync, &look.host);
    look.view = view_signature(sync, &look);
    look.is_host_changed = sync_is_host_changed(sync, &look);
    bool is_new =
        is_folder && sync->watches && watches_add(sync->watches, plan->upper, path, EVENT_VIEW);
    /* Before Linux 6.5, a write through the view is reported on the view alone. */
    if (is_folder && sync->watches)
        watches_add(sync->watches, sync->view, path, EVENT_VIEW);

    /* The host has put something where the command's folder hides it. That is no deletion. */
    bool is_unseen = !look.upper.st_mode && record->view == SIGNATURE_INHERITED &&
                     (look.is_host_changed || (events | record->events) & EVENT_HOST);
    if (look.view != record->view && !is_unseen)
        send_out(sync, &look);
    else if (sync->watches && (look.is_host_changed || is_unseen || events & EVENT_HOST))
        sync_bring_in(sync, &look);

    if (is_folder && sync->watches)
        watches_add(sync->watches, plan->host, path, EVENT_HOST);
    if (is_folder && (is_new || events & EVENT_DEEP))
        sync_children(sync, path, tree_is_opaque(plan->upper, path) || plan_is_covered(plan, path));
}
/* NOLINTEND(misc-no-recursion) */

void sync_finish(struct sync *sync, struct changes *leftovers)
{
    sync_take_events(sync);
    sync->is_recovering |= sync->watches && sync->watches->has_overflowed;
    if (sync->watches)
        watches_stop(sync->watches);
    sync->watches = NULL;
    sync->leftovers = leftovers;
    const struct words *layers = &sync->plan->lists[PLAN_LAYERS];
    for (size_t i = 0; i < layers->count; i++)
        sync_children(sync, layers->items[i], false);
    /* What was deleted just as it was published has left no whiteout. */
    for (size_t i = 0; i < sync->records.count; i++) {
        const struct record *record = sync->records.items[i];
        if (record->view > SIGNATURE_ABSENT && !tree_type(sync->plan->upper, record->path) &&
            !plan_is_covered(sync->plan, record->path))
            sync_path(sync, record->path, EVENT_VIEW);
    }
}
