#include "sandbox/path.h"

#include <fcntl.h>
#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"

bool path_is_within(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

int path_resolve(const char *path, char **canonical)
{
    *canonical = NULL;
    int descriptor = open(path, O_PATH | O_CLOEXEC);
    if (descriptor < 0)
        return -1;

    char *link = format_string("/proc/self/fd/%d", descriptor);
    *canonical = realpath(link, NULL);
    free(link);
    if (!*canonical)
        descriptor_close(&descriptor);
    return descriptor;
}
