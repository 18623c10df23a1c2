#include "worker/resolvers.h"

#include <stdlib.h>

#include "connector/resolv_conf.h"
#include "lib/base/file.h"

struct update {
    struct worker *worker;
    struct buffer text;
};

static void apply(void *argument)
{
    struct update *update = argument;
    resolver_follow(update->worker->surroundings.resolver, buffer_slice(&update->text));
    buffer_free(&update->text);
    free(update);
}

void resolvers_update(struct child_process *process, int descriptor)
{
    for (size_t i = 0; i < process->worker_count; i++) {
        struct error error;
        struct update *update = allocate(sizeof *update);
        update->worker = process->workers[i];
        if (!descriptor_read_all(descriptor, RESOLV_CONF_FILE_LIMIT, &update->text, &error))
            fatal("cannot read the new resolv.conf: %s", error.message);
        worker_post(update->worker, apply, update);
    }
    descriptor_close(&descriptor);
}
