/* Shows the command what the host has changed during the run. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/forked.h"
#include "lib/base/reader.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/masks.h"
#include "sandbox/workspace/replace.h"
#include "sandbox/workspace/rules.h"
#include "sandbox/workspace/sync.h"

enum {
    /* A file up to this size is copied even if the view shows it, to wake the command's watchers.
     */
    WAKING_LIMIT = 1024 * 1024,
};

void sync_refresh(struct sync *sync)
{
    const struct words *layers = &sync->plan->lists[PLAN_LAYERS];
    for (size_t i = 0; i < layers->count; i++) {
        int view = path_open(sync->view, layers->items[i], O_PATH);
        mount(NULL, descriptor_path(view).text, NULL, MS_REMOUNT, NULL);
        descriptor_close(&view);
    }
    sync->is_fresh = true;
}

/* `sent` is what was written, if anything: the command may have changed it at once. */
static void agree(struct sync *sync, const struct look *look, const struct stat *sent)
{
    const struct stat *host = &look->host;
    struct record *record = look->record;
    struct stat upper;
    if (!tree_stat(sync->plan->upper, record->path, &upper))
        return;
    uint64_t view = look->view;
    if (sent) {
        view = upper_signature(is_copy_of(&upper, sent) ? &upper : sent);
        record->host_inode = host->st_ino;
        record->upper_inode = upper.st_ino;
    }
    sync_agree(sync, record, host_signature(host), view);
}

/*
 * Writing through the view copies each folder on the way to the upper layer. That is done first,
 * and recorded, so that those folders are not taken for the command's.
 */
/* NOLINTNEXTLINE(misc-no-recursion): TREE_PATH_LIMIT bounds the depth. */
static bool copy_up_parent(struct sync *sync, const char *path)
{
    char *parent = path_parent(path);
    bool ok = tree_type(sync->plan->upper, parent) == S_IFDIR;
    struct stat status;
    int folder = ok ? -1 : path_open(sync->view, parent, O_PATH | O_DIRECTORY);
    if (fstat(folder, &status) == 0 && copy_up_parent(sync, parent) &&
        chmod(descriptor_path(folder).text, status.st_mode & ALLPERMS) == 0) {
        sync_agree(sync, records_get(&sync->records, parent), host_signature(&status),
                   upper_signature(&status));
        ok = true;
    }
    descriptor_close(&folder);
    free(parent);
    return ok;
}

/* In the upper layer itself, for when it cannot be done through the view. */
static void put_whiteout(struct sync *sync, const char *path)
{
    const struct plan *plan = sync->plan;
    struct error ignored;
    if (!tree_type(plan->upper, path) && !plan_is_covered(plan, path) &&
        copy_up_parent(sync, path) && tree_put_whiteout(plan->upper, path, NO_TREE, &ignored))
        sync_refresh(sync);
}

/*
 * The kernel refuses to show a file or folder under a new name while it is still in use under the
 * one that the host has moved it from. The command then gets a copy.
 */
static bool get_past_stale(struct sync *sync, struct look *look)
{
    const char *path = look->record->path;
    struct stat seen;
    if (tree_stat(sync->view, path, &seen) || errno != ESTALE)
        return true;
    if (S_ISDIR(look->upper.st_mode) && tree_set_opaque(sync->plan->upper, path))
        sync_refresh(sync);
    put_whiteout(sync, path);
    look->events |= EVENT_DEEP;
    bool ok = tree_stat(sync->plan->upper, path, &look->upper);
    look->view = upper_signature(&look->upper);
    return ok;
}

struct delivery {
    const struct sync *sync;
    const struct look *look;
};

static bool is_view_unchanged(const void *context)
{
    const struct delivery *delivery = context;
    struct stat now;
    return tree_stat(delivery->sync->plan->upper, delivery->look->record->path, &now) &&
           upper_signature(&now) == upper_signature(&delivery->look->upper);
}

static bool deliver(struct sync *sync, const struct look *look, const struct content *new,
                    bool is_wanted_anyway)
{
    const struct record *record = look->record;
    struct content old;
    struct error error;
    bool ok = content_open(sync->view, record->path, &old, &error);
    if (ok && !is_wanted_anyway && content_equal(&old, new)) {
        content_close(&old);
        agree(sync, look, NULL);
        return true;
    }
    char *temporary = plan_temporary(sync->plan, plan_find_layer(sync->plan, record->path));

    bool is_same_file =
        new->status.st_ino == record->host_inode && look->upper.st_ino == record->upper_inode;
    struct replacement replacement = {
        sync->view,
        record->path,
        &old,
        new,
        .keeps_time = true,
        .is_in_place = is_same_file &&may_write_in_place(&new->status, &look->upper) &&
                       !is_key_file_name(record->path),
        .temporary = temporary,
        .is_still_wanted = is_view_unchanged,
        .context = &(struct delivery){sync, look},
    };
    ok = ok && copy_up_parent(sync, record->path) && replace(&replacement, &error);
    if (ok)
        agree(sync, look, &new->status);
    free(temporary);
    content_close(&old);
    return ok;
}

/* Removing a whole folder through the view would take long, and fail while the host fills it. */
static void hide(struct sync *sync, const struct look *look)
{
    const char *path = look->record->path;
    struct error ignored;
    if (!records_flag(&sync->records, path, RECORD_HIDDEN, &ignored))
        look->record->flags |= RECORD_HIDDEN;
    int folder = copy_up_parent(sync, path) ? tree_open_parent(sync->view, path) : -1;
    unlinkat(folder, path_name(path), 0);
    descriptor_close(&folder);
    put_whiteout(sync, path);
    agree(sync, look, &(struct stat){0});
}

struct masking {
    const struct plan *plan;
    const char *path;
    int result; /* gets the mask_result in one byte, and then what to show */
};

static bool mask_in_child(const void *argument, struct error *error)
{
    const struct masking *masking = argument;
    struct words paths = {0};
    struct words tracked = {0};
    WORDS_ADD(&paths, masking->path);
    char *folder = path_parent(masking->path);
    tracked_read(folder, &paths, &tracked);
    struct content content;
    struct buffer result = {0};
    buffer_put_u8(&result,
                  (uint8_t)masks_open(masking->plan, &tracked, folder, masking->path, &content));
    return (content.descriptor < 0 ||
            descriptor_read_all(content.descriptor, SHOWN_KEY_FILE_LIMIT, &result, error)) &&
           descriptor_write_all(masking->result, buffer_slice(&result), error);
}

static void bring_in_key_file(struct sync *sync, const struct look *look)
{
    struct record *record = look->record;
    struct masking masking = {sync->plan, record->path, memfd_create("masked", MFD_CLOEXEC)};
    struct buffer bytes = {0};
    struct content content = {look->host, -1};
    struct error error;
    bool ok = run_in_child(mask_in_child, &masking, &error) &&
              descriptor_read_all(masking.result, BUFFER_LIMIT / 2, &bytes, &error);
    struct reader reader = reader_of(buffer_slice(&bytes));
    enum mask_result result = reader_u8(&reader);
    if (ok && result != MASK_HIDDEN) {
        record->flags &= (uint8_t) ~(RECORD_HIDDEN | RECORD_MASKED);
        ok = records_flag(&sync->records, record->path, result == MASK_REPLACED ? RECORD_MASKED : 0,
                          &error) &&
             content_set_text(&content, reader.rest, &error) &&
             deliver(sync, look, &content, look->view == SIGNATURE_INHERITED);
    }
    if ((!ok || result == MASK_HIDDEN) && is_view_unchanged(&(struct delivery){sync, look}))
        hide(sync, look);
    content_close(&content);
    buffer_free(&bytes);
    descriptor_close(&masking.result);
}

static bool shows_same(const struct sync *sync, const struct look *look)
{
    struct stat seen;
    return tree_stat(sync->view, look->record->path, &seen) &&
           (look->view != SIGNATURE_INHERITED || seen.st_ino == look->host.st_ino) &&
           (seen.st_ino = look->host.st_ino, host_signature(&seen) == host_signature(&look->host));
}

static void bring_in_file(struct sync *sync, const struct look *look)
{
    bool must_wake = look->events & EVENT_WRITTEN && look->view == SIGNATURE_INHERITED &&
                     S_ISREG(look->host.st_mode) && look->host.st_size <= WAKING_LIMIT;
    if (!must_wake && shows_same(sync, look)) {
        agree(sync, look, NULL);
        return;
    }
    struct content new;
    struct error error;
    bool ok = content_open(sync->plan->host, look->record->path, &new, &error);
    if (!is_carried(&new.status))
        new.status = (struct stat){0};
    /* If it has changed again meanwhile, there is an event on the way. */
    if (ok &&
        (new.status.st_mode &S_IFMT) ==
            (is_carried(&look->host) ? look->host.st_mode & S_IFMT : 0) &&
        !deliver(sync, look, &new, must_wake))
        sync_refresh(sync);
    content_close(&new);
}

/* NOLINTBEGIN(misc-no-recursion): TREE_PATH_LIMIT bounds the depth. */
static void bring_in_children(struct sync *sync, const char *path)
{
    struct words children = {0};
    tree_list(sync->plan->host, path, &children);
    tree_list(sync->view, path, &children);
    sync_paths(sync, &children, EVENT_HOST | EVENT_DEEP | EVENT_BELOW);
}

static void bring_in_folder(struct sync *sync, const struct look *look)
{
    const char *path = look->record->path;
    watches_add(sync->watches, sync->plan->host, path, EVENT_HOST);
    struct content folder = {look->host, -1};
    if (!deliver(sync, look, &folder, false))
        return;
    if (look->events & EVENT_DEEP || !S_ISDIR(look->upper.st_mode))
        bring_in_children(sync, path);
}

/* What the command has changed in it stays, and then so does the folder. */
static bool clear_folder(struct sync *sync, struct look *look)
{
    bring_in_children(sync, look->record->path);
    /* That may have copied the folder up. A folder that the command has just made is not ours. */
    return tree_stat(sync->plan->upper, look->record->path, &look->upper) &&
           (!S_ISDIR(look->upper.st_mode) || upper_signature(&look->upper) == look->record->view);
}

/*
 * Locks do not cross to the host, so a host program may take a database that the command has open
 * for an abandoned one, and delete its log. The command keeps its own file until it has closed it.
 */
static bool is_open_for_writing(const struct sync *sync, const struct look *look)
{
    int file = S_ISREG(look->upper.st_mode)
                   ? path_open(sync->plan->upper, look->record->path, O_RDONLY | O_NONBLOCK)
                   : -1;
    bool is_open = fcntl(file, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN;
    descriptor_close(&file);
    return is_open;
}

/*
 * While a process is in a folder that the host has removed, the kernel keeps that folder under its
 * name, and can neither list nor remove it.
 */
static bool is_dead_folder(const struct sync *sync, const char *path)
{
    char entries[1024];
    int folder = path_open(sync->view, path, O_RDONLY | O_DIRECTORY);
    bool is_dead =
        folder >= 0 && getdents64(folder, entries, sizeof entries) < 0 && errno == ENOENT;
    descriptor_close(&folder);
    return is_dead;
}

void sync_bring_in(struct sync *sync, const struct look *first)
{
    struct look look = *first;
    const char *path = look.record->path;
    bool is_folder = S_ISDIR(look.host.st_mode);
    /* A folder's signature does not show that the host has put another in its place. */
    bool is_replaced = look.events & EVENT_DEEP &&
                       (look.host.st_mode || look.view != SIGNATURE_ABSENT) &&
                       (look.events & (EVENT_WRITTEN | EVENT_BELOW) ||
                        (is_folder && look.view == SIGNATURE_INHERITED));
    /* A held change stays in front of the host's file, but two folders show as one. */
    bool is_behind = look.record->flags & RECORD_HELD &&
                     !(is_folder && tree_type(sync->plan->base, path) == S_IFDIR);
    if (is_behind || (!look.is_host_changed && !is_replaced && look.view == look.record->view))
        return;
    if (is_open_for_writing(sync, &look))
        return;
    if (S_ISREG(look.host.st_mode))
        await_next_tick(look.host.st_mtim);
    /* The view shows the host's new mode at once, but goes on enforcing the old one. */
    bool has_stale_mode = look.events & EVENT_MODE && look.view == SIGNATURE_INHERITED;
    if (!sync->is_fresh && (look.events & EVENT_DEEP || has_stale_mode))
        sync_refresh(sync);
    if (look.events & EVENT_DEEP && is_dead_folder(sync, path))
        sync_retry(sync, look.record);
    char *parent = path_parent(path);
    sync_know_folder(sync, parent);
    bool is_in_sight = tree_type(sync->view, parent) == S_IFDIR;
    free(parent);
    /*
     * It has gone with its folder, or the host has put it in one that the command has deleted.
     * Unless that is recorded, what the host has there, now or later, would pass for something
     * that the command has deleted. The view never showed it, so it stays a change of the host's.
     */
    if (!is_in_sight && !look.upper.st_mode &&
        (!look.host.st_mode || look.view == SIGNATURE_ABSENT))
        sync_agree(sync, look.record, SIGNATURE_ABSENT, look.view);
    if (!is_in_sight || !get_past_stale(sync, &look) ||
        (!is_folder && tree_type(sync->view, path) == S_IFDIR && !clear_folder(sync, &look)))
        return;

    /* A repository that the host makes during the run has no private copy. */
    if (look.host.st_mode &&
        (rules_hide(sync->plan, path) || (is_folder && strcmp(path_name(path), ".git") == 0)))
        hide(sync, &look);
    else if (is_folder)
        bring_in_folder(sync, &look);
    else if (S_ISREG(look.host.st_mode) && masks_apply_to(sync->plan, path))
        bring_in_key_file(sync, &look);
    else
        bring_in_file(sync, &look);
    /* What could not be brought in must not count as deleted by the command. */
    if (look.view == SIGNATURE_ABSENT && look.record->view == SIGNATURE_INHERITED)
        sync_agree(sync, look.record, host_signature(&look.host), SIGNATURE_ABSENT);
}
/* NOLINTEND(misc-no-recursion) */
