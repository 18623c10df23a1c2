#include "supervisor/resolv_watch.h"

#include <errno.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/net/resolv_conf.h"
#include "sandbox/files/path.h"

/* In milliseconds. */
enum {
    SETTLING_TIME = 20,
    RETRY_INTERVAL = 1000, /* for want of a descriptor or an inotify watch */
};

static bool add_watch(struct resolv_watch *watch, const char *path, uint32_t mask)
{
    int number = inotify_add_watch(watch->inotify, path, mask);
    watch->last_number = number > watch->last_number ? number : watch->last_number;
    return number >= 0 || errno == ENOENT;
}

/* Programs write the file, or replace it or any link or folder on the way to it. */
static bool watch_way(struct resolv_watch *watch)
{
    SCOPED(words_free) struct words steps = {0};
    struct error ignored;
    bool ok = path_trace(RESOLV_CONF_PATH, &steps, &ignored);
    for (size_t i = 0; ok && i < steps.count; i++) {
        SCOPED_STRING folder = path_parent(steps.items[i]);
        ok = add_watch(watch, folder, IN_CREATE | IN_MOVED_TO | IN_DELETE);
    }
    return ok && add_watch(watch, RESOLV_CONF_PATH, IN_MODIFY);
}

static void on_events(struct watch *events)
{
    char bytes[4096];
    if (read(watch_descriptor(events), bytes, sizeof bytes) > 0)
        timer_set(&CONTAINER_OF(events, struct resolv_watch, events)->timer, SETTLING_TIME);
}

static void look(struct timer *timer)
{
    struct resolv_watch *watch = CONTAINER_OF(timer, struct resolv_watch, timer);
    SCOPED(buffer_free) struct buffer text = {0};
    struct error error;
    bool is_watched = watch_way(watch);
    resolv_conf_read_system(&text);
    bool is_new = watch->file < 0 || !slice_equal(buffer_slice(&text), buffer_slice(&watch->text));
    int file = is_new ? memory_file("resolv.conf", buffer_slice(&text), &error) : -1;
    if (file >= 0) {
        descriptor_close(&watch->file);
        watch->file = file;
        buffer_clear(&watch->text);
        buffer_append(&watch->text, buffer_slice(&text));
        resolv_watch_tell(watch);
    }
    if (!is_watched || (is_new && file < 0))
        timer_set(timer, RETRY_INTERVAL);
}

void resolv_watch_start(struct resolv_watch *watch, struct loop *loop, struct child *connector)
{
    *watch = (struct resolv_watch){.connector = connector, .file = -1};
    timer_init(&watch->timer, loop, look);
    watch->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch->inotify >= 0) {
        watch_init(&watch->events, loop, watch->inotify, WATCH_READ, on_events);
        watch_start(&watch->events);
    }
    look(&watch->timer);
}

void resolv_watch_tell(const struct resolv_watch *watch)
{
    if (watch->connector && watch->connector->is_ready && watch->file >= 0)
        child_send(watch->connector, CONTROL_RESOLV_CONF, 0, NULL, watch->file);
}

void resolv_watch_stop(struct resolv_watch *watch)
{
    if (!watch->connector)
        return;
    timer_cancel(&watch->timer);
    watch_stop(&watch->events);
    for (int number = 1; number <= watch->last_number; number++)
        inotify_rm_watch(watch->inotify, number);
    descriptor_close(&watch->file);
}

void resolv_watch_close(struct resolv_watch *watch)
{
    if (!watch->connector)
        return;
    descriptor_close(&watch->inotify);
    buffer_free(&watch->text);
    watch->connector = NULL;
}
