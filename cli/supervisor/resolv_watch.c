#include "cli/supervisor/resolv_watch.h"

#include "lib/base/file.h"
#include "lib/net/resolv_conf.h"

enum {
    INTERVAL = 1000, /* milliseconds */
};

/* If there is no descriptor to spare, the next look tries again. */
static void look(struct timer *timer)
{
    struct resolv_watch *watch = CONTAINER_OF(timer, struct resolv_watch, timer);
    struct buffer text = {0};
    struct error error;
    resolv_conf_read_system(&text);
    bool is_new = watch->file < 0 || !slice_equal(buffer_slice(&text), buffer_slice(&watch->text));
    int file = is_new ? memory_file("resolv.conf", buffer_slice(&text), &error) : -1;
    if (file >= 0) {
        descriptor_close(&watch->file);
        watch->file = file;
        buffer_clear(&watch->text);
        buffer_append(&watch->text, buffer_slice(&text));
        watch->changed(watch);
    }
    buffer_free(&text);
    timer_set(timer, INTERVAL);
}

void resolv_watch_start(struct resolv_watch *watch, struct loop *loop,
                        void (*changed)(struct resolv_watch *watch))
{
    *watch = (struct resolv_watch){.changed = changed, .file = -1};
    timer_init(&watch->timer, loop, look);
    look(&watch->timer);
}

void resolv_watch_tell(const struct resolv_watch *watch, struct child *role)
{
    if (watch->changed && watch->file >= 0)
        child_send(role, CONTROL_RESOLV_CONF, 0, NULL, watch->file);
}

void resolv_watch_stop(struct resolv_watch *watch)
{
    if (!watch->changed)
        return;
    timer_cancel(&watch->timer);
    descriptor_close(&watch->file);
    buffer_free(&watch->text);
    watch->changed = NULL;
}
