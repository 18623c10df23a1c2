#include "sandbox/resources/cgroup_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "lib/base/file.h"

enum {
    FILE_LIMIT = 4 * 1024 * 1024,
};

char *cgroup_find_own(struct error *error)
{
    struct statfs system;
    if (statfs(CGROUP_MOUNT, &system) < 0 || system.f_type != CGROUP2_SUPER_MAGIC) {
        error_format(error, "cgroup v2 is not mounted at " CGROUP_MOUNT);
        return NULL;
    }
    SCOPED(buffer_free) struct buffer text = {0};
    if (!file_read("/proc/self/cgroup", FILE_LIMIT, &text, error))
        return NULL;
    struct slice rest = buffer_slice(&text);
    for (struct slice line; slice_next(&rest, '\n', &line);) {
        /* A cgroup outside our cgroup namespace has a path that starts with "/..". */
        if (!slice_starts_with(line, SLICE("0::/")) || slice_starts_with(line, SLICE("0::/..")))
            continue;
        struct slice path = slice_is(line, "0::/") ? SLICE("") : slice_drop(line, strlen("0::"));
        return format_string(CGROUP_MOUNT "%.*s", SLICE_PRINT(path));
    }
    error_format(error, "this process's cgroup is not under " CGROUP_MOUNT);
    return NULL;
}

bool cgroup_write(const char *folder, const char *file, const char *text, struct error *error)
{
    SCOPED_DESCRIPTOR descriptor = open(PATH("%s/%s", folder, file), O_WRONLY | O_CLOEXEC);
    return (descriptor >= 0 && write(descriptor, text, strlen(text)) >= 0) ||
           error_system(error, "cannot write %s to %s/%s", text, folder, file);
}

void cgroup_read(const char *folder, const char *file, struct words *words)
{
    SCOPED(buffer_free) struct buffer text = {0};
    struct error ignored;
    if (!file_read(PATH("%s/%s", folder, file), FILE_LIMIT, &text, &ignored))
        return;
    struct slice rest = buffer_slice(&text);
    for (struct slice line; slice_next(&rest, '\n', &line);) {
        for (struct slice word; slice_next(&line, ' ', &word);) {
            if (word.length)
                words_add(words, word);
        }
    }
}

uint64_t cgroup_read_count(const char *folder, const char *file, const char *key)
{
    SCOPED(words_free) struct words words = {0};
    cgroup_read(folder, file, &words);
    for (size_t i = 0; i + 1 < words.count; i += 2) {
        uint64_t count = 0;
        if (strcmp(words.items[i], key) == 0 &&
            slice_to_number(slice_of(words.items[i + 1]), UINT64_MAX, &count))
            return count;
    }
    return 0;
}
