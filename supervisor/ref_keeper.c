#include "supervisor/ref_keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "ipc/created_refs.h"
#include "lib/base/file.h"
#include "supervisor/supervisor.h"

#define LABEL "keyhole-refs 1"

enum {
    SAVE_DELAY = 100, /* milliseconds, so that one push is one write */
    FILE_LIMIT = 2 * CREATED_REFS_LIMIT * 80,
};

struct change {
    struct ref_id id;
    enum child_kind kind;
    bool exists;
};

/* A session holds a secret too, and shares the broker's set. */
static enum child_kind set_of(const struct child *child)
{
    return child_is_session(child->kind) ? CHILD_BROKER : child->kind;
}

static void free_sets(struct buffer *sets)
{
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++)
        buffer_free(&sets[kind]);
}

static bool read_sets(const char *path, struct buffer *sets, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return true;
    if (!file_read(path, FILE_LIMIT, &text, error))
        return false;
    struct slice rest = buffer_slice(&text);
    struct slice line;
    bool ok = slice_next(&rest, '\n', &line) && slice_is(line, LABEL);
    while (ok && slice_next(&rest, '\n', &line)) {
        struct slice name;
        struct ref_id id;
        slice_cut(line, ' ', &name, &line);
        enum child_kind kind = slice_is(name, "broker") ? CHILD_BROKER : CHILD_PROXY;
        ok = slice_is(name, child_kind_name(kind)) && ref_id_parse(line, &id);
        if (ok)
            buffer_append(&sets[kind], slice_bytes(&id, sizeof id));
    }
    return ok || error_set(error, "%s is damaged, or is from a later keyhole", path);
}

static bool write_sets(const char *path, const struct buffer *sets, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_append(&text, SLICE(LABEL "\n"));
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++) {
        for (size_t i = 0; i < buffer_length(&sets[kind]) / sizeof(struct ref_id); i++) {
            buffer_printf(&text, "%s ", child_kind_name(kind));
            ref_id_write((const struct ref_id *)buffer_slice(&sets[kind]).data + i, &text);
            buffer_put_u8(&text, '\n');
        }
    }
    return file_replace(path, buffer_slice(&text), 0600, error);
}

/* Other runs in this folder write the file too, so the changes go onto what it holds now. */
static bool merge(const char *path, struct slice changes, struct error *error)
{
    SCOPED_DESCRIPTOR lock = open(PATH("%s.lock", path), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) != 0)
        return error_system(error, "cannot lock %s", path);
    struct buffer sets[CHILD_KIND_COUNT] = {0};
    bool ok = read_sets(path, sets, error);
    for (struct change change; changes.length; changes = slice_drop(changes, sizeof change)) {
        memcpy(&change, changes.data, sizeof change);
        created_refs_change(&sets[change.kind], &change.id, change.exists);
    }
    ok = ok && write_sets(path, sets, error);
    free_sets(sets);
    return ok;
}

static void save(struct timer *timer)
{
    struct ref_keeper *keeper = CONTAINER_OF(timer, struct ref_keeper, save);
    struct error error;
    if (!merge(keeper->options->refs_file, buffer_slice(&keeper->unsaved), &error))
        supervisor_notice(keeper->options,
                          "later runs will not know the branches that this one "
                          "created: %s",
                          error.message);
    buffer_free(&keeper->unsaved);
}

void ref_keeper_open(struct ref_keeper *keeper, struct loop *loop,
                     const struct supervisor_options *options)
{
    struct error error;
    *keeper = (struct ref_keeper){.options = options};
    timer_init(&keeper->save, loop, save);
    if (!options->refs_file || read_sets(options->refs_file, keeper->sets, &error))
        return;
    free_sets(keeper->sets);
    supervisor_notice(options, "the branches that earlier runs created are not known: %s",
                      error.message);
}

bool ref_keeper_tell(const struct ref_keeper *keeper, struct child *child, struct error *error)
{
    struct slice set = buffer_slice(&keeper->sets[set_of(child)]);
    if (set.length == 0)
        return true;
    SCOPED_DESCRIPTOR file = memory_file("refs", set, error);
    if (file >= 0)
        child_send(child, CONTROL_CREATED_REFS, 0, NULL, file);
    return file >= 0;
}

bool ref_keeper_take(struct ref_keeper *keeper, const struct child *child,
                     const struct control_message *message)
{
    struct change change = {.kind = set_of(child), .exists = message->number != 0};
    if (message->type != CONTROL_REF_CHANGED || !ref_id_parse(slice_of(message->text), &change.id))
        return false;
    created_refs_change(&keeper->sets[change.kind], &change.id, change.exists);
    if (!keeper->options->refs_file)
        return true;
    if (buffer_length(&keeper->unsaved) == 0)
        timer_set(&keeper->save, SAVE_DELAY);
    buffer_append(&keeper->unsaved, slice_bytes(&change, sizeof change));
    return true;
}

void ref_keeper_close(struct ref_keeper *keeper)
{
    timer_cancel(&keeper->save);
    if (buffer_length(&keeper->unsaved))
        save(&keeper->save);
    free_sets(keeper->sets);
}
