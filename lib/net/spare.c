#include "lib/net/spare.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"

enum {
    MOST_SPARE = 256,
};

static size_t first_spare = SIZE_MAX;
static size_t first_of_last = SIZE_MAX;

void descriptors_keep_spare(size_t limit)
{
    size_t spare = size_min(limit / 16, MOST_SPARE);
    first_spare = limit - spare;
    first_of_last = limit - spare / 2;
}

static int keep_below(int descriptor, size_t ceiling)
{
    if (descriptor >= 0 && (size_t)descriptor >= ceiling) {
        descriptor_close(&descriptor);
        errno = EMFILE;
    }
    return descriptor;
}

int descriptor_unless_spare(int descriptor)
{
    return keep_below(descriptor, first_spare);
}

int descriptor_unless_last(int descriptor)
{
    return keep_below(descriptor, first_of_last);
}

bool pipe_unless_spare(int ends[2])
{
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
        return false;
    ends[1] = descriptor_unless_spare(ends[1]); /* the higher of the two */
    if (ends[1] < 0)
        descriptor_close(&ends[0]);
    return ends[1] >= 0;
}
