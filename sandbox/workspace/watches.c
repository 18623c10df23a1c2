#include "sandbox/workspace/watches.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/workspace/tree.h"

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)
#define ALL_EVENTS (NAME_EVENTS | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB)

struct watch {
    int number;
    enum event side;
    char *path;
};

void watches_open(struct watches *watches)
{
    *watches = (struct watches){.descriptor = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    watches->host_limit = file_read_number("/proc/sys/fs/inotify/max_user_watches", 8192) / 2;
}

static struct watch *find(const struct watches *watches, int number)
{
    return table_get(&watches->by_number, slice_bytes(&number, sizeof number));
}

bool watches_add(struct watches *watches, int root, const char *path, enum event side)
{
    int folder = path_open(root, path, O_PATH | O_DIRECTORY);
    if (folder < 0)
        return false;
    int number = side == EVENT_HOST && watches->host_count >= watches->host_limit
                     ? -1
                     : inotify_add_watch(watches->descriptor, descriptor_path(folder).text,
                                         ALL_EVENTS | IN_EXCL_UNLINK);
    bool is_closed = number < 0 && errno == EACCES;
    descriptor_close(&folder);
    if (number < 0) {
        *(side == EVENT_HOST ? &watches->lacks_host : &watches->lacks_view) |= !is_closed;
        return true;
    }

    struct watch *watch = find(watches, number);
    if (watch && strcmp(watch->path, path) == 0)
        return false;
    if (!watch) {
        watch = allocate(sizeof *watch);
        *watch = (struct watch){number, side, NULL};
        table_put(&watches->by_number, slice_bytes(&watch->number, sizeof number), watch);
        watches->host_count += side == EVENT_HOST;
        watches->last_number = number;
    }
    free(watch->path);
    watch->path = copy_string(path);
    return true;
}

/*
 * Each file that we publish is made without a name. Setting its mode and time is reported as if it
 * were called "#" and its inode's number, in spite of IN_EXCL_UNLINK.
 */
static bool is_of_unnamed_file(const struct inotify_event *event, const char *host_path)
{
    struct stat status;
    return !(event->mask & NAME_EVENTS) && event->name[0] == '#' && lstat(host_path, &status) < 0;
}

static void take(struct watches *watches, const struct inotify_event *event, event_reader *read,
                 void *context)
{
    watches->has_overflowed |= (event->mask & IN_Q_OVERFLOW) != 0;
    struct watch *watch = find(watches, event->wd);
    if (watch && event->mask & IN_IGNORED) {
        table_remove(&watches->by_number, slice_bytes(&watch->number, sizeof watch->number));
        watches->host_count -= watch->side == EVENT_HOST;
        free(watch->path);
        free(watch);
    } else if (watch && event->len) {
        bool is_folder = event->mask & IN_ISDIR;
        uint32_t endings = IN_MOVED_TO | (is_folder ? IN_DELETE | IN_MOVED_FROM : IN_CLOSE_WRITE);
        unsigned events = watch->side | (is_folder && event->mask & NAME_EVENTS ? EVENT_DEEP : 0);
        if (watch->side == EVENT_HOST && event->mask & endings)
            events |= EVENT_WRITTEN;
        if (watch->side == EVENT_HOST && event->mask & IN_ATTRIB)
            events |= EVENT_MODE;
        SCOPED_STRING path = format_string("%s/%s", watch->path, event->name);
        if (watch->side != EVENT_HOST || !is_of_unnamed_file(event, path))
            read(context, path, events);
    }
}

void watches_read(struct watches *watches, event_reader *reader, void *context)
{
    alignas(struct inotify_event) char bytes[16 * 1024];
    /* A busy command must not keep us here. */
    for (int round = 0; round < 64; round++) {
        ssize_t count = read(watches->descriptor, bytes, sizeof bytes);
        for (ssize_t at = 0; at < count;) {
            const struct inotify_event *event = (const void *)(bytes + at);
            take(watches, event, reader, context);
            at += (ssize_t)(sizeof *event + event->len);
        }
        if (count <= 0)
            return;
    }
}

void watches_stop(const struct watches *watches)
{
    for (int number = 1; number <= watches->last_number; number++) {
        if (find(watches, number))
            inotify_rm_watch(watches->descriptor, number);
    }
}
