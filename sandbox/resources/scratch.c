#include "sandbox/resources/scratch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/file.h"

enum {
    /* An empty file takes about 1 KiB of kernel memory, which the size does not count. */
    BYTES_FOR_EACH_FILE = 8 * 1024,
};

bool scratch_prepare(struct scratch *scratch, const char *state_folder, uint64_t memory,
                     struct error *error)
{
    uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    *scratch = (struct scratch){
        .path = format_string("%s/scratch", state_folder),
        /* Killing a process frees no file, so files must not be able to take all of the memory. */
        .size = (memory && memory < machine ? memory : machine) / 2,
        .descriptor = -1,
    };
    return folder_make(scratch->path, error);
}

void scratch_add_mount(const struct scratch *scratch, size_t index, const char *target,
                       struct words *command)
{
    WORDS_ADD(command, "--bind", PATH("%s/%zu", scratch->path, index), target);
}

bool scratch_mount(const struct scratch *scratch, const struct view *view, struct error *error)
{
    SCOPED_STRING options = format_string("mode=700,size=%" PRIu64 ",nr_inodes=%" PRIu64,
                                          scratch->size, scratch->size / BYTES_FOR_EACH_FILE);
    bool ok = unshare(CLONE_NEWNS) == 0 &&
              mount("tmpfs", scratch->path, "tmpfs", MS_NOSUID | MS_NODEV, options) == 0;
    for (size_t i = 0; ok && i < view->count; i++) {
        if (view->entries[i].kind != ENTRY_SCRATCH && view->entries[i].kind != ENTRY_DEVICES)
            continue;
        struct path folder = path_format("%s/%zu", scratch->path, i);
        /* The umask has no say in the mode. */
        ok = mkdir(folder.text, 0) == 0 && chmod(folder.text, 0755) == 0;
    }
    return ok || error_system(error, "cannot make the sandbox's /tmp");
}

void scratch_watch(struct scratch *scratch, pid_t process)
{
    scratch->descriptor =
        open(PATH("/proc/%d/root%s", process, scratch->path), O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void scratch_report(const struct scratch *scratch)
{
    struct statvfs status;
    if (fstatvfs(scratch->descriptor, &status) == 0 && (!status.f_bfree || !status.f_ffree))
        report("the command filled /tmp and its other folders in memory, which together hold "
               "%" PRIu64 " MiB and %" PRIu64 " files; set TMPDIR to a folder in its home",
               scratch->size >> 20, (uint64_t)status.f_files);
}

void scratch_free(struct scratch *scratch)
{
    descriptor_close(&scratch->descriptor);
    free(scratch->path);
}
