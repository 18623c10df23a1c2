#include "credentials/ca/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "credentials/ca/internal.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

#define PREVIOUS_FILE "previous.pem"

/* The paths in a state folder, and a lock that keeps a step apart from everything else. */
struct layout {
    const char *state;
    char *current;
    char *next;
    char *previous;
    int lock;
};

static bool save(const char *folder, const char *name, const struct buffer *contents,
                 struct error *error)
{
    char *path = format_string("%s/%s", folder, name);
    bool ok = file_replace(path, buffer_slice(contents), 0600, error);
    free(path);
    return ok;
}

static bool fill_folder(const char *folder, struct error *error)
{
    struct buffer key = {0};
    struct buffer certificate = {0};
    bool ok = child_generate(&key, &certificate, error) && save(folder, KEY_FILE, &key, error) &&
              save(folder, CERTIFICATE_FILE, &certificate, error);
    buffer_free(&certificate);
    buffer_free(&key);
    return ok;
}

static void discard_folder(const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    unlinkat(folder, KEY_FILE, 0);
    unlinkat(folder, CERTIFICATE_FILE, 0);
    unlinkat(folder, PREVIOUS_FILE, 0);
    descriptor_close(&folder);
    rmdir(path);
}

/* A folder cannot be renamed over one that has files, so of callers that race, the first wins. */
static bool make_stored(const void *argument, struct error *error)
{
    const char *folder = argument;
    char *temporary = format_string("%s.XXXXXX", folder);
    bool made = mkdtemp(temporary) || error_system(error, "cannot make %s", folder);
    bool ok = made && fill_folder(temporary, error);
    bool placed = ok && rename(temporary, folder) == 0;
    if (ok && !placed && errno != ENOTEMPTY && errno != EEXIST)
        ok = error_system(error, "cannot make %s", folder);
    if (made && !placed)
        discard_folder(temporary);
    free(temporary);
    return ok;
}

static bool sync_folder(const char *path, struct error *error)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = (folder >= 0 && fsync(folder) == 0) || error_system(error, "cannot sync %s", path);
    descriptor_close(&folder);
    return ok;
}

static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool make_if_absent(const char *state_folder, const char *folder, struct error *error)
{
    return exists(folder) ||
           (folder_make(state_folder, error) && run_in_child(make_stored, folder, error) &&
            sync_folder(state_folder, error));
}

/* Whether or not this succeeds, close the layout. */
static bool layout_open(struct layout *layout, const char *state, int lock, struct error *error)
{
    *layout =
        (struct layout){state, format_string("%s/ca", state), format_string("%s/ca.next", state),
                        format_string("%s/ca/" PREVIOUS_FILE, state), -1};
    if (!make_if_absent(state, layout->current, error))
        return false;
    layout->lock = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (layout->lock >= 0 && TEMP_FAILURE_RETRY(flock(layout->lock, lock)) == 0) ||
           error_system(error, "cannot lock %s", state);
}

static void layout_close(struct layout *layout)
{
    descriptor_close(&layout->lock);
    free(layout->previous);
    free(layout->next);
    free(layout->current);
}

static bool open_file(const char *folder, const char *name, int *descriptor, struct error *error)
{
    char *path = format_string("%s/%s", folder, name);
    bool ok = format_open(path, descriptor, error);
    free(path);
    return ok;
}

static bool open_folder(const char *folder, struct authority_files *files, struct error *error)
{
    struct authority_files originals = {.key = -1, .certificate = -1};
    bool ok = open_file(folder, KEY_FILE, &originals.key, error) &&
              open_file(folder, CERTIFICATE_FILE, &originals.certificate, error) &&
              child_copy_files(&originals, files, error);
    authority_files_close(&originals);
    return ok || error_set(error,
                           "cannot use the CA in %s: %s; to start again with a new CA, which "
                           "clients must then trust, move that folder away",
                           folder, error->message);
}

static bool check_folder(const char *folder, struct error *error)
{
    struct authority_files files = {.key = -1, .certificate = -1};
    bool ok = open_folder(folder, &files, error);
    authority_files_close(&files);
    return ok;
}

bool authority_files_open(const char *state_folder, bool check, struct authority_files *files,
                          struct error *error)
{
    *files = (struct authority_files){.key = -1, .certificate = -1, .is_unchecked = !check};
    struct layout layout;
    bool ok = layout_open(&layout, state_folder, LOCK_SH, error) &&
              open_folder(layout.current, files, error);
    layout_close(&layout);
    return ok;
}

static bool add_certificate(const char *folder, const char *name,
                            bool (*write)(const X509 *, struct buffer *, struct error *),
                            struct buffer *output, struct error *error)
{
    int descriptor = -1;
    certificate_chain *chain = open_file(folder, name, &descriptor, error)
                                   ? format_read_chain(descriptor, false, error)
                                   : NULL;
    bool ok = chain && write(chain_top(chain), output, error);
    chain_free(chain);
    descriptor_close(&descriptor);
    return ok || error_wrap(error, "cannot read %s/%s", folder, name);
}

bool stored_read_anchors(const char *state_folder, struct buffer *pem, struct error *error)
{
    struct layout layout;
    bool ok = layout_open(&layout, state_folder, LOCK_SH, error) &&
              check_folder(layout.current, error) &&
              add_certificate(layout.current, CERTIFICATE_FILE, format_write_pem, pem, error);
    if (ok && exists(layout.previous))
        ok = add_certificate(layout.current, PREVIOUS_FILE, format_write_pem, pem, error);
    else if (ok && exists(layout.next))
        ok = add_certificate(layout.next, CERTIFICATE_FILE, format_write_pem, pem, error);
    layout_close(&layout);
    return ok;
}

bool stored_prepare(const char *state_folder, struct error *error)
{
    struct layout layout;
    bool ok = layout_open(&layout, state_folder, LOCK_EX, error);
    if (ok && exists(layout.previous))
        ok = error_set(error, "the last rotation is not finished; run `keyhole ca --retire` first");
    ok = ok && make_if_absent(state_folder, layout.next, error);
    layout_close(&layout);
    return ok;
}

static bool exchange_folders(const struct layout *layout, struct error *error)
{
    if (renameat2(AT_FDCWD, layout->next, AT_FDCWD, layout->current, RENAME_EXCHANGE) < 0)
        return error_system(error, "cannot exchange %s and %s", layout->next, layout->current);
    return sync_folder(layout->state, error);
}

static bool promote_next(const struct layout *layout, struct error *error)
{
    if (!exists(layout->next))
        return error_set(error, "there is no next CA; run `keyhole ca --prepare` first");
    struct buffer previous = {0};
    bool ok = check_folder(layout->next, error) &&
              add_certificate(layout->current, CERTIFICATE_FILE, format_write_certificate,
                              &previous, error) &&
              save(layout->next, PREVIOUS_FILE, &previous, error);
    buffer_free(&previous);
    return ok && exchange_folders(layout, error);
}

/* It must be gone for good before previous.pem goes, or it would pass for the next CA. */
static bool discard_old_key(const struct layout *layout, struct error *error)
{
    discard_folder(layout->next);
    if (exists(layout->next))
        return error_set(error, "cannot remove %s, which is what is left of the old CA",
                         layout->next);
    return sync_folder(layout->state, error);
}

bool stored_switch(const char *state_folder, struct error *error)
{
    struct layout layout;
    bool ok = layout_open(&layout, state_folder, LOCK_EX, error) &&
              (exists(layout.previous) || promote_next(&layout, error));
    layout_close(&layout);
    return ok;
}

bool stored_revert(const char *state_folder, struct error *error)
{
    struct layout layout;
    bool ok = layout_open(&layout, state_folder, LOCK_EX, error);
    if (ok && !exists(layout.next))
        ok = error_set(error, "there is no old CA to go back to");
    else if (ok && exists(layout.previous))
        ok = check_folder(layout.next, error) && exchange_folders(&layout, error);
    layout_close(&layout);
    return ok;
}

bool stored_retire(const char *state_folder, struct error *error)
{
    struct layout layout;
    bool ok = layout_open(&layout, state_folder, LOCK_EX, error);
    if (ok && exists(layout.previous))
        ok = discard_old_key(&layout, error) &&
             (unlink(layout.previous) == 0 ||
              error_system(error, "cannot remove %s", layout.previous)) &&
             sync_folder(layout.current, error);
    else if (ok && exists(layout.next))
        ok = error_set(error, "the old CA still signs; run `keyhole ca --switch` first");
    layout_close(&layout);
    return ok;
}
