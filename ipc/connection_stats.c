#include "ipc/connection_stats.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/file.h"

/* With a lock, one process could block the other, or not exclude it at all. */
_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "connection statistics need 64-bit atomics");

int connection_stats_make_file(struct error *error)
{
    int file = memfd_create("connection-stats", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Reading past the end of a file that the proxy had shrunk would kill the supervisor. */
    if (file < 0 || ftruncate(file, sizeof(struct connection_stats)) < 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW) < 0) {
        error_format_system(error, "cannot make the page of connection counts");
        descriptor_close(&file);
    }
    return file;
}

struct connection_stats *connection_stats_map(int file, struct error *error)
{
    void *page =
        mmap(NULL, sizeof(struct connection_stats), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (page != MAP_FAILED)
        return page;
    error_format_system(error, "cannot map the page of connection counts");
    return NULL;
}

void connection_stats_unmap(struct connection_stats *stats)
{
    if (stats)
        REQUIRE(munmap(stats, sizeof *stats) == 0);
}

static void report_open(struct task *task)
{
    struct connection_stats_writer *taker =
        CONTAINER_OF(task, struct connection_stats_writer, report);
    atomic_store_explicit(&taker->slot->open, *taker->open, memory_order_relaxed);
}

void connection_stats_writer_start(struct connection_stats_writer *taker, struct loop *loop,
                                   struct connection_stats_slot *slot, const size_t *open)
{
    *taker = (struct connection_stats_writer){slot, open, {.run = report_open}};
    loop_end_turns_with(loop, &taker->report);
}
