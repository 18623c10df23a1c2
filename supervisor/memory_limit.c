#include "supervisor/memory_limit.h"

#include "lib/base/file.h"
#include "lib/base/memory.h"

enum {
    FILE_LIMIT = 64 * 1024,
};

static size_t read_limit(const char *mount, struct slice group, const char *name)
{
    return file_read_number(PATH("%s%.*s/%s", mount, SLICE_PRINT(group), name), SIZE_MAX);
}

/* A container may see only its own group, at the top, so a missing folder does not end the walk. */
static size_t find_lowest(const char *mount, struct slice group, const char *name)
{
    size_t lowest = read_limit(mount, group, name);
    for (size_t i = 0; i < group.length; i++) {
        if (group.data[i] == '/')
            lowest = size_min(lowest, read_limit(mount, slice_take(group, i), name));
    }
    return lowest;
}

/* cgroups(7): a line is ID:CONTROLLERS:PATH, with no controllers in version 2. */
static size_t find_limit(const char *mount, struct slice line)
{
    struct slice id;
    struct slice controllers;
    struct slice group;
    if (!slice_cut(line, ':', &id, &line) || !slice_cut(line, ':', &controllers, &group))
        return SIZE_MAX;
    if (controllers.length == 0)
        return size_min(find_lowest(mount, group, "memory.max"),
                        find_lowest(mount, group, "memory.high"));
    if (!slice_is(controllers, "memory"))
        return SIZE_MAX;
    return find_lowest(PATH("%s/memory", mount), group, "memory.limit_in_bytes");
}

size_t memory_default(const char *membership, const char *mount)
{
    SCOPED(buffer_free) struct buffer text = {0};
    struct error ignored;
    size_t memory = MEMORY_USUAL;
    if (file_read(membership, FILE_LIMIT, &text, &ignored)) {
        struct slice rest = buffer_slice(&text);
        for (struct slice line; slice_next(&rest, '\n', &line);)
            memory = size_min(memory, find_limit(mount, line) / 2);
    }
    return size_max(memory, MEMORY_LEAST);
}
